import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn import config_context
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

from rmsle_trick import (
    CalibratedLogRegressor,
    GroupTimeSeriesSplit,
    LogTargetRegressor,
    RMSLESearchCV,
    compare_models,
    rmsle_scorer,
)

RANKS = np.random.default_rng(0).permutation(60) % 15
DATES = pd.Series(pd.date_range("2023-03-14", periods=15, freq="35D")[RANKS])


def list_splits(groups, *arguments, **options):
    splits = GroupTimeSeriesSplit(*arguments, **options).split(groups, groups=groups)
    return [(train.tolist(), test.tolist()) for train, test in splits]


@given(st.permutations(np.arange(40) // 3), st.integers(2, 4), st.integers(0, 1))
def test_splits_periods_as_time_series_split_does(periods, n_splits, gap):
    expected = [
        tuple(np.flatnonzero(np.isin(periods, part)).tolist() for part in split)
        for split in TimeSeriesSplit(n_splits, gap=gap).split(range(14))
    ]
    assert list_splits(periods, n_splits, gap=gap) == expected


@pytest.mark.parametrize(
    "groups",
    [
        DATES,
        DATES.dt.tz_localize("Asia/Tokyo"),
        DATES.dt.to_period("M"),
        DATES.dt.date.tolist(),
        DATES.dt.strftime("%d/%m/%Y"),
        DATES.dt.strftime("%b %Y").astype("category"),
        DATES.dt.strftime("%Y-%m").to_numpy(str),
        DATES.dt.strftime("%G-W%V"),
        pl.Series(DATES.dt.strftime("%m/%d/%y").tolist()),
        pl.from_pandas(DATES),
        RANKS.astype(str),
        (2023 + RANKS / 4).astype(str),
        pd.Categorical(2023 + RANKS / 4),
        pd.Categorical(RANKS + 99_995),
        np.char.zfill(RANKS.astype(str), 3),
        pd.Categorical.from_codes(RANKS, list("zyxwvutsrqponml"), ordered=True),
    ],
    ids=lambda groups: str(groups[0]),
)
def test_periods_are_ordered_by_time_not_by_spelling(groups):
    assert list_splits(groups) == list_splits(RANKS)


@pytest.mark.parametrize(
    ("groups", "options", "message"),
    [
        ([1, 2, None] * 3, {}, "groups has a missing value .* in 3 rows"),
        (["Jan", "Feb", "Mar"], {}, "text whose order is unknown"),
        (["01/02/2024", "01/03/2024", "01/04/2024"], {}, "ambiguous"),
        ([1, 2, 3, 3], {}, "groups has 3 periods"),
        (range(6), {"gap": 1}, "n_splits=5 with gap=1"),
        (range(20), {"gap": -1}, "gap=-1"),
        (None, {}, "needs groups"),
    ],
)
def test_invalid_groups_are_refused(groups, options, message):
    with pytest.raises(ValueError, match=message):
        list_splits(groups, **options)


@pytest.mark.parametrize("routing", [False, True])
def test_works_in_every_tool(regression_data, routing):
    (X, y), groups = regression_data, np.arange(400) % 12
    model, cv = LogTargetRegressor(Ridge()), GroupTimeSeriesSplit(3)
    with config_context(enable_metadata_routing=routing):
        params = {"params": {"groups": groups}} if routing else {"groups": groups}
        expected = cross_val_score(model, X, y, cv=cv, scoring=rmsle_scorer, **params)
        search = RMSLESearchCV(model, {}, cv=cv).fit(X, y, groups=groups)
        board = compare_models(X, y, [Ridge()], cv=cv, groups=groups)
        calibrator = CalibratedLogRegressor(model, cv=cv).fit(X, y, groups=groups)
    scores = {entry[:2]: entry.rmsle for entry in board.entries}
    assert_allclose([search.best_score_, -scores["Ridge", "log"]], expected.mean())
    with pytest.raises(ValueError, match=f"had {(groups > 2).sum()} "):
        calibrator.predict_quantile(X, 0.999)
