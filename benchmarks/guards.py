"""Sweep real tables: no guard may refuse valid work, and each catches its mistake."""

import warnings
from collections import Counter

import numpy as np
from common import parse_arguments, print_header, print_row
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sweep_tables import find_targets, iter_problems, iter_tables
from xgboost import XGBRegressor

from rmsle_trick import CalibratedLogRegressor, LogTargetRegressor

BOOSTER = XGBRegressor(n_estimators=5, max_depth=3)
# From this median a target counts as wide: its logs cannot pass for its own values.
WIDE_MEDIAN = 100


class MeanRegressor(RegressorMixin, BaseEstimator):
    """Takes a validation set in no time, so that every column can be a target."""

    def fit(self, X, y, X_val=None, y_val=None):
        self.mean_ = y.mean()
        return self

    def predict(self, X):
        return np.full(len(X), self.mean_)


def iter_target_calls(X, X_new, y, y_new):
    """Yield (description, is_valid, call) for the guards that look at targets."""
    model = LogTargetRegressor(MeanRegressor()).fit(X, y)
    calibrator = CalibratedLogRegressor(FrozenEstimator(model))
    yield "`y_val`", True, lambda: model.fit(X, y, X_val=X_new, y_val=y_new)
    yield "frozen calibrator", True, lambda: calibrator.fit(X_new, y_new)
    yield "frozen on its training rows", False, lambda: calibrator.fit(X, y[::-1])
    if np.median(y) >= WIDE_MEDIAN:
        logs = np.log1p(y_new)
        yield (
            "logs of a wide target as `y_val`",
            False,
            lambda: model.fit(X, y, X_val=X_new, y_val=logs),
        )


def iter_table_calls(X, X_new, y, y_new):
    """Yield (description, is_valid, call) for the guards that look at features."""
    model, validation = LogTargetRegressor(BOOSTER), {"y_val": y_new, "verbose": False}
    yield "table as read", True, lambda: model.fit(X, y).predict(X_new)
    yield "with `X_val`", True, lambda: model.fit(X, y, X_val=X_new, **validation)
    calibrator = CalibratedLogRegressor(model, cv=2, random_state=0)
    yield (
        "calibrator and `update`",
        True,
        lambda: calibrator.fit(X, y).update(X_new, y_new),
    )
    frozen = CalibratedLogRegressor(FrozenEstimator(model))
    yield "frozen calibrator on the table", True, lambda: frozen.fit(X_new, y_new)

    X, X_new = (table.select_dtypes("number").to_numpy(float) for table in (X, X_new))
    if not X.size or np.isinf(np.r_[X, X_new]).any():
        return
    scale = make_pipeline(SimpleImputer(keep_empty_features=True), StandardScaler())
    pipeline, scaled = (
        LogTargetRegressor(make_pipeline(scale, BOOSTER)),
        scale.fit(X).transform(X_new),
    )

    def fit_pipeline(X_val=None, eval_X=None):
        params = (
            {"X_val": X_val, "y_val": y_new}
            if eval_X is None
            else {"xgbregressor__eval_set": [(eval_X, y_new)]}
        )
        pipeline.fit(X, y, xgbregressor__verbose=False, **params)

    yield "Pipeline, raw `X_val`", True, lambda: fit_pipeline(X_val=X_new)
    yield "Pipeline, scaled `eval_set`", True, lambda: fit_pipeline(eval_X=scaled)
    yield "Pipeline, scaled `X_val`", False, lambda: fit_pipeline(X_val=scaled)
    yield "Pipeline, raw `eval_set`", False, lambda: fit_pipeline(eval_X=X_new)
    first = model.fit(X, y).regressor_
    yield "`xgb_model` on logs", True, lambda: model.fit(X_new, y_new, xgb_model=first)
    if np.median(y) >= WIDE_MEDIAN:
        raw = XGBRegressor(n_estimators=5).fit(X, y)
        yield (
            "`xgb_model` on a wide raw target",
            False,
            lambda: model.fit(X_new, y_new, xgb_model=raw),
        )


def iter_all_targets(count):
    for name, table in iter_tables(count):
        for column in find_targets(table):
            y = table[column].to_numpy(float)
            yield f"{name}:{column}", np.zeros((len(y), 1)), y


def run_sweep(title, problems, iter_calls):
    totals, refusals, problem_count = Counter(), Counter(), 0
    for name, X, y in problems:
        problem_count += 1
        for split in ("random", "ordered"):
            parts = train_test_split(X, y, shuffle=split == "random", random_state=0)
            for description, is_valid, call in iter_calls(*parts):
                totals[description, is_valid, split] += 1
                try:
                    call()
                except (TypeError, ValueError) as error:
                    refusals[description, is_valid, split] += 1
                    if is_valid:
                        print(f"Refused: {name}, {split}, {description}: {error}")
    print_header(
        f"{problem_count:,} {title}",
        "Should be",
        "Refused, random split",
        "Ordered split",
    )
    for description, is_valid in sorted(
        {key[:2] for key in totals}, key=lambda key: (-key[1], key)
    ):
        keys = [(description, is_valid, split) for split in ("random", "ordered")]
        counts = (f"{refusals[key]:,} of {totals[key]:,}" for key in keys)
        print_row(description, "accepted" if is_valid else "refused", *counts)


def sweep_tables(is_full):
    run_sweep("tables", iter_problems(320 if is_full else 30), iter_table_calls)


def sweep_targets(is_full):
    run_sweep("targets", iter_all_targets(None if is_full else 100), iter_target_calls)


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, (sweep_tables, sweep_targets))
    warnings.simplefilter("ignore")
    for part in arguments.parts:
        part(arguments.full)
