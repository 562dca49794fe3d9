"""rmsle_mape_curve."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf, ndtr

from .._core._reduction import iter_blocks
from .._core._typing import FloatArray, Seed
from .._core._validation._arrays import check_single_output, convert_to_numbers
from .._core._validation._targets import check_has_rows, check_target
from . import _plots, _text

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Normal draws beyond this many standard deviations add nothing in float64.
_MAX_Z = 8.0
_MAX_LEVEL = 10
_LEVEL_STEPS = {"normal": 0.01, "lognormal": 0.02}
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(128)
# Below and above log2 of every positive float64.
_MIN_EXPONENT, _MAX_EXPONENT = -1075, 1024


@dataclass(frozen=True, repr=False, eq=False)
class ErrorCurve:
    """Expected RMSLE and percentage error at rising levels of simulated noise.

    Attributes
    ----------
    levels, rmsle, relative_error : ndarray of shape (n_levels,)
        Read-only and rising; `relative_error` holds fractions.
    metric : {"mape", "wape"}
        What `relative_error` is: WAPE if a target is 0.
    noise : {"normal", "lognormal"}
    """

    levels: FloatArray
    rmsle: FloatArray
    relative_error: FloatArray
    metric: str
    noise: str

    def at(self, rmsle: ArrayLike) -> float | FloatArray:
        """Return the relative error at an RMSLE, or at each of several."""
        values = np.asarray(rmsle, dtype=np.float64)
        first, last = self.rmsle[[0, -1]]
        if not np.all((first <= values) & (values <= last)):
            raise ValueError(
                f"rmsle={rmsle!r} is beyond this curve, which runs from {first:.4g} to "
                f"{last:.4g}. Other levels or another noise may reach it."
            )
        errors = np.interp(values, self.rmsle, self.relative_error)
        return errors if values.ndim else float(errors)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the curve, and return the Axes."""
        return _plots.plot_curve(self, ax)

    def __repr__(self) -> str:
        return _text.format_text(_text.describe_curve(self))


def rmsle_mape_curve(
    y: ArrayLike,
    *,
    noise: Literal["normal", "lognormal"] = "normal",
    levels: ArrayLike | None = None,
    random_state: Seed = None,
) -> ErrorCurve:
    """Show what percentage error an RMSLE stands for, under a model of the noise.

    Parameters
    ----------
    y : array-like of shape (n_rows,)
        Finite targets, 0 or more and not all 0.
    noise : {"normal", "lognormal"}, default="normal"
        At level d and for a standard normal Z, the prediction is y (1 + d Z),
        clipped at 0 for RMSLE only, or y exp(d Z - d² / 2).
    levels : array-like of shape (n_levels,), default=None
        Rising levels between 0 and 10. None means 100 levels from 0 to 0.99 for
        normal noise, and from 0 to 1.98 for log-normal noise.
    random_state : any, default=None
        Has no effect on the result: the average over all draws is integrated
        instead of sampled, which is why the curve is smooth and repeatable.

    Returns
    -------
    ErrorCurve

    Examples
    --------
    >>> round(rmsle_mape_curve([1000, 5000]).at(0.1), 2)
    0.08
    """
    if not isinstance(noise, str) or noise not in _LEVEL_STEPS:
        raise ValueError(f'noise must be "normal" or "lognormal"; got {noise!r}.')
    levels = np.arange(100) * _LEVEL_STEPS[noise] if levels is None else levels
    sizes = _check_levels(levels)
    targets, shares = _group_targets(y)
    losses = []
    for size in sizes:
        ratios, probabilities = _compute_ratios(noise, size)
        log_errors = _compute_log_errors(targets, ratios)
        losses.append(shares @ log_errors**2 @ probabilities)
    # The mean of |ratio - 1|, which is both MAPE and WAPE whatever the targets.
    if noise == "normal":
        errors = sizes * np.sqrt(2 / np.pi)
    else:
        errors = 2 * erf(sizes / np.sqrt(8))
    arrays = sizes, np.sqrt(losses), errors
    for array in arrays:
        array.flags.writeable = False
    return ErrorCurve(*arrays, "mape" if targets[0] else "wape", noise)


def _check_levels(levels: ArrayLike) -> FloatArray:
    sizes = np.array(levels, np.float64)
    is_rising = sizes.ndim == 1 and sizes.size and (np.diff(sizes) > 0).all()
    if not (is_rising and sizes[0] >= 0 and sizes[-1] <= _MAX_LEVEL):
        raise ValueError(
            f"levels must be rising numbers between 0 and {_MAX_LEVEL}, such as "
            f"[0, 0.1, 0.2]; got {levels!r}."
        )
    return sizes


def _group_targets(y: ArrayLike) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the share of each group of nearly equal targets."""
    values = check_single_output(convert_to_numbers(y, "y"), "y")
    check_has_rows(len(values), "y")
    # Group 0 holds the zeros, and each power of two has 8 more.
    counts, sums = np.zeros((2, 8 * (_MAX_EXPONENT - _MIN_EXPONENT) + 2))
    for (block,) in iter_blocks(values):
        if not (block.min() >= 0 and block.max() < np.inf):
            check_target(values)  # Raises the error that describes all the rows.
        with np.errstate(divide="ignore"):
            exponents = np.maximum(np.log2(block), _MIN_EXPONENT)
        groups = (8 * (exponents - _MIN_EXPONENT)).astype(np.intp)
        counts += np.bincount(groups, minlength=len(counts))
        sums += np.bincount(groups, block / len(values), len(sums))
    if not sums.any():
        raise ValueError("Every value of y is 0, so there is no percentage error.")
    shares = counts[counts > 0] / len(values)
    return sums[counts > 0] / shares, shares


def _compute_log_errors(targets: FloatArray, ratios: FloatArray) -> FloatArray:
    """Return log1p(ratio * y) - log1p(y) for each pair, without overflow."""
    y = targets[:, None]
    near = np.log1p((y / (1 + y) * (ratios - 1)).clip(-0.5))
    far = np.log(1 / (1 + y) + y / (1 + y) * ratios)
    return np.where(far < -0.5, far, near)


def _compute_ratios(noise: str, level: float) -> tuple[FloatArray, FloatArray]:
    """Return values of prediction / target, and the probability of each."""
    is_clipped = noise == "normal" and level > 1 / _MAX_Z
    start = -1 / level if is_clipped else -_MAX_Z
    # Concentrate nodes near z = -1 / level, where log(1 + level * z) is singular.
    nodes = (_NODES + 1) / 2
    z = start + (_MAX_Z - start) * nodes**3
    widths = (_MAX_Z - start) * 3 * nodes**2 * _WEIGHTS / 2
    probabilities = widths * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)
    ratios = 1 + level * z if noise == "normal" else np.exp(level * z - level**2 / 2)
    if is_clipped:
        return np.append(ratios, 0), np.append(probabilities, ndtr(start))
    return ratios, probabilities
