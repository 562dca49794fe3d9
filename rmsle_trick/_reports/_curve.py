"""rmsle_mape_curve."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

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
        return _text.format_curve(self)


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
    if not isinstance(noise, str) or noise not in _NOISES:
        raise ValueError(f'noise must be "normal" or "lognormal"; got {noise!r}.')
    model = _NOISES[noise]
    sizes = np.arange(100) * model.step if levels is None else _check_levels(levels)
    targets, shares = _group_targets(y)
    squared = [
        shares @ _compute_log_errors(targets, ratios) ** 2 @ probabilities
        for ratios, probabilities in map(model.ratios, sizes)
    ]
    arrays = sizes, np.sqrt(squared), model.relative_error(sizes)
    for array in arrays:
        array.flags.writeable = False
    return ErrorCurve(*arrays, "mape" if targets[0] else "wape", noise)


def _check_levels(levels: ArrayLike) -> FloatArray:
    sizes = np.array(levels, np.float64)
    in_range = (
        sizes.ndim == 1 and sizes.size and sizes[0] >= 0 and sizes[-1] <= _MAX_LEVEL
    )
    if not (in_range and (np.diff(sizes) > 0).all()):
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


_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(128)
_NODES, _WEIGHTS = (_NODES + 1) / 2, _WEIGHTS / 2


def _compute_normal_density(z: FloatArray) -> FloatArray:
    return np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi)


def _compute_normal_ratios(level: float) -> tuple[FloatArray, FloatArray]:
    """Return values of prediction / target, and the probability of each."""
    start = -1 / max(level, 1 / _MAX_Z)
    # Concentrate nodes near z = -1 / level, where log(1 + level * z) is singular.
    z = start + (_MAX_Z - start) * _NODES**3
    probabilities = (
        _compute_normal_density(z) * (_MAX_Z - start) * 3 * _NODES**2 * _WEIGHTS
    )
    clipped = 0.0 if level > 1 / _MAX_Z else 1.0
    return np.append(1 + level * z, clipped), np.append(probabilities, ndtr(start))


def _compute_lognormal_ratios(level: float) -> tuple[FloatArray, FloatArray]:
    z = _MAX_Z * (2 * _NODES - 1)
    return np.exp(level * z - level**2 / 2), _compute_normal_density(
        z
    ) * 2 * _MAX_Z * _WEIGHTS


class _NoiseModel(NamedTuple):
    ratios: Callable[[float], tuple[FloatArray, FloatArray]]
    # The mean of |ratio - 1|, which is both MAPE and WAPE whatever the targets.
    relative_error: Callable[[FloatArray], FloatArray]
    step: float


_NOISES = {
    "normal": _NoiseModel(
        _compute_normal_ratios, lambda d: d * np.sqrt(2 / np.pi), 0.01
    ),
    "lognormal": _NoiseModel(
        _compute_lognormal_ratios, lambda d: 2 * erf(d / np.sqrt(8)), 0.02
    ),
}
