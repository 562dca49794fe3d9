"""Default intervals against shuffled folds, on random rows of tables as shipped."""

import warnings

import numpy as np
import pandas as pd
from common import parse_arguments, print_header, print_row
from sklearn.dummy import DummyRegressor
from sklearn.model_selection import KFold
from sweep_tables import iter_problems

from rmsle_trick import CalibratedLogRegressor, LogTargetRegressor


def compare_widths(X, y):
    """Return the default's log widths over the shuffled ones, given a time column."""
    X = X.replace([-np.inf, np.inf], np.nan)
    is_test = np.random.default_rng(0).random(len(y)) < 0.25
    train = X[~is_test], y[~is_test]
    constant = CalibratedLogRegressor(LogTargetRegressor(DummyRegressor()))
    if constant.fit(*train).time_column_ is None:
        return None
    default = CalibratedLogRegressor(random_state=0).fit(*train)
    shuffled = CalibratedLogRegressor(cv=KFold(shuffle=True, random_state=0)).fit(
        *train
    )
    widths, shuffled_widths = (
        np.diff(np.log1p(model.predict_interval(X[is_test]))).ravel()
        for model in (default, shuffled)
    )
    return {
        "Median width": np.median(widths) / np.median(shuffled_widths),
        "Mean width": widths.mean() / shuffled_widths.mean(),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    table_count = 300 if parse_arguments(__doc__).full else 20
    results = {name: compare_widths(X, y) for name, X, y in iter_problems(table_count)}
    results = pd.DataFrame({name: r for name, r in results.items() if r}).T
    print(f"\n{len(results)} of {table_count} tables have a time column.")
    print_header("Over shuffled folds", "Within 10%", "Median", "Largest")
    for key in ("Median width", "Mean width"):
        ratios = results[key]
        within_count = (abs(ratios - 1) <= 0.1).sum()
        print_row(key, within_count, f"{ratios.median():.2f}", f"{ratios.max():.2f}")
