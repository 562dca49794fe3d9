"""RMSLE on new entities and later dates, against leaving the id or the date out."""

import itertools
from functools import partial

import numpy as np
from common import parse_arguments, print_header, print_row
from panels import PANELS, read_panel
from sklearn.model_selection import GroupKFold

from rmsle_trick import GroupTimeSeriesSplit, LogTargetRegressor, compare_models, rmsle

# The time column of "diseases" holds years, not dates.
NAMES = [name for name in PANELS if name != "diseases"]
# Each fold by time trains on the rows up to one quantile, and tests up to the next.
TIME_QUANTILES = 0.5, 0.65, 0.8, 1


def fit_default_model(X, y, cv, groups):
    return LogTargetRegressor().fit(X, y)


def fit_best_model(X, y, cv, groups):
    """Choose by the same kind of folds as the test, as the docs advise."""
    return compare_models(X, y, cv=cv, groups=groups, random_state=0).best_estimator_


def read_sample(name, row_count):
    """Return X with the id as text, y, and the names of the id and of the date."""
    X, y, entity, time, _ = read_panel(name)
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:row_count])
    X = X.iloc[rows].assign(**{entity: lambda X: "id " + X[entity].astype(str)})
    return X, y[rows], entity, time


def split_by_time(dates):
    bounds = dates.quantile(TIME_QUANTILES).tolist()
    return [
        (np.flatnonzero(dates <= a), np.flatnonzero((dates > a) & (dates <= b)))
        for a, b in itertools.pairwise(bounds)
    ]


def score_folds(fit, y, splits, cv, groups, X):
    scores = []
    for train, test in splits:
        model = fit(X.iloc[train], y[train], cv, groups.iloc[train])
        scores.append(rmsle(y[test], model.predict(X.iloc[test])))
    return np.mean(scores)


def compare_panels(fit, row_count):
    header = "New ids", "Without the id", "Later dates", "Without the date"
    print_header(f"{fit.__name__}, {row_count:,} rows", *header, "Calendar parts alone")
    for name in NAMES:
        X, y, entity, time = read_sample(name, row_count)
        by_group = list(GroupKFold(3).split(X, y, X[entity]))
        dates, undated = X[time].dt, X.drop(columns=time)
        parts = {f"_{p}": getattr(dates, p) for p in ("day_of_week", "month", "year")}
        cells = []
        for folds, references in (
            ((by_group, GroupKFold(3), X[entity]), [X.drop(columns=entity)]),
            (
                (split_by_time(X[time]), GroupTimeSeriesSplit(3), X[time]),
                [undated, undated.assign(**parts)],
            ),
        ):
            score, *others = map(partial(score_folds, fit, y, *folds), [X, *references])
            cells.append(f"{score:.3f}")
            cells += [f"{other:.3f} ({score / other - 1:+.1%})" for other in others]
        print_row(name, *cells)


def default_model():
    compare_panels(fit_default_model, 15_000)


def best_model():
    compare_panels(fit_best_model, 3000)


if __name__ == "__main__":
    for part in parse_arguments(__doc__, (default_model, best_model)).parts:
        part()
