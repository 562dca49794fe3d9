"""error_report."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._core._metrics import mape, rmsle, wape
from .._core._reduction import check_metric_inputs
from .._core._typing import FloatArray
from .._core._validation._arrays import check_single_output
from . import _plots, _text
from ._groups import GroupError, compute_group_errors
from ._statistics import ErrorStatistics, WeightedRows

if TYPE_CHECKING:
    from ._plots import AxesOrPair


class SizeBand(NamedTuple):
    """The rows whose prediction lies from `low` to `high`, both included."""

    low: float
    high: float
    row_share: float
    rmsle: float
    error_share: float  # of the squared log error
    total_bias: float | None  # None if the band's targets sum to 0


@dataclass(frozen=True, repr=False)
class ErrorReport:
    """How wrong a set of predictions is. Shares and errors are fractions.

    Attributes
    ----------
    rmsle, wape, mape : float
        As from the functions. `mape` is None if a target is 0, `wape` if all are.
    median_factor, p90_factor : float
        Half and nine in ten of the predictions lie within this factor of the
        truth, measured on 1 + y.
    total_bias : float
        Sum of predictions over sum of targets, minus 1; None if all targets are 0.
    zero_share : float
        Share of the squared log error that comes from zero targets.
    over_share, under_share : float
        Shares from predicting too high (zero targets included) and too low.
    by_size : tuple of SizeBand
        The same figures for up to five bands of prediction.
    by_group : tuple of GroupError
        The same figures for each label in `by`, from the highest RMSLE to the lowest.
    small_target_share : float
        Share of the non-zero targets below 5, where the "1 +" flatters the factors.
    n_rows : int
    """

    rmsle: float
    wape: float | None
    mape: float | None
    median_factor: float
    p90_factor: float
    total_bias: float | None
    zero_share: float
    over_share: float
    under_share: float
    by_size: tuple[SizeBand, ...]
    small_target_share: float
    n_rows: int
    _cells: FloatArray = field(compare=False)
    _log_range: tuple[float, float]
    by_group: tuple[GroupError, ...] = ()

    def plot(self, ax: "AxesOrPair | None" = None) -> "AxesOrPair":
        """Draw predicted against actual, and the error by group or by size.

        `ax` is a pair of Axes, which is returned. One Axes gets the first plot only.
        """
        return _plots.plot_report(self, ax)

    def to_frame(self) -> pd.DataFrame:
        """Return `by_group` as a pandas DataFrame, or `by_size` if there is no `by`."""
        return pd.DataFrame(list(self.by_group or self.by_size))

    def __repr__(self) -> str:
        return _text.format_text(_text.describe_report(self))

    def _repr_html_(self) -> str:
        return _text.format_html(_text.describe_report(self))


def error_report(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    by: ArrayLike | None = None,
) -> ErrorReport:
    """Say how wrong predictions are, in words and in the target's units.

    Parameters
    ----------
    y_true, y_pred : array-like of shape (n_rows,)
        As in :func:`rmsle`. Negative predictions count as 0 in log errors and
        factors, and as they are in `wape`, `mape` and `total_bias`.
    sample_weight : array-like of shape (n_rows,), default=None
        Rows of weight 0 are left out.
    by : array-like of shape (n_rows,), default=None
        Each row's label, such as its store or month, matched by position.

    Returns
    -------
    ErrorReport
        Prints as a few sentences and a table, and has `plot()`.

    Examples
    --------
    >>> report = error_report([99, 99, 99], [99, 49, 24])
    >>> round(report.median_factor, 9), round(report.total_bias, 2)
    (2.0, -0.42)
    """
    y, p, *weights = check_metric_inputs(y_true, y_pred, sample_weight)
    y, w = check_single_output(y, "y_true"), weights[0] if weights else None
    score = rmsle(y, p, sample_weight=w)
    rows = WeightedRows(y, p, w)
    statistics = ErrorStatistics(rows)
    with np.errstate(over="ignore"):
        median, p90 = np.exp(statistics.compute_error_quantiles([0.5, 0.9])).tolist()
    _, _, actual, predicted = statistics.bands.sums.sum(axis=1).tolist()
    loss = (statistics.over_loss + statistics.under_loss) or 1
    lows, highs = statistics.band_starts.clip(0).tolist(), statistics.band_ends.tolist()
    bands = statistics.bands.iter_figures()
    return ErrorReport(
        rmsle=score,
        wape=wape(y, p, sample_weight=w) if actual else None,
        mape=mape(y, p, sample_weight=w) if y.min() else None,
        median_factor=median,
        p90_factor=p90,
        total_bias=predicted / actual - 1 if actual else None,
        zero_share=statistics.zero_loss / loss,
        over_share=statistics.over_loss / loss,
        under_share=statistics.under_loss / loss,
        by_size=tuple(SizeBand(lows[i], highs[i], *figures) for i, figures in bands),
        small_target_share=statistics.small_weight / (statistics.nonzero_weight or 1),
        n_rows=int(statistics.cells.sum()),
        _cells=statistics.cells,
        _log_range=statistics.log_range,
        by_group=() if by is None else compute_group_errors(by, rows),
    )
