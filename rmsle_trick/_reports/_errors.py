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
from ._statistics import BlockScanner, ErrorStatistics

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
        return _text.format_report(self)

    def _repr_html_(self) -> str:
        return _text.format_report_html(self)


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
    scanner = BlockScanner(y, p, w)
    y_min, y_max, p_min, p_max = scanner.compute_extremes().tolist()
    low, high = np.log1p([min(y_min, p_min), max(y_max, p_max)]).tolist()
    high = high if high - low > 1e-9 * high else low + 1
    edges = scanner.compute_band_edges(5, p_max)
    statistics = scanner.compute_statistics(edges, low, high)
    with np.errstate(over="ignore"):
        median, p90 = np.exp(
            scanner.compute_error_quantiles(statistics.error_classes, [0.5, 0.9])
        )
    loss = statistics.loss.sum() or 1.0
    return ErrorReport(
        rmsle=score,
        wape=wape(y, p, sample_weight=w) if y_max else None,
        mape=mape(y, p, sample_weight=w) if y.min() else None,
        median_factor=float(median),
        p90_factor=float(p90),
        total_bias=_compute_bias(statistics.predicted, statistics.actual),
        zero_share=float(statistics.loss[:, 2:].sum() / loss),
        over_share=float(statistics.loss[:, 1::2].sum() / loss),
        under_share=float(statistics.loss[:, ::2].sum() / loss),
        by_size=_build_bands(statistics, [*edges.tolist(), p_max]),
        small_target_share=float(
            statistics.small / (statistics.weight[:, :2].sum() or 1.0)
        ),
        n_rows=int(statistics.cells.sum()),
        _cells=statistics.cells,
        _log_range=(low, high),
        by_group=() if by is None else compute_group_errors(by, y, p, w),
    )


def _compute_bias(predicted: FloatArray, actual: FloatArray) -> float | None:
    return float(predicted.sum() / actual.sum() - 1) if actual.any() else None


def _build_bands(
    statistics: ErrorStatistics, ends: list[float]
) -> tuple[SizeBand, ...]:
    weight, loss = statistics.weight.sum(axis=1), statistics.loss.sum(axis=1)
    return tuple(
        SizeBand(
            low=max(0.0, float(statistics.min_predictions[i])),
            high=ends[i],
            row_share=float(weight[i] / weight.sum()),
            rmsle=float(np.sqrt(loss[i] / weight[i])),
            error_share=float(loss[i] / (loss.sum() or 1.0)),
            total_bias=_compute_bias(statistics.predicted[i], statistics.actual[i]),
        )
        for i in np.flatnonzero(weight)
    )
