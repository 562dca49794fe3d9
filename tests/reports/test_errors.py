import dataclasses
import math

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose

from rmsle_trick import error_report, rmsle
from tests.support.inputs import CONTAINERS, INVALID_TARGETS

# On 1 + y the predictions are off by factors of 2, 1, 1/2, 1/4 and 1/8.
Y, P = [0, 9, 19, 79, 799], [1, 9, 9, 19, 99]


def test_manually_computed_values():
    report = error_report(Y, P)
    assert report.mape is None
    expected = {
        "rmsle": math.log(2) * math.sqrt((1 + 0 + 1 + 4 + 9) / 5),
        "wape": (1 + 0 + 10 + 60 + 700) / 906,
        "median_factor": 2,
        "p90_factor": 8,
        "total_bias": 137 / 906 - 1,
        "zero_share": 1 / 15,
        "over_share": 1 / 15,
        "under_share": 14 / 15,
    }
    assert {name: getattr(report, name) for name in expected} == pytest.approx(expected)
    assert [band.high for band in report.by_size] == [1, 9, 19, 99]
    assert report.by_size[1] == pytest.approx(
        (9, 9, 0.4, math.log(2) / math.sqrt(2), 1 / 15, 18 / 28 - 1)
    )
    assert error_report([10, 20], [15, 20]).mape == 0.25
    with pytest.raises(dataclasses.FrozenInstanceError):
        report.rmsle = 0


def test_text_and_html_state_the_figures():
    report = error_report(Y, P)
    for shown in (" ".join(str(report).split()), report._repr_html_()):
        assert "within a factor of 2 of the truth, and nine in ten within 8" in shown
        assert "The total runs 85% low" in shown
        assert "Zero targets alone account for 6.7%" in shown
        assert "flatter" not in shown
    assert "The factors flatter" in str(error_report([0.002, 0.003], [0.02, 0.001]))


@given(data=st.data(), rows=st.integers(1, 30))
def test_integer_weights_act_as_repeated_rows(data, rows):
    y, p = (data.draw(arrays(int, rows, elements=st.integers(k, 50))) for k in (0, -3))
    w = data.draw(arrays(int, rows, elements=st.integers(0, 4)).filter(np.any))
    weighted = error_report(y, p, sample_weight=w * 1e307)
    y, p = np.repeat(y, w), np.repeat(p, w)
    repeated = error_report(y, p)
    for name in ("wape", "median_factor", "p90_factor", "total_bias", "zero_share"):
        assert getattr(weighted, name) == pytest.approx(getattr(repeated, name))
    assert [b.high for b in weighted.by_size] == [b.high for b in repeated.by_size]
    errors = abs(np.log1p(p.clip(0)) - np.log1p(y))
    factors = np.exp(np.quantile(errors, [0.5, 0.9], method="inverted_cdf"))
    assert_allclose([repeated.median_factor, repeated.p90_factor], factors)


def test_large_input_matches_plain_numpy():
    rng = np.random.default_rng(0)
    y = rng.lognormal(3, 2, 300_000).round()
    p = y * rng.lognormal(0, 0.5, len(y)) + 0.1
    report = error_report(y, p)
    errors = abs(np.log1p(p) - np.log1p(y))
    factors = np.exp(np.quantile(errors, [0.5, 0.9], method="inverted_cdf"))
    assert_allclose([report.median_factor, report.p90_factor], factors, rtol=1e-12)
    for band in report.by_size:
        rows = (band.low <= p) & (p <= band.high)
        assert band.row_share == pytest.approx(0.2, abs=0.01)
        assert band.rmsle == pytest.approx(rmsle(y[rows], p[rows]))


@pytest.mark.parametrize("container", CONTAINERS)
def test_any_container_gives_the_same_report(container):
    y, p, w = [100, 3, 127], [90, 120, 1], [1, 100, 100]
    convert = CONTAINERS[container]
    actual = error_report(convert(y), convert(p), sample_weight=convert(w))
    assert actual == error_report(y, p, sample_weight=w)


@pytest.mark.parametrize("case", INVALID_TARGETS)
def test_invalid_targets_are_refused(case):
    y, message = INVALID_TARGETS[case]
    with pytest.raises((ValueError, TypeError), match=f"y_true .*{message}"):
        error_report(y, [1, 2, 3])


