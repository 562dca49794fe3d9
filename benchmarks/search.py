"""RMSLESearchCV against GridSearchCV and HalvingGridSearchCV, on fixed grids."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
import psutil
from catboost import CatBoostRegressor
from common import (
    compute_geometric_mean,
    format_duration,
    generate_counts,
    measure_peak_megabytes,
    measure_seconds,
    parse_arguments,
    print_header,
    print_row,
    run_in_new_process,
)
from sklearn.ensemble import RandomForestRegressor
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.linear_model import Ridge
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    HalvingGridSearchCV,
    KFold,
    ShuffleSplit,
    TimeSeriesSplit,
)
from tables import read_prepared_table
from threadpoolctl import threadpool_limits
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, RMSLESearchCV, rmsle_scorer


def make_grid(**values):
    return {f"regressor__{name}": value for name, value in values.items()}


TABLE_NAMES = ["insurance", "ashrae", "medexp", "txhousing", "seoul", "bike"]
CARET_GRID = make_grid(
    n_estimators=[50, 100, 150],
    max_depth=[1, 2, 3],
    learning_rate=[0.3, 0.4],
    colsample_bytree=[0.6, 0.8],
    subsample=[0.5, 0.75, 1],
)
BOOSTER = LogTargetRegressor(XGBRegressor(enable_categorical=True, n_jobs=1))
SHUFFLED = KFold(shuffle=True, random_state=0)
SEARCHES = {
    "GridSearchCV": partial(GridSearchCV, scoring=rmsle_scorer),
    "exact": RMSLESearchCV,
    "racing": partial(RMSLESearchCV, racing=True),
    "halving": partial(HalvingGridSearchCV, scoring=rmsle_scorer, random_state=0),
}
FOREST = RandomForestRegressor(max_features=0.3, min_samples_leaf=3, random_state=0)
CATBOOST = CatBoostRegressor(
    learning_rate=0.1, depth=4, silent=True, allow_writing_files=False, thread_count=1
)
# label: (model, grid, repeats)
PATH_CASES = {
    "forest, 4 tree counts": (FOREST, make_grid(n_estimators=[25, 50, 75, 100]), 1),
    "CatBoost, 4 tree counts": (CATBOOST, make_grid(iterations=[50, 100, 150, 200]), 1),
    "Ridge, 50 alphas": (Ridge(), make_grid(alpha=np.logspace(-2, 3, 50)), 3),
    "forest, nothing to share": (
        FOREST,
        make_grid(n_estimators=[20], max_depth=[4, 8]),
        1,
    ),
}


def run_searches(names, model, grid, X, y, n_jobs, repeat=1):
    """Return each search, fitted, and its seconds. The first two must agree."""
    searches = [
        SEARCHES[name](model, grid, cv=SHUFFLED, n_jobs=n_jobs) for name in names
    ]
    times = measure_seconds(*(partial(s.fit, X, y) for s in searches), repeat=repeat)
    scores = [search.cv_results_["mean_test_score"] for search in searches[:2]]
    np.testing.assert_allclose(*scores, atol=1e-6)
    return searches, np.array(times)


def compute_regret(search, exact):
    """Return how much worse the search's winner is than the best, by full CV RMSLE."""
    table = exact.cv_results_
    chosen = table["mean_test_score"][table["params"].index(search.best_params_)]
    return chosen / exact.best_score_ - 1


