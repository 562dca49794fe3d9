"""Objects stored by earlier releases open whole and give their recorded outputs."""

import json
import os
import pickle
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose
from sklearn import clone

from rmsle_trick import rmsle

from .fixtures import compute_outputs, get_environment_name, make_data

DIRECTORY = Path(__file__).parent
RELEASES = "0.1", "0.2", "0.3", "0.4"


def load_objects(path):
    if path.suffix == ".pickle":
        return pickle.loads(path.read_bytes())
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


@pytest.fixture(
    scope="module",
    params=[f"{r}/{{}}.{s}" for r in RELEASES for s in ("pickle", "skops")],
)
def path(request):
    path = DIRECTORY / request.param.format(get_environment_name())
    if not path.exists():
        assert "RMSLE_TRICK_PINNED" not in os.environ, f"{path} is missing"
        pytest.skip(f"no fixture was written under {get_environment_name()}")
    return path


@pytest.mark.filterwarnings("ignore:Predictions were limited")
def test_outputs_are_unchanged(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    actual = compute_outputs(load_objects(path))
    assert actual.keys() == expected.keys()
    for name in expected:
        assert_allclose(actual[name], expected[name], rtol=1e-9, err_msg=name)


def test_results_print_and_plot(path):
    objects = load_objects(path)
    for name in ("leaderboard", "report", "curve"):
        assert "RMSLE" in str(objects[name])
        assert np.ravel(objects[name].plot())[0].has_data()
    plt.close("all")
    row_count = {"0.1": 13, "0.2": 12, "0.3": 10, "0.4": 10}[path.parent.name]
    assert len(objects["leaderboard"].to_frame()) == row_count


def test_a_loaded_calibrator_can_be_updated(path):
    calibrator = load_objects(path)["calibrator"]
    tables, y = make_data()
    means = calibrator.update(tables["numeric"], 2 * y).predict_mean(tables["numeric"])
    assert means.sum() > 1.5 * y.sum()


def test_estimators_clone_and_refit(path):
    objects = load_objects(path)
    tables, y = make_data()
    # Later leaderboards were fitted on fewer rows, to keep their files small.
    rows = slice(None if path.parent.name == "0.1" else 60)
    winner, X = objects["leaderboard"].best_estimator_, tables["text"]
    assert type(winner).__name__ in repr(winner)
    # A kernel ridge no longer centers on its training rows, so it fits them less
    # closely. It must predict all rows as well as the stored one.
    refitted = clone(winner).fit(X[rows], y[rows])
    assert rmsle(y, refitted.predict(X)) < 1.1 * rmsle(y, winner.predict(X))
    for name in ("uncapped", "calibrator", "search", "grid_search"):
        model, X = objects[name], tables["numeric"]
        assert type(model).__name__ in repr(model)
        assert_allclose(clone(model).fit(X, y).predict(X), model.predict(X), rtol=0.1)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.filterwarnings("ignore:numpy.core:DeprecationWarning")
def test_linear_models_open_under_any_dependency_version():
    stored = load_objects(DIRECTORY / "0.1" / "any-version.pickle")
    assert len(stored["calls"]) == 5
    for model, method, expected in stored["calls"]:
        assert_allclose(getattr(model, method)(stored["X"]), expected)
