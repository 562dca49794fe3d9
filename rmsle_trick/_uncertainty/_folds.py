"""Make the held-out predictions that calibrate intervals and means."""

from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.stats import rankdata
from sklearn.base import BaseEstimator
from sklearn.model_selection import KFold, TimeSeriesSplit

from .._core._typing import CrossValidation, FloatArray, Seed, Split
from .._core._utils import record_warnings, warn_user
from .._core._validation._arrays import check_single_output
from .._cross_validation import _splits
from .._cross_validation._executor import evaluate_folds
from ._columns import TimeColumn, find_time_column
from ._held_out import HeldOut

# Folds this many times worse than shuffled ones, as when they hold out whole stores,
# say nothing of the final model's means.
_MAX_RMSLE_RATIO = 3
# Where a fold's errors are this many times smaller on the last value that it trained on
# than on later ones, the column acts as an identifier, whose last value is no forecast.
_IDENTIFIER_RMSLE_RATIO = 10
# With fewer rows, one shuffled fold is too small to compare with.
_MIN_COMPARED_ROWS = 50
# Adjacent times merge into periods of this many rows, which can show a shared error.
_MIN_PERIOD_ROWS = 10


class FoldPredictor(NamedTuple):
    """Fits the estimator on folds of `data`, whose rows `all_rows` describes."""

    estimator: BaseEstimator
    data: _splits.Dataset
    all_rows: HeldOut
    n_jobs: int | None

    def collect_held_out(
        self, cv: CrossValidation, groups: ArrayLike | None, seed: Seed
    ) -> tuple[list[tuple[HeldOut, HeldOut]], TimeColumn | None]:
        """Return predictions for the intervals and for the means, and the time column.

        One pair comes from `cv` and, with a time column, a second from forward folds.
        """
        X, y, _, row_groups = self.data
        splitter = _splits.make_splitter(cv, groups is not None, True, seed)
        splits = _splits.compute_splits(splitter, X, y, {"groups": groups})
        periods = row_groups.codes if row_groups and row_groups.are_periods else None
        held_out = for_means = self._predict_splits(splits, periods)
        is_comparable = len(self.all_rows.rows) >= _MIN_COMPARED_ROWS
        if _splits.is_fold_count(cv):
            column = find_time_column(X)
            if column and (forward := self._predict_forward(column, splits)):
                for_means = held_out if _is_far_worse(forward, held_out) else forward
                return [(held_out, held_out), (forward, for_means)], column
        elif is_comparable and not _splits.is_exchangeable(splitter):
            shuffled = list(KFold(shuffle=True, random_state=seed or 0).split(X))
            if _is_far_worse(held_out, self._predict_splits(shuffled[:1])):
                for_means = self._predict_splits(shuffled)
        return [(held_out, for_means)], None

    def _predict_forward(
        self, column: TimeColumn, shuffled: list[Split]
    ) -> HeldOut | None:
        """Return None if the estimator cannot be fitted on early rows alone.

        If `column` acts as an identifier, this moves its `last_time` past the last one.
        """
        times = column.read_times(self.data.X)
        try:
            splits = _split_forward(times, len(shuffled))
            if self.data.groups is not None:
                # Within a shuffled split, no group is on both sides.
                splits = [
                    (np.intersect1d(a[0], b[0]), np.intersect1d(a[1], b[1]))
                    for a, b in zip(splits, shuffled, strict=True)
                ]
            splits = [(train, test) for train, test in splits if train.size * test.size]
            with record_warnings():  # They would be about fits on a few early rows.
                forward = self._predict_splits(splits, times)
        except ValueError as error:
            message = (
                "X has a time column, but forward folds failed, so later rows get the "
                f"errors of shuffled folds too. Pass a splitter as cv. Cause: {error}"
            )
            warn_user("forward folds", UserWarning(message))
            return None
        last_times = np.array([times[train].max() for train, _ in splits])
        seen = forward.select(times[forward.rows] == last_times[forward.folds])
        if not column.dates and _is_far_worse(forward, seen, _IDENTIFIER_RMSLE_RATIO):
            column.last_time = float(np.nextafter(column.last_time, np.inf))
        return forward if len(forward.rows) else None

    def _predict_splits(
        self, splits: Sequence[Split], times: np.ndarray | None = None
    ) -> HeldOut:
        """Return the test rows. Without `times`, each fold counts as one period."""
        results = evaluate_folds(
            self.estimator,
            [{}],
            self.data,
            splits,
            reduce=attrgetter("y_pred"),
            n_jobs=self.n_jobs,
            raise_errors=True,
        )
        y_pred = np.concatenate(
            [results[0, i].values[0][0] for i in range(len(splits))]
        )
        groups = self.all_rows.groups
        rows = np.concatenate([test for _, test in splits])
        folds = np.repeat(np.arange(len(splits)), [len(test) for _, test in splits])
        # The errors on a label that a fold never saw are not those of the final fit.
        is_seen = [np.isin(groups[test], groups[train]) for train, test in splits]
        periods = folds
        if times is not None:
            periods = rankdata(times[rows], "min").astype(np.intp) // _MIN_PERIOD_ROWS
        held_out = self.all_rows.select(rows)._replace(
            y_pred=check_single_output(y_pred, "The estimator's prediction"),
            groups=np.where(np.concatenate(is_seen), groups[rows], -1),
            folds=folds,
            periods=periods,
        )
        return held_out.select(held_out.weights > 0)


def _split_forward(times: FloatArray, fold_count: int) -> list[Split]:
    """Train on earlier rows and test on later ones. Skip rows without a time."""
    rows = np.argsort(times, kind="stable")[: np.count_nonzero(~np.isnan(times))]
    splits = TimeSeriesSplit(fold_count).split(rows)
    return [(np.sort(rows[train]), rows[test]) for train, test in splits]


def _is_far_worse(
    held_out: HeldOut, reference: HeldOut, rmsle_ratio: float = _MAX_RMSLE_RATIO
) -> bool:
    loss, reference_loss = (
        part.weights @ part.compute_residuals() ** 2 / (part.weights.sum() or np.nan)
        for part in (held_out, reference)
    )
    return bool(loss > rmsle_ratio**2 * reference_loss)
