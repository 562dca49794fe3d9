"""Turn a feature with missing values or category codes into finite, scaled columns."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._core._typing import FloatArray
from ._base import compute_fences, find_inlier_range, is_recurring
from ._categories import MAX_CATEGORIES


class Standardizer:
    """Standardizes and imputes the mean; adds an indicator if fit saw a NaN.

    An outlier would set the scale, so it takes the nearest other value, and the log
    of the difference is a further column.
    """

    # Values outside `fences` are clipped to `inlier_range`.
    fences: tuple[float, float] | None = None
    inlier_range = (-np.inf, np.inf)

    def __init__(self, values: NDArray, weights: FloatArray, is_date: bool) -> None:
        is_missing = np.isnan(values)
        is_used = ~is_missing & (weights > 0)
        if not is_used.all():
            values, weights = values[is_used], weights[is_used]
        values = values.astype(np.float64, copy=False)
        self.mean, self.scale, self.suffixes = 0.0, 1.0, [""]
        if not len(values):
            return
        fences = compute_fences(values)
        has_outliers = values.min() < fences[0] or values.max() > fences[1]
        # A later 9999-12-31 is a placeholder too, whereas a large number may be real.
        if has_outliers or is_date:
            self.fences, self.inlier_range = fences, find_inlier_range(values, fences)
            values = values.clip(*self.inlier_range)
        shares = weights / weights.sum()
        self.mean = float(shares @ values)
        variance = shares @ (values - self.mean) ** 2
        self.scale = float(np.sqrt(variance)) if np.ptp(values) else 1.0
        self.suffixes += ["_missing"] if is_missing.any() else []
        self.suffixes += ["_outlier"] if has_outliers else []

    def write_columns(self, values: NDArray, output: FloatArray) -> None:
        is_missing = np.isnan(values)
        values = clipped = values.astype(np.float64, copy=False)
        if self.fences is not None:
            is_outlier = (values < self.fences[0]) | (values > self.fences[1])
            clipped = np.where(is_outlier, values.clip(*self.inlier_range), values)
        output[:, 0] = (clipped - self.mean) / self.scale
        if "_outlier" in self.suffixes:
            output[:, -1] = np.arcsinh((values - clipped) / self.scale)
        output[is_missing] = 0
        if "_missing" in self.suffixes:
            output[:, 1] = is_missing


class IndicatorEncoder:
    """One-hot encodes the codes that recur, and the most frequent of the others.

    A missing value is all zeros, and a negative code has the mean of each indicator.
    """

    means: Sequence[float] = ()

    def __init__(self, values: NDArray, categories: Sequence[object]) -> None:
        codes = values[~np.isnan(values)].astype(np.intp)
        counts = np.bincount(codes, minlength=len(categories))
        size = max(MAX_CATEGORIES + 1, is_recurring(counts, len(values)).sum())
        frequent = np.argsort(-counts, kind="stable")[:size]
        self.codes = sorted(frequent[counts[frequent] > 0].tolist())
        self.means = (counts[self.codes] / len(values)).tolist()
        self.suffixes = [f"_{categories[code]}" for code in self.codes]

    def write_columns(self, values: NDArray, output: FloatArray) -> None:
        np.equal(values, np.float32(self.codes)[:, None], out=output.T)
        if (is_unseen := values < 0).any():
            output[is_unseen] = self.means
