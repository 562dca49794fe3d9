"""CalibratedLogRegressor's `by` and `predict_total`, on real panels."""

import warnings

import numpy as np
import pandas as pd
from common import (
    compute_geometric_mean,
    compute_interval_score,
    parse_arguments,
    print_header,
    print_row,
)
from drift import get_last_training_period
from mapie.regression import SplitConformalRegressor
from panels import PANELS, read_panel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, train_test_split
from tables import read_table

from rmsle_trick import CalibratedLogRegressor, GroupTimeSeriesSplit, LogTargetRegressor

# The method was chosen on the other panels, and on two simulated ones.
UNTUNED_PANELS = "employment", "diseases", "hotel", "stations"
SET_SIZES = 50, 200, 1000, 5000
MIN_TEST_ROWS = 50
# MAPIE needs more than 10 rows for a 90% interval. In the backtest it gets each
# group's latest rows, so that it too follows a change.
MIN_MAPIE_ROWS, MAPIE_WINDOW = 11, 100
IDENTITY = LinearRegression().fit([[0], [1]], [0, 1])


def predict_held_out(X, y, splits):
    """Return the test rows of the splits, and the default model's predictions."""
    rows, predictions = [], []
    for train, test in splits:
        model = LogTargetRegressor().fit(X.iloc[train], y[train])
        rows.append(test)
        predictions.append(model.predict(X.iloc[test]))
    return np.concatenate(rows), np.concatenate(predictions)


def run_mapie(known, new, window=None):
    """Return bounds on the raw target and on logs, from one conformal model a group.

    Both frames have columns group, y and p: MAPIE gets the same predictions as we do.
    """
    bounds = np.empty((2, len(new), 2))
    known_rows = known.groupby("group").indices
    for group, rows in new.groupby("group").indices.items():
        own = known.iloc[known_rows.get(group, [])]
        if len(own) < MIN_MAPIE_ROWS:
            own = known
        elif window:
            own = own[-window:]
        for index, transform in enumerate((np.asarray, np.log1p)):
            model = SplitConformalRegressor(IDENTITY, confidence_level=0.9)
            model.conformalize(transform(own[["p"]].values), transform(own.y.values))
            p = transform(new[["p"]].values[rows])
            bounds[index, rows] = model.predict_interval(p)[1][..., 0]
    return np.array([bounds[0], np.expm1(bounds[1])]).clip(0)


def predict_rows(model, X):
    return np.c_[model.predict_interval(X), model.predict_mean(X)]


def score_groups(y, groups, plain, grouped, mapie_bounds):
    """Score two outputs of `predict_rows`: without `by`, and with it."""
    score = compute_interval_score(y, grouped[:, :2])
    is_large = np.bincount(groups) >= MIN_TEST_ROWS
    result = {
        "groups": is_large.sum(),
        "against plain": score / compute_interval_score(y, plain[:, :2]),
        "against mapie": score
        / min(compute_interval_score(y, b) for b in mapie_bounds),
    }
    for name, (low, high, means) in ("plain", plain.T), ("by", grouped.T):
        is_covered = (low <= y) & (y <= high)
        is_low = np.bincount(groups, is_covered) < 0.8 * np.bincount(groups)
        result[f"covered {name}"] = is_covered.mean()
        result[f"low {name}"] = (is_low & is_large).sum()
        result[f"total {name}"] = abs(np.bincount(groups, means - y)).sum() / y.sum()
    return result


def print_groups(title, results):
    print_header(
        title,
        "Groups",
        "Under 80% without `by`",
        "with it",
        "Covered",
        "Score against no `by`",
        "MAPIE",
        "Error of group totals without `by`",
        "with it",
    )
    counts = ["groups", "low plain", "low by"]
    ratios = ["against plain", "against mapie"]
    for name, r in results.iterrows():
        print_row(
            name + "*" * (name in UNTUNED_PANELS),
            *(f"{count:.3g}" for count in r[counts].round(1)),
            f"{r['covered by']:.1%}",
            *(f"{ratio - 1:+.1%}" for ratio in r[ratios]),
            *(f"{error:.1%}" for error in r[["total plain", "total by"]]),
        )
    group_count, *low_counts = results[counts].sum()
    print_row(
        "**all**",
        f"{group_count:.0f}",
        *(f"{count / group_count:.1%}" for count in low_counts),
        "",
        *(f"{compute_geometric_mean(results[key]) - 1:+.1%}" for key in ratios),
        "",
        "",
    )


def score_total(model, X, y, bounds):
    """Return whether the total is covered, and its width over that of the bounds."""
    _, low, high = model.predict_total(X)
    return low <= y.sum() <= high, (high - low) / np.diff(bounds[:, :2]).sum()


def format_totals(scores):
    coverage, width = np.mean(scores, axis=0)
    return f"{coverage:.0%} ({width:.2f})"


