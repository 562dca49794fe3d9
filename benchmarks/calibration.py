"""CalibratedLogRegressor against MAPIE's cross-conformal intervals and one ratio."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
from common import (
    compute_geometric_mean,
    compute_interval_score,
    format_duration,
    generate_counts,
    measure_seconds,
    parse_arguments,
    print_header,
    print_row,
)
from mapie.regression import CrossConformalRegressor
from sklearn import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, cross_val_predict, train_test_split
from tables import read_prepared_table
from xgboost import XGBRegressor

from rmsle_trick import CalibratedLogRegressor, LogTargetRegressor

BOOSTER = XGBRegressor(enable_categorical=True)


def fit_mapie(model, X, y, cv, method="plus"):
    conformal = CrossConformalRegressor(
        model, confidence_level=0.9, cv=cv, method=method
    )
    return conformal.fit_conformalize(X, y)


def run_trial(X, y, seed):
    X, X_test, y, y_test = train_test_split(X, y, random_state=seed)
    cv, typical = KFold(shuffle=True, random_state=seed), LogTargetRegressor(BOOSTER)
    model = CalibratedLogRegressor(typical, cv=cv).fit(X, y)
    p, interval = model.predict(X_test), model.predict_interval(X_test)
    fifths = np.array_split(np.argsort(p, kind="stable"), 5)
    covered = (interval[:, 0] <= y_test) & (y_test <= interval[:, 1])
    raw = fit_mapie(typical, X, y, cv).predict_interval(X_test)[1][..., 0]
    log = fit_mapie(BOOSTER, X, np.log1p(y), cv).predict_interval(X_test)[1][..., 0]
    means = {
        "ours": model.predict_mean(X_test),
        "ratio": p * y.sum() / cross_val_predict(typical, X, y, cv=cv).sum(),
    }
    result = {
        "covered": covered.mean(),
        "winkler": compute_interval_score(y_test, interval),
        "raw": compute_interval_score(y_test, raw),
        "clipped": compute_interval_score(y_test, raw.clip(0)),
        "log": compute_interval_score(y_test, np.expm1(log).clip(0)),
        "typical": abs(p.sum() / y_test.sum() - 1),
        "total": abs(means["ours"].sum() / y_test.sum() - 1),
    }
    for i, rows in enumerate(fifths):
        result[f"fifth {i}"] = covered[rows].mean()
    for name, mean in means.items():
        result[name] = max(abs(mean[r].sum() / y_test[r].sum() - 1) for r in fifths)
    return result


def measure_quality(full):
    names = "bike", "seoul", "king county", "medexp", "diamonds", "txhousing"
    tables = map(read_prepared_table, names)
    means = [
        pd.DataFrame(run_trial(X, y, s) for s in range(5 if full else 1)).mean()
        for X, y in tables
    ]
    results = pd.DataFrame(means, names)
    ratios = results[["raw", "clipped", "log"]].rdiv(results.winkler, axis=0)
    peers = "Score against MAPIE", "clipped at 0", "on logs"
    print_header("90% intervals", "Covered", "Least covered fifth", *peers)
    for name, r in results.iterrows():
        coverage = f"{r.covered:.1%}", f"{r.filter(like='fifth').min():.1%}"
        print_row(name, *coverage, *(f"{ratio - 1:+.1%}" for ratio in ratios.loc[name]))
    overall = (f"{compute_geometric_mean(ratios[peer]) - 1:+.1%}" for peer in ratios)
    print_row("**geometric mean**", "", "", *overall)
    print_header(
        "Error of the total",
        "`predict`",
        "`predict_mean`",
        "Worst fifth",
        "with one ratio",
    )
    totals = results[["typical", "total", "ours", "ratio"]]
    for name, r in [*totals.iterrows(), ("**median**", totals.median())]:
        print_row(name, *(f"{value:.1%}" for value in r))


def run_inner_fits(model, X, y, cv):
    for train, _ in cv.split(X):
        clone(model).fit(X[train], y[train])
    clone(model).fit(X, y)


def measure_speed(full):
    print_header(
        "Inner model",
        "`fit`, 100,000 rows",
        "Its 6 inner fits",
        "`predict`, 1M rows",
        "`predict_interval`",
        "MAPIE, default",
        'MAPIE, `method="base"`',
        "Bytes added",
    )
    (X, y), X_new = generate_counts(100_000), generate_counts(10**6, seed=1)[0]
    cv = KFold(shuffle=True, random_state=0)
    for inner in (BOOSTER, Ridge()):
        typical = LogTargetRegressor(inner)
        model = CalibratedLogRegressor(typical, cv=cv)
        fits = measure_seconds(
            partial(model.fit, X, y),
            partial(run_inner_fits, typical, X, y, cv),
            repeat=5 if full else 1,
        )
        base = fit_mapie(inner, X, np.log1p(y), cv, "base")
        calls = model.predict, model.predict_interval, base.predict_interval
        times = measure_seconds(
            *(partial(call, X_new) for call in calls), repeat=5 if full else 1
        )
        # The default holds a matrix of new rows by training rows, so it is given
        # 1,000 new rows, and its time is multiplied by 1,000.
        plus = fit_mapie(inner, X, np.log1p(y), cv)
        times.insert(
            2,
            1000
            * measure_seconds(partial(plus.predict_interval, X_new[:1000]), repeat=1)[
                0
            ],
        )
        added = len(pickle.dumps(model)) - len(pickle.dumps(model.estimator_))
        print_row(
            type(inner).__name__, *map(format_duration, fits + times), f"{added:,}"
        )


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, (measure_quality, measure_speed))
    for part in arguments.parts:
        part(arguments.full)
