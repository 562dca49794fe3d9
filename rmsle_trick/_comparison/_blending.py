"""Fit blend weights to held-out predictions, and score them on other rows."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .._core._typing import BoolArray, FloatArray, IndexArray

# A member below this share of the largest weight costs more time than it gains.
_MIN_WEIGHT = 0.02


class HeldOutPredictions(NamedTuple):
    """Several models' predictions for the same folds, concatenated."""

    rows: IndexArray
    fold_indices: IndexArray
    # log1p of the predictions, and their weighted errors, of shape (n_models, n_rows)
    # or (n_models, n_rows, n_outputs).
    logs: FloatArray
    errors: FloatArray

    def fit_weights(self, mask: BoolArray | slice = slice(None)) -> FloatArray:
        """Return the weights of 0 or more, summing to 1, of the least squared error."""
        errors = self.errors[:, mask].reshape(len(self.errors), -1)
        errors = errors / (np.linalg.norm(errors, axis=1).min() or 1)
        # The error is homogeneous in the weights, so a soft constraint on their sum
        # finds the right direction, which is then scaled.
        matrix = np.vstack([np.linalg.qr(errors.T, "r"), np.ones(len(errors))])
        weights, _ = nnls(matrix, np.eye(len(matrix))[-1], maxiter=100 * len(errors))
        weights[weights < _MIN_WEIGHT * weights.max()] = 0
        return weights / weights.sum()

    def cross_predict(self) -> FloatArray | None:
        """Blend each fold, or each half of a single one, with weights from the rest."""
        parts = self.fold_indices
        if not parts.any():
            parts = 2 * np.arange(len(parts)) // len(parts)
        blended = np.empty_like(self.logs[0])
        for part in np.unique(parts):
            is_other = ~np.isin(self.rows, self.rows[parts == part])
            if not is_other.any():
                return None
            weights = self.fit_weights(is_other)
            blended[parts == part] = np.tensordot(weights, self.logs, 1)[parts == part]
        return blended
