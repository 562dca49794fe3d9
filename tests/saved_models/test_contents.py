"""A saved file holds no training target, row or invalid cell."""

import pickle
import struct

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline

import rmsle_trick as rt

from .fixtures import make_data
from .test_fixtures import load_objects, path  # noqa: F401

pytestmark = pytest.mark.filterwarnings("ignore:Column 'area' holds numbers")

ROW_COUNT, INVALID_CELL = 300, "private note 7f3a"
rng = np.random.default_rng(0)
NUMBERS = rng.normal(size=(ROW_COUNT, 3))
TARGETS = np.exp(10 + np.sin(2 * NUMBERS[:, 0] * NUMBERS[:, 1]) + 0.05 * NUMBERS[:, 2])
TABLE = pd.DataFrame(NUMBERS, columns=["a", "b", "c"]).assign(
    area=[INVALID_CELL, *(f"{index % 50}.5" for index in range(1, ROW_COUNT))],
    email=[f"user{index // 2}@example.org" for index in range(ROW_COUNT)],
    store=np.resize(["north", "south"], ROW_COUNT),
)
LINEAR = rt.LogTargetRegressor(make_pipeline(rt.TableEncoder(), Ridge()))


def count_stored_values(saved, values):
    """Count the values that occur as float64, in an array or as a Python float."""
    return sum(
        struct.pack("<d", value) in saved or struct.pack(">d", value) in saved
        for value in np.ravel(values)
    )


def build_leaderboard():
    board = rt.compare_models(TABLE, TARGETS, cv=2, random_state=0)
    return board, [board.get_estimator(*entry[:2]) for entry in board.entries]


def build_calibrator():
    X = TABLE.assign(day=np.arange(ROW_COUNT))
    return [
        rt.CalibratedLogRegressor(LINEAR, by=by, random_state=0)
        .fit(X[:200], TARGETS[:200])
        .update(X[200:], TARGETS[200:])
        for by in (None, "store", "email")
    ]


BUILDERS = {
    "LogTargetRegressor": lambda: rt.LogTargetRegressor().fit(TABLE, TARGETS),
    "TableEncoder": lambda: rt.TableEncoder().fit(TABLE, TARGETS),
    "LogBlendRegressor": lambda: rt.LogBlendRegressor([("a", LINEAR)]).fit(
        TABLE, TARGETS
    ),
    "RMSLESearchCV": lambda: rt.RMSLESearchCV(LINEAR, {}, cv=2).fit(TABLE, TARGETS),
    "CalibratedLogRegressor": build_calibrator,
    "Leaderboard": build_leaderboard,
}


def test_every_public_estimator_is_searched():
    estimators = {name for name in rt.__all__ if hasattr(getattr(rt, name), "fit")}
    assert estimators <= BUILDERS.keys()


def test_the_search_finds_stored_values():
    assert (
        count_stored_values(pickle.dumps([TARGETS[:3], float(TARGETS[9])]), TARGETS)
        == 4
    )


@pytest.mark.parametrize("name", BUILDERS)
def test_saved_bytes_hold_no_training_data(name):
    saved = pickle.dumps(BUILDERS[name]())
    assert count_stored_values(saved, [TARGETS, np.log1p(TARGETS)]) == 0
    assert INVALID_CELL.encode() not in saved
    assert b"@example.org" not in saved
    # A column's extremes are statistics of it; any other cell would come from a row.
    standardized = rt.TableEncoder().fit_transform(TABLE[["a", "b", "c"]])
    for cells in (NUMBERS, standardized, 2 * np.arcsinh(standardized / 2)):
        is_inner = (cells.min(axis=0) < cells) & (cells < cells.max(axis=0))
        assert count_stored_values(saved, cells[is_inner]) == 0


def test_loading_an_old_file_drops_its_targets(path):  # noqa: F811
    objects, (_, y) = load_objects(path), make_data()
    # The ridge members of 0.2's leaderboard need their stored range to predict.
    for name in ("uncapped", "default", "search", "calibrator"):
        saved = pickle.dumps(objects[name])
        assert count_stored_values(saved, [y, np.log1p(y)]) == 0, name
