"""The metrics and the wrapper against scikit-learn's, with every check on."""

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
from sklearn import metrics
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.compose import TransformedTargetRegressor

from rmsle_trick import LogTargetRegressor, mape, rmsle, rmsle_scorer, wape


def compute_reference_wape(y, p, sample_weight=None):
    error = metrics.mean_absolute_error(y, p, sample_weight=sample_weight)
    return error / np.average(y, weights=sample_weight)


REFERENCES = {
    rmsle: metrics.root_mean_squared_log_error,
    mape: metrics.mean_absolute_percentage_error,
    wape: compute_reference_wape,
}


class ConstantTimeRegressor(RegressorMixin, BaseEstimator):
    """Takes no time, so that what is timed around it is the wrapper's."""

    def __init__(self, output=None):
        self.output = output

    def fit(self, X, y):
        self.n_features_in_ = X.shape[1]
        return self

    def predict(self, X):
        return self.output


def generate_sample(rows):
    rng = np.random.default_rng(rows)
    y = rng.lognormal(3, 1.5, rows) + 1
    return y, y * rng.lognormal(0, 0.4, rows), rng.random(rows)


def compare_calls(work, rows, actual, reference, bare=lambda: None):
    number = max(1, 300_000 // max(rows, 1000))
    repeat = 5 if rows > 10**6 else 25
    actual, reference, bare = measure_seconds(
        actual, reference, bare, repeat=repeat, number=number
    )
    actual, reference = actual - bare, reference - bare
    print_row(
        work,
        f"{rows:,}",
        format_duration(actual),
        format_duration(reference),
        f"{reference / actual:.1f}x",
    )


def time_metrics(max_rows):
    print_header("Work", "Rows", "Ours", "scikit-learn", "Speed-up")
    for metric, reference in REFERENCES.items():
        for rows in (1300, 100_000, max_rows):
            y, p, _ = generate_sample(rows)
            compare_calls(
                f"`{metric.__name__}`",
                rows,
                partial(metric, y, p),
                partial(reference, y, p),
            )
    for rows in (1300, 10**6):
        y, p, w = generate_sample(rows)
        for metric, reference in REFERENCES.items():
            calls = (partial(f, y, p, sample_weight=w) for f in (metric, reference))
            compare_calls(f"`{metric.__name__}`, weighted", rows, *calls)
        for name, convert in (("pandas", pd.Series), ("polars", pl.Series)):
            for metric, reference in REFERENCES.items():
                calls = (
                    partial(f, convert(y), convert(p)) for f in (metric, reference)
                )
                compare_calls(f"`{metric.__name__}`, {name}", rows, *calls)
        scorers = rmsle_scorer, metrics.get_scorer("neg_root_mean_squared_log_error")
        compare_calls(
            "`rmsle_scorer`",
            rows,
            *(partial(s, ConstantTimeRegressor(p), y, y) for s in scorers),
        )


def time_wrapper():
    print_header(
        "Time added to", "Rows", "Ours", "TransformedTargetRegressor", "Speed-up"
    )
    for method, rows, frame in (
        ("predict", 1, False),
        ("predict", 1, True),
        ("predict", 10**6, False),
        ("fit", 1000, False),
        ("fit", 1000, True),
        ("fit", 10**6, False),
    ):
        y = generate_sample(max(rows, 2))[0]
        X = np.zeros((len(y), 10))
        X = pd.DataFrame(X).add_prefix("x") if frame else X
        inner = ConstantTimeRegressor(
            np.log1p(y[:rows]) if method == "predict" else None
        )
        reference = TransformedTargetRegressor(
            inner, func=np.log1p, inverse_func=np.expm1
        )
        models = [m.fit(X, y) for m in (LogTargetRegressor(inner), reference, inner)]
        arguments = (X, y) if method == "fit" else (X[:rows],)
        calls = (partial(getattr(model, method), *arguments) for model in models)
        compare_calls(f"`{method}`{', DataFrame' if frame else ''}", rows, *calls)


def measure_memory(max_rows):
    print_header(
        f"Extra MB at {max_rows:,} rows",
        "`rmsle`",
        "`mape`",
        "`wape`",
        "scikit-learn's RMSLE",
    )
    arrays = generate_sample(max_rows)
    for name, convert in {
        "float64": np.asarray,
        "float32": np.float32,
        "int32": lambda a: np.ceil(a).astype(np.int32),
        "pandas Int64": lambda a: pd.Series(np.ceil(a), dtype="Int64"),
    }.items():
        y, p, w = map(convert, arrays)
        calls = (
            partial(f, y, p, sample_weight=w) for f in (*REFERENCES, REFERENCES[rmsle])
        )
        print_row(
            f"{name}, weighted",
            *(f"{measure_allocated_megabytes(call):.1f}" for call in calls),
        )


if __name__ == "__main__":
    arguments = parse_arguments(__doc__)
    max_rows = 20 * 10**6 if arguments.full else 2 * 10**6
    time_metrics(max_rows)
    time_wrapper()
    measure_memory(max_rows)
