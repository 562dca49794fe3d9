"""GroupTimeSeriesSplit."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import BaseCrossValidator, TimeSeriesSplit
from sklearn.utils import check_consistent_length

from .._core._typing import Features, Params, Split
from .._tables import compute_time_order


class GroupTimeSeriesSplit(BaseCrossValidator):
    """Like `TimeSeriesSplit`, but over periods that several rows may share.

    `groups` holds each row's date or period: numbers, dates, dates as text, or an
    ordered category. Rows may come in any order, and no period is split.

    Parameters
    ----------
    n_splits : int, default=5
        Number of splits. Each test set holds the same number of periods.
    gap : int, default=0
        Number of periods to leave out between the training and the test rows.

    Examples
    --------
    >>> months = ["Mar 2024", "Jan 2024", "Feb 2024", "Jan 2024", "Mar 2024"]
    >>> for train, test in GroupTimeSeriesSplit(2).split(months, groups=months):
    ...     print(train, test)
    [1 3] [2]
    [1 2 3] [0 4]
    """

    __metadata_request__split: ClassVar[Params] = {"groups": True}

    def __init__(self, n_splits: int = 5, *, gap: int = 0) -> None:
        self.n_splits = n_splits
        self.gap = gap

    def split(
        self, X: Features, y: ArrayLike | None = None, groups: ArrayLike | None = None
    ) -> Iterator[Split]:
        """Yield the indices of each split's training and test rows, earliest first."""
        if groups is None:
            raise ValueError(
                "GroupTimeSeriesSplit needs groups: each row's date or period."
            )
        check_consistent_length(X, groups)
        ranks = compute_time_order(groups, "groups")
        period_count = ranks.max() + 1
        test_size = period_count // (self.n_splits + 1)
        if self.gap < 0 or not 0 < test_size * self.n_splits < period_count - self.gap:
            raise ValueError(
                f"groups has {period_count} periods, which do not allow "
                f"n_splits={self.n_splits} with gap={self.gap}."
            )
        splitter = TimeSeriesSplit(self.n_splits, gap=self.gap)
        for train, test in splitter.split(np.arange(period_count)):
            is_test = (test[0] <= ranks) & (ranks <= test[-1])
            yield np.flatnonzero(ranks <= train[-1]), np.flatnonzero(is_test)

    def get_n_splits(
        self,
        X: Features | None = None,
        y: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> int:
        """Return `n_splits`. The arguments are ignored."""
        return self.n_splits