def test_several_targets_are_refused():
    with pytest.raises(ValueError, match="y_true has 2 outputs"):
        error_report(np.eye(2), np.eye(2))


@pytest.mark.parametrize(
    ("y", "p", "says"),
    [
        ([9], [19], "on 1 row"),
        ([0, 0], [1, 3], "Every target is 0"),
        ([0, 0], [0, -1], "Every prediction is exact"),
        ([5, 7], [5, 7], "Every prediction is exact"),
        ([1e300, 1], [1e299, 2], "runs 90% low"),
        (np.arange(3000), np.arange(3000) * 2, "runs 100% high"),
    ],
)
def test_edge_cases_print_and_plot(y, p, says):
    report = error_report(y, p)
    assert says in " ".join(str(report).split())
    rows, bands = report.plot()
    rows.figure.canvas.draw()
    assert [bar.get_height() for bar in bands.patches] == [
        b.rmsle for b in report.by_size
    ]
    plt.close(rows.figure)


def test_ticks_are_in_original_units():
    _, ax = plt.subplots()
    assert error_report([0, 5000], [1, 2000]).plot(ax) is ax
    assert [t.get_text() for t in ax.get_xticklabels()] == ["0", "1", "10", "100", "1k"]
    assert_allclose(ax.get_xticks(), np.log1p([0, 1, 10, 100, 1000]))
    plt.close(ax.figure)


@pytest.mark.parametrize(
    "convert", [list, np.array, pd.Series, pd.Categorical, pl.Series]
)
def test_groups_match_their_own_reports(convert):
    rng = np.random.default_rng(0)
    y, weights = rng.poisson(9, 70_000), rng.integers(3, size=70_000)
    codes = rng.integers(3, size=70_000)
    p, labels = (
        y * rng.lognormal(0, 0.1 + 0.1 * codes),
        np.array(["a", "b", None])[codes],
    )
    report = error_report(y, p, sample_weight=weights, by=convert(labels.tolist()))
    assert [group.label for group in report.by_group] == [None, "b", "a"]
    for code, group in zip((2, 1, 0), report.by_group, strict=True):
        rows = codes == code
        expected = error_report(y[rows], p[rows], sample_weight=weights[rows])
        row_share = weights[rows].sum() / weights.sum()
        error_share = row_share * (expected.rmsle / report.rmsle) ** 2
        assert group[1:] == pytest.approx(
            (row_share, expected.rmsle, error_share, expected.total_bias)
        )
    assert report.to_frame()["rmsle"].tolist() == [g.rmsle for g in report.by_group]


def test_thousands_of_groups_stay_readable_and_labels_stay_text():
    labels = [r"<b>$\nonsense$</b>", *(f"store {index}" for index in range(2999))]
    report = error_report(np.zeros(3000), np.arange(3000, 0, -1), by=labels)
    assert len(report.to_frame()) == 3000
    assert len(str(report).splitlines()) < 30
    assert "The worst 12 of 3,000 groups" in str(report)
    assert "&lt;b&gt;" in report._repr_html_()
    assert "<b>" not in report._repr_html_()
    _, ax = report.plot()
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_yticklabels()] == labels[:12]
    plt.close(ax.figure)


def test_a_small_group_with_the_highest_rmsle_comes_first():
    report = error_report([0] * 11, [1] * 10 + [3], by=["large"] * 10 + ["small"])
    assert [group.label for group in report.by_group] == ["small", "large"]
    assert report.by_group[0].error_share < report.by_group[1].error_share


def test_labels_keep_their_type():
    for labels in ([2**60, 2**60 + 1, None], [("a", 1), ("a", 2), ("b", 1)]):
        report = error_report([1, 1, 1], [9, 5, 2], by=labels)
        assert [group.label for group in report.by_group] == labels


def test_without_groups_the_frame_holds_the_size_bands():
    assert error_report(Y, P).to_frame()["high"].tolist() == [1, 9, 19, 99]
    with pytest.raises(
        ValueError, match=r"by must hold one label per row, shape \(5,\)"
    ):
        error_report(Y, P, by=["a"])


def test_a_band_runs_from_its_own_smallest_prediction():
    report = error_report([10, 12, 500, 520] * 5, [10, 10, 500, 500] * 5)
    assert [band[:2] for band in report.by_size] == [(10, 10), (500, 500)]