def compare_caret_grid(table_names, n_jobs):
    run_searches(
        list(SEARCHES)[:2], BOOSTER, {}, *generate_counts(500), n_jobs
    )  # Warm up.
    print_header(
        f"Caret grid, n_jobs={n_jobs}",
        "GridSearchCV",
        "Exact",
        "Racing",
        "Halving",
        "Winner's excess RMSLE: racing",
        "halving",
    )
    ratios = []
    for name in table_names:
        searches, times = run_searches(
            SEARCHES, BOOSTER, CARET_GRID, *read_prepared_table(name), n_jobs
        )
        ratios.append(times[0] / times[1:])
        regrets = (
            f"{compute_regret(search, searches[1]):.1%}" for search in searches[2:]
        )
        print_row(
            name,
            format_duration(times[0]),
            *(f"{r:.1f}x" for r in ratios[-1]),
            *regrets,
        )
    means = (
        f"{compute_geometric_mean(column):.1f}x" for column in np.transpose(ratios)
    )
    print_row("**geometric mean**", "", *means, "", "")


def compare_paths(table_names, n_jobs):
    print_header(f"n_jobs={n_jobs}", *table_names, "Geometric mean")
    for label, (model, grid, repeat) in PATH_CASES.items():
        model, ratios = LogTargetRegressor(model), []
        run_searches(
            list(SEARCHES)[:2], model, grid, *generate_counts(50), n_jobs
        )  # Warm up.
        for name in table_names:
            X, y = read_prepared_table(name)
            X = pd.get_dummies(X, drop_first=True, dtype=float)
            X = ((X - X.mean()) / X.std()).fillna(0)
            _, times = run_searches(
                list(SEARCHES)[:2], model, grid, X, y, n_jobs, repeat
            )
            ratios.append(times[0] / times[1])
        print_row(
            label, *(f"{r:.1f}x" for r in [*ratios, compute_geometric_mean(ratios)])
        )


def compare_splitters(table_names, n_jobs):
    splitters = {
        "`KFold`, shuffled": KFold(shuffle=True, random_state=1),
        "`ShuffleSplit`": ShuffleSplit(5, test_size=0.2, random_state=2),
        "`KFold`, in order": KFold(),
        "`TimeSeriesSplit`": TimeSeriesSplit(),
        "`GroupKFold`, 25 runs of rows": GroupKFold(),
    }
    print_header("Racing", "Same winner", "Largest excess RMSLE", "Speed-up over exact")
    for label, cv in splitters.items():
        regrets, ratios = [], []
        for name in table_names:
            X, y = read_prepared_table(name)
            groups = (
                np.arange(len(y)) * 25 // len(y) if isinstance(cv, GroupKFold) else None
            )
            pair = [
                SEARCHES[n](BOOSTER, CARET_GRID, cv=cv, n_jobs=n_jobs)
                for n in ("racing", "exact")
            ]
            times = measure_seconds(
                *(partial(s.fit, X, y, groups=groups) for s in pair), repeat=1
            )
            regrets.append(compute_regret(*pair))
            ratios.append(times[1] / times[0])
        same = f"{regrets.count(0)} of {len(regrets)}"
        print_row(
            label, same, f"{max(regrets):.2%}", f"{compute_geometric_mean(ratios):.1f}x"
        )


def measure_large_search(name, row_count):
    grid = make_grid(n_estimators=[50, 100, 150], max_depth=[1, 2, 3])
    search = SEARCHES[name](BOOSTER, grid, cv=KFold(3, shuffle=True, random_state=0))
    return measure_peak_megabytes(
        partial(search.fit, *generate_counts(row_count)), [psutil.Process()]
    )


def compare_large_tables(table_names, n_jobs):
    row_count = 10**6 if table_names == TABLE_NAMES else 10**5
    print_header(f"{row_count:,} rows, 9 candidates, 3 folds", "Time", "Peak MB")
    for name in list(SEARCHES)[:3]:
        seconds, (peak,) = run_in_new_process(measure_large_search, name, row_count)
        print_row(name, format_duration(seconds), f"{peak:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--jobs", type=int, default=1, help="number of workers")
    parts = compare_caret_grid, compare_paths, compare_splitters, compare_large_tables
    arguments = parse_arguments(__doc__, parts, parser)
    with threadpool_limits(1):
        for part in arguments.parts:
            part(TABLE_NAMES[: None if arguments.full else 2], arguments.jobs)
