import sys

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rmsle_trick import rmsle_mape_curve
from tests.support.inputs import INVALID_TARGETS

rng = np.random.default_rng(0)
TARGETS = {
    "one row": np.array([40.0]),
    "tiny": rng.uniform(1e-4, 1e-2, 50),
    "small counts with zeros": rng.poisson(1.5, 50).astype(float),
    "prices": rng.lognormal(13, 0.5, 50),
    "heavy tail with zeros": rng.lognormal(3, 3, 50) * (rng.random(50) < 0.7),
}
DRAWS = {
    "normal": lambda y, d, z: y * (1 + d * z),
    "lognormal": lambda y, d, z: y * np.exp(d * z - d**2 / 2),
}


@pytest.mark.parametrize("noise", DRAWS)
@pytest.mark.parametrize("name", TARGETS)
def test_matches_a_plain_simulation(name, noise):
    y, levels = TARGETS[name], [0, 0.01, 0.1, 0.3, 0.6, 0.99]
    curve = rmsle_mape_curve(y, noise=noise, levels=levels)
    z = np.random.default_rng(1).normal(size=(2_000_000 // len(y), len(y)))
    assert curve.metric == ("mape" if y.all() else "wape")
    for level, score, error in zip(
        levels, curve.rmsle, curve.relative_error, strict=True
    ):
        p = DRAWS[noise](y, level, z)
        simulated = np.sqrt(np.mean((np.log1p(p.clip(0)) - np.log1p(y)) ** 2))
        assert score == pytest.approx(simulated, rel=0.02)
        scale = y if y.all() else y.mean()
        assert error == pytest.approx(np.mean(abs(p - y) / scale), rel=0.02)


@pytest.mark.parametrize("noise", DRAWS)
@pytest.mark.parametrize("y", [*TARGETS.values(), [1e-12], [-0.0, 1e308]])
def test_is_rising_and_repeatable(y, noise):
    curve = rmsle_mape_curve(y, noise=noise)
    assert len(curve.levels) == 100
    assert (np.diff([curve.rmsle, curve.relative_error]) > 0).all()
    assert_array_equal(curve.rmsle, rmsle_mape_curve(y, noise=noise).rmsle)
    assert_allclose(curve.at(curve.rmsle), curve.relative_error)


def test_large_targets_match_the_closed_form():
    curve = rmsle_mape_curve([1e30], noise="lognormal")
    assert_allclose(curve.rmsle, np.hypot(curve.levels, curve.levels**2 / 2), 1e-9)


@pytest.mark.parametrize("value", [-0.1, 99, np.nan])
def test_a_value_beyond_the_curve_is_refused(value):
    with pytest.raises(ValueError, match=r"beyond this curve.*levels"):
        rmsle_mape_curve([5, 9]).at(value)


@pytest.mark.parametrize("case", INVALID_TARGETS)
def test_invalid_targets_are_refused(case):
    y, message = INVALID_TARGETS[case]
    with pytest.raises((ValueError, TypeError), match=f"y .*{message}"):
        rmsle_mape_curve(y)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([0, 0], {}, "Every value of y is 0"),
        ([], {}, "y has no rows"),
        ([1], {"noise": "uniform"}, "noise must be"),
        *(
            ([1], {"levels": v}, "levels must")
            for v in ([], [2, 1], [-1], [np.nan], [50])
        ),
    ],
)
def test_invalid_arguments_are_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        rmsle_mape_curve(y, **options)


def test_text_and_plot_name_the_noise():
    curve = rmsle_mape_curve([0, 50], noise="lognormal")
    ax = curve.plot()
    assert "log-normal noise" in str(curve)
    assert "log-normal noise" in ax.get_legend().get_texts()[0].get_text()
    assert ax.get_ylabel().startswith("WAPE")
    plt.close(ax.figure)


def test_plotting_without_matplotlib_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)
    with pytest.raises(ImportError, match=r"rmsle_trick\[plot\]"):
        rmsle_mape_curve([5]).plot()
