"""A rolling backtest of CalibratedLogRegressor.update against MAPIE's time series."""

import time
import warnings

import numpy as np
import pandas as pd
from common import (
    compute_geometric_mean,
    compute_interval_score,
    format_duration,
    parse_arguments,
    print_header,
    print_row,
)
from mapie.regression import TimeSeriesRegressor
from mapie.subsample import BlockBootstrap
from sklearn.model_selection import KFold, TimeSeriesSplit
from tables import read_table
from xgboost import XGBRegressor

from rmsle_trick import (
    CalibratedLogRegressor,
    GroupTimeSeriesSplit,
    LogTargetRegressor,
    TableEncoder,
)


def get_weeks(dates, date_format=None):
    return pd.to_datetime(dates, format=date_format).dt.to_period("W").astype("int64")


# The method was chosen on the first five tables. Its rules for tied targets and outlier
# periods were checked on all seven.
# name: (each row's period, columns to leave out)
SERIES = {
    "bike": (lambda X: get_weeks(X["dteday"]), ["instant", "dteday"]),
    "seoul": (lambda X: get_weeks(X["Date"], "%d/%m/%Y"), ["Date"]),
    "txhousing": (
        lambda X: 12 * X["year"] + X["month"],
        ["median", "listings", "inventory", "date"],
    ),
    "computers": (lambda X: X["trend"], []),
    "king county": (lambda X: get_weeks(X["date"]), []),
    "chicago": (
        lambda X: pd.to_datetime(X["date"]).dt.to_period("M").astype("int64"),
        [],
    ),
    "cigarettes": (lambda X: X["year"], []),
}


def read_series(name):
    """Return X, y and each row's period, in time order."""
    X, y = read_table(name)
    get_periods, unused = SERIES[name]
    periods = get_periods(X).to_numpy()
    order = np.argsort(periods, kind="stable")
    return X.drop(columns=unused).iloc[order], y[order], periods[order]


def get_last_training_period(periods):
    return periods[int(0.65 * len(periods))]


def run_backtest(predict, update, X, y, periods):
    """Predict each period and then update. Return the outputs and the update time."""
    outputs, seconds = [], 0
    for period in np.unique(periods):
        rows = periods == period
        outputs.append(predict(X[rows]))
        start = time.perf_counter()
        update(X[rows], y[rows])
        seconds += time.perf_counter() - start
    return np.concatenate(outputs), seconds / len(outputs)


def run_mapie(method, X, y, is_train, periods):
    """Use the same booster on logs, and the settings of MAPIE's own tutorial."""
    cv = BlockBootstrap(
        n_resamplings=10, n_blocks=10, overlapping=False, random_state=0
    )
    model = TimeSeriesRegressor(
        XGBRegressor(), method=method, cv=cv, agg_function="mean"
    )
    model.fit(X[is_train], np.log1p(y[is_train]))
    options = {"ensemble": True, "confidence_level": 0.9}

    def predict(X_new):
        return model.predict(X_new, allow_infinite_bounds=True, **options)[1][..., 0]

    def update(X_new, y_new):
        if method == "aci":
            # The step applies to every row, so scale it to the period.
            model.adapt_conformal_inference(
                X_new, y_new, gamma=0.1 / len(y_new), **options
            )
        model.update(X_new, y_new, ensemble=True)

    bounds, seconds = run_backtest(
        predict, update, X[~is_train], np.log1p(y[~is_train]), periods[~is_train]
    )
    # An infinite bound would decide the mean score, so limit it to the targets' range.
    return np.expm1(bounds.clip(0, np.log1p(y.max()))), seconds


def compute_coverage(y, bounds):
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


def compare_updates(names):
    print_header(
        "90% intervals",
        "Updates",
        "Covered",
        "Total",
        "Update",
        "Score against EnbPI",
        "ACI",
        "Update speed-up: EnbPI",
        "ACI",
    )
    rows = []
    for name in names:
        table, y, periods = read_series(name)
        is_train = periods <= get_last_training_period(periods)
        # MAPIE needs an array, so both get the same one.
        X = TableEncoder("tree").fit(table[is_train], y[is_train]).transform(table)
        model = CalibratedLogRegressor(LogTargetRegressor(), cv=GroupTimeSeriesSplit())
        model.fit(X[is_train], y[is_train], groups=periods[is_train])

        def predict(X_new, model=model):
            return np.c_[model.predict_interval(X_new), model.predict_mean(X_new)]

        y_test = y[~is_train]
        output, seconds = run_backtest(
            predict, model.update, X[~is_train], y_test, periods[~is_train]
        )
        peers = [
            run_mapie(method, X, y, is_train, periods) for method in ("enbpi", "aci")
        ]
        score = compute_interval_score(y_test, output[:, :2])
        ratios = [score / compute_interval_score(y_test, bounds) for bounds, _ in peers]
        rows.append([*ratios, max(ratios), *(peer / seconds for _, peer in peers)])
        print_row(
            name,
            len(np.unique(periods[~is_train])),
            f"{compute_coverage(y_test, output):.1%}",
            f"{output[:, 2].sum() / y_test.sum() - 1:+.1%}",
            format_duration(seconds),
            *format_ratios(rows[-1]),
        )
    means = [compute_geometric_mean(column) for column in np.transpose(rows)]
    print_row("**geometric mean**", "", "", "", "", *format_ratios(means))
    print(f"\nScore against the better method on each table: {means[2] - 1:+.1%}")


def format_ratios(ratios):
    return [f"{r - 1:+.1%}" for r in ratios[:2]] + [f"{r:,.1f}x" for r in ratios[3:]]


def compare_splitters(names):
    splitters = {
        "Shuffled": KFold(shuffle=True, random_state=0),
        "Default": 5,
        "`TimeSeriesSplit`": TimeSeriesSplit(),
    }
    print_header(
        "Covered without updates", *splitters, "Time column", "Default, with the period"
    )
    for name in names:
        X, y, periods = read_series(name)
        is_train = periods <= get_last_training_period(periods)
        cases = [(X, cv) for cv in splitters.values()]
        cases.append((X.assign(period=periods), 5))
        cells, time_columns = [], []
        for table, cv in cases:
            model = CalibratedLogRegressor(cv=cv, random_state=0)
            model.fit(table[is_train], y[is_train])
            bounds = model.predict_interval(table[~is_train])
            cells.append(f"{compute_coverage(y[~is_train], bounds):.0%}")
            time_columns.append(model.time_column_)
        print_row(name, *cells[:3], time_columns[1] or "none", cells[3])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    arguments = parse_arguments(__doc__, (compare_updates, compare_splitters))
    for part in arguments.parts:
        part(
            list(SERIES) if arguments.full else ["txhousing", "computers", "cigarettes"]
        )
