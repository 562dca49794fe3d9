"""Fit blend weights to held-out predictions, and score them on other folds."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from .._core._typing import BoolArray, FloatArray, IndexArray

# A member below this weight costs more to fit and predict than it gains.
_MIN_WEIGHT = 0.02


class FoldPredictions(NamedTuple):
    rows: IndexArray
    # log1p of the predictions, of shape (n_models, n_rows) or (..., n_outputs).
    logs: FloatArray

    def select_rows(self, mask: BoolArray) -> "FoldPredictions":
        return FoldPredictions(self.rows[mask], self.logs[:, mask])

    def blend_predictions(self, weights: FloatArray) -> FloatArray:
        return np.expm1(np.tensordot(weights, self.logs, 1))


def fit_blend_weights(
    folds: Sequence[FoldPredictions],
    log_y: FloatArray,
    sample_weight: FloatArray | None,
) -> FloatArray:
    """Return the weights of 0 or more, summing to 1, with the least squared error."""
    model_count = len(folds[0].logs)
    gram = np.zeros((model_count, model_count))
    for rows, logs in folds:
        errors = (logs - log_y[rows]).reshape(model_count, len(rows), log_y[0].size)
        if sample_weight is not None:
            errors = errors * np.sqrt(sample_weight[rows])[:, None]
        gram += np.tensordot(errors, errors, ((1, 2), (1, 2)))
    eigenvalues, eigenvectors = np.linalg.eigh(gram / (gram.diagonal().min() or 1))
    root = np.sqrt(eigenvalues.clip(0))[:, None] * eigenvectors.T
    # The error is homogeneous in the weights, so a soft constraint on their sum finds
    # the right direction, which is then scaled.
    target = np.append(np.zeros(model_count), 1)
    weights = nnls(
        np.vstack([root, np.ones(model_count)]), target, maxiter=100 * model_count
    )[0]
    weights[weights < _MIN_WEIGHT * weights.max()] = 0
    return weights / weights.sum()


def cross_predict_blend(
    folds: Sequence[FoldPredictions],
    log_y: FloatArray,
    sample_weight: FloatArray | None,
) -> list[FloatArray] | None:
    """Blend each fold with weights that saw none of its rows, if there are others."""
    predictions = []
    for fold in folds:
        others = [other.select_rows(~np.isin(other.rows, fold.rows)) for other in folds]
        if not any(len(other.rows) for other in others):
            return None
        predictions.append(
            fold.blend_predictions(fit_blend_weights(others, log_y, sample_weight))
        )
    return predictions