def measure_random_rows(full):
    results = {}
    for name in PANELS if full else ["pizza", "txhousing"]:
        X, y, entity, _, _ = read_panel(name)
        table = pd.DataFrame({"group": pd.factorize(X[entity])[0], "y": y})
        trials = []
        for seed in range(3 if full else 1):
            train, test = train_test_split(
                np.arange(len(y)), test_size=1 / 3, random_state=seed
            )
            X_train, cv = X.iloc[train], KFold(shuffle=True, random_state=seed)
            models = [
                CalibratedLogRegressor(cv=cv, by=by).fit(X_train, y[train])
                for by in (None, entity)
            ]
            rows, p = predict_held_out(X_train, y[train], cv.split(train))
            new = table.iloc[test].assign(p=models[0].predict(X.iloc[test]))
            peer = run_mapie(table.iloc[train[rows]].assign(p=p), new)
            outputs = (predict_rows(model, X.iloc[test]) for model in models)
            trials.append(score_groups(y[test], new.group.values, *outputs, peer))
        results[name] = pd.DataFrame(trials).mean()
    print_groups("Random new rows", pd.DataFrame(results).T)


def measure_next_period(full):
    results, static_results, totals = {}, {}, {}
    for name in PANELS if full else ["pizza", "txhousing"]:
        X, y, entity, _, periods = read_panel(name)
        is_train = periods <= get_last_training_period(periods)
        cv, train = GroupTimeSeriesSplit(), (X[is_train], y[is_train])
        models = [
            CalibratedLogRegressor(cv=cv, by=by).fit(*train, groups=periods[is_train])
            for by in (None, entity)
        ]
        table = pd.DataFrame({"group": pd.factorize(X[entity])[0], "y": y})
        table["p"] = models[0].predict(X)
        rows, p = predict_held_out(*train, cv.split(train[0], groups=periods[is_train]))
        known, new = table.iloc[rows].assign(p=p), table[~is_train]
        test = new.y.values, new.group.values
        static = (predict_rows(model, X[~is_train]) for model in models)
        static_results[name] = score_groups(*test, *static, run_mapie(known, new))
        outputs, peer, totals[name] = ([], []), [], ([], [])
        for period in np.unique(periods[~is_train]):
            rows = periods == period
            for model, output, scores in zip(
                models, outputs, totals[name], strict=True
            ):
                output.append(predict_rows(model, X[rows]))
                scores.append(score_total(model, X[rows], y[rows], output[-1]))
                model.update(X[rows], y[rows])
            peer.append(run_mapie(known, table[rows], MAPIE_WINDOW))
            known = pd.concat([known, table[rows]])
        outputs = map(np.concatenate, outputs)
        results[name] = score_groups(*test, *outputs, np.concatenate(peer, axis=1))
    print_groups("Next period, with `update`", pd.DataFrame(results).T)
    print_groups("Later rows, without `update`", pd.DataFrame(static_results).T)
    print_header("Next period's total: covered (width)", "Periods", "No `by`", "`by`")
    totals["**all**"] = [np.concatenate(s) for s in zip(*totals.values(), strict=True)]
    for name, scores in totals.items():
        print_row(name, len(scores[0]), *map(format_totals, scores))


def measure_random_totals(full):
    """The sets of one split share its calibration, so large sets need many splits."""
    tables = {name: read_panel(name)[:2] for name in PANELS if full or name == "pizza"}
    tables |= {name: read_table(name) for name in ("medexp", "big mart") if full}
    print_header(
        "Total of random rows: covered (width)", *(f"{n:,}" for n in SET_SIZES)
    )
    all_scores = {size: [] for size in SET_SIZES}
    for name, (X, y) in tables.items():
        scores = {size: [] for size in SET_SIZES}
        for seed in range(10 if full else 1):
            rng = np.random.default_rng(seed)
            rows = rng.permutation(len(y))[:20_000]
            train, test = np.array_split(rows, 2)
            cv = KFold(shuffle=True, random_state=seed)
            model = CalibratedLogRegressor(cv=cv).fit(X.iloc[train], y[train])
            bounds = model.predict_interval(X)
            for size in (size for size in SET_SIZES if size <= len(test)):
                for _ in range(30 if size < 1000 else 10):
                    rows = rng.choice(test, size, replace=False)
                    score = score_total(model, X.iloc[rows], y[rows], bounds[rows])
                    scores[size].append(score)
                    all_scores[size].append(score)
        print_row(name, *(format_totals(s) if s else "" for s in scores.values()))
    print_row("**all**", *map(format_totals, all_scores.values()))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    parts = measure_random_rows, measure_next_period, measure_random_totals
    arguments = parse_arguments(__doc__, parts)
    for part in arguments.parts:
        part(arguments.full)
