"""TableEncoder against skrub's TableVectorizer, and the latency of one record."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from common import (
    format_duration,
    measure_allocated_megabytes,
    measure_seconds,
    parse_arguments,
    print_header,
    print_row,
)
from sklearn.model_selection import KFold, cross_val_score
from skrub import TableVectorizer
from tables import convert_text_to_categories, read_table
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, TableEncoder, rmsle_scorer


def generate_table(row_count, identifier_count=0):
    """Return 20 columns as read_csv would: numbers, and text of four kinds."""
    rng = np.random.default_rng(0)
    columns = {f"number {i}": rng.normal(size=row_count) for i in range(10)}
    for i in range(7):
        labels = np.array([f"level {level}" for level in range(3 + 4 * i)], object)
        columns[f"category {i}"] = rng.choice(labels, row_count)
    hours = pd.date_range("2020-01-01", periods=30_000, freq="h")
    columns["time"] = rng.choice(hours.strftime("%Y-%m-%d %H:%M:%S"), row_count)
    for name in ("weight", "price"):
        columns[name] = rng.integers(10_000, size=row_count).astype(str)
    if identifier_count:
        columns["category 0"] = generate_identifiers(rng, row_count, identifier_count)
    return pd.DataFrame(columns), np.exp(3 + columns["number 0"])


def generate_identifiers(rng, row_count, identifier_count):
    codes = rng.permutation(row_count) % identifier_count
    return np.char.add("SKU-", codes.astype(str))


def compare_latency():
    print_header("One record of 20 columns", "Ours", "Bare XGBRegressor", "Speed-up")
    X, y = generate_table(10_000)
    model = LogTargetRegressor().fit(X, y)
    prepared = X.astype({"weight": float, "price": float})
    prepared["time"] = pd.to_datetime(X["time"]).astype("int64")
    prepared = convert_text_to_categories(prepared)
    bare = XGBRegressor(enable_categorical=True).fit(prepared, np.log1p(y))
    for label, record in (
        ("list of one dict", X[:1].to_dict("records")),
        ("pandas", X[:1]),
        ("polars", pl.from_pandas(X[:1])),
    ):
        calls = partial(model.predict, record), partial(bare.predict, prepared[:1])
        times = measure_seconds(*calls, repeat=15, number=20)
        print_row(label, *map(format_duration, times), f"{times[1] / times[0]:.1f}x")


def compare_encoding():
    print_header("fit_transform", "Rows", "Ours", "TableVectorizer", "Speed-up")
    for label, convert, row_count, identifier_count in (
        ("pandas", pd.DataFrame, 10_000, 0),
        ("pandas", pd.DataFrame, 1_000_000, 0),
        ("polars", pl.from_pandas, 10_000, 0),
        ("polars", pl.from_pandas, 1_000_000, 0),
        ("pandas, 2,000 identifiers", pd.DataFrame, 10_000, 2000),
    ):
        X, y = generate_table(row_count, identifier_count)
        encoders = TableEncoder(), TableVectorizer()
        calls = (partial(encoder.fit_transform, convert(X), y) for encoder in encoders)
        times = measure_seconds(*calls, repeat=5 if row_count < 10**6 else 2)
        speed_up = f"{times[1] / times[0]:.1f}x"
        print_row(label, f"{row_count:,}", *map(format_duration, times), speed_up)


def measure_memory():
    print_header("200,000 rows", "Output", "Output MB", "Peak MB", "Ratio")
    X, y = generate_table(200_000, 100_000)
    rng = np.random.default_rng(0)
    identifiers = pd.DataFrame(
        {i: generate_identifiers(rng, len(y), 100_000) for i in range(8)}
    )
    for label, table in (
        ("20 columns, one of 100,000 identifiers", X),
        ("8 columns of 100,000 identifiers", identifiers),
    ):
        for output in ("linear", "tree"):
            encode = partial(TableEncoder(output).fit_transform, table, y)
            size, peak = encode().nbytes / 1e6, measure_allocated_megabytes(encode)
            print_row(label, output, f"{size:.0f}", f"{peak:.0f}", f"{peak / size:.1f}")


def measure_long_cells():
    print_header("One cell of spaces among numbers, characters", "fit_transform")
    for length in (10**4, 10**5, 10**6):
        rows = [{"c": cell} for cell in [*map(str, range(99)), f"1{' ' * length}x"]]
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # The cell is invalid.
            (seconds,) = measure_seconds(partial(TableEncoder().fit_transform, rows))
        print_row(f"{length:,}", format_duration(seconds))


def compare_scores():
    print_header("RMSLE, 5 shuffled folds", "As read", '`astype("category")`')
    cv = KFold(shuffle=True, random_state=0)
    for name in ("house prices", "kaggle bike", "used cars", "big mart", "abalone"):
        X, y = read_table(name)
        scores = (
            -cross_val_score(
                LogTargetRegressor(), table, y, cv=cv, scoring=rmsle_scorer
            )
            for table in (X, convert_text_to_categories(X))
        )
        print_row(name, *(f"{score.mean():.3f}" for score in scores))


if __name__ == "__main__":
    parts = (
        compare_latency,
        compare_encoding,
        measure_memory,
        measure_long_cells,
        compare_scores,
    )
    for part in parse_arguments(__doc__, parts).parts:
        part()
