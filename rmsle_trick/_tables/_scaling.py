"""Turn a feature with missing values or category codes into finite, scaled columns."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .._core._typing import FloatArray

MAX_CATEGORIES = 50


class Standardizer:
    """Standardizes and imputes the mean; adds an indicator if fit saw a NaN."""

    def __init__(self, values: NDArray, weights: FloatArray) -> None:
        is_missing = np.isnan(values)
        is_used = ~is_missing & (weights > 0)
        values, weights = values[is_used].astype(np.float64), weights[is_used]
        self.mean, self.scale = 0.0, 1.0
        if len(values):
            self.mean = float(np.average(values, weights=weights))
            variance = np.average((values - self.mean) ** 2, weights=weights)
            self.scale = float(np.sqrt(variance)) if np.ptp(values) else 1.0
        self.suffixes = ["", "_missing"] if is_missing.any() and len(values) else [""]

    def write_columns(self, values: NDArray, output: FloatArray) -> None:
        is_missing = np.isnan(values)
        standardized = (values.astype(np.float64) - self.mean) / self.scale
        output[:, 0] = np.where(is_missing, 0, standardized)
        if len(self.suffixes) > 1:
            output[:, 1] = is_missing


class IndicatorEncoder:
    """One-hot encodes the most frequent codes. Other rows are all zeros."""

    def __init__(self, values: NDArray, categories: Sequence[object]) -> None:
        codes = values[~np.isnan(values)].astype(np.intp)
        counts = np.bincount(codes, minlength=len(categories))
        frequent = np.argsort(-counts, kind="stable")[:MAX_CATEGORIES]
        self.codes = sorted(frequent[counts[frequent] > 0].tolist())
        self.suffixes = [f"_{categories[code]}" for code in self.codes]

    def write_columns(self, values: NDArray, output: FloatArray) -> None:
        np.equal(values, np.float32(self.codes)[:, None], out=output.T)
