"""Shared fits of scikit-learn's boosters, forests and Ridge."""

from collections.abc import Iterator, Sequence
from copy import copy
from itertools import islice, pairwise
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.linalg import cho_factor, cho_solve
from sklearn.base import BaseEstimator
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.utils.validation import check_array, validate_data

from ..._core._typing import Features, FloatArray, Params
from ._base import SearchAdapter
from ._path import PathInputs, PathStrategy

# With fewer alphas, the Gram matrix and the one checking fit save nothing.
_MIN_RIDGE_VALUES = 3
# Of the scaled normal equations. It keeps rounding errors far below 1e-6.
_MIN_EIGENVALUE = 1e-8


class StagedPath(PathStrategy):
    fit_params = "sample_weight", "X_val", "y_val", "sample_weight_val"
    limited_params: ClassVar = {"warm_start": (False,)}

    def iter_truncated(
        self, model: BaseEstimator, counts: Sequence[int], X: Features, params: Params
    ) -> Iterator[NDArray]:
        stages = model.staged_predict(X, **params)
        prediction = np.empty(0)
        for start, stop in pairwise([0, *counts]):
            # If the model's own rule stopped it, a longer fit stops at the same stage.
            for prediction in islice(stages, stop - start):  # noqa: B007
                pass
            yield prediction


class GradientBoostingPath(StagedPath):
    free_params = """learning_rate loss alpha criterion max_depth max_leaf_nodes
        max_features subsample min_samples_split min_samples_leaf ccp_alpha
        min_weight_fraction_leaf min_impurity_decrease validation_fraction
        n_iter_no_change tol random_state verbose""".split()


class HistGradientBoostingPath(StagedPath):
    free_params = """learning_rate loss quantile max_depth max_leaf_nodes max_bins
        max_features min_samples_leaf l2_regularization categorical_features
        monotonic_cst interaction_cst early_stopping scoring validation_fraction
        n_iter_no_change tol random_state verbose""".split()


class ForestPath(PathStrategy):
    """A forest draws its trees' seeds in order, so its first trees are a forest."""

    is_boosted = False
    free_params = """criterion max_depth min_samples_split min_samples_leaf
        min_weight_fraction_leaf max_features max_leaf_nodes min_impurity_decrease
        bootstrap max_samples ccp_alpha monotonic_cst n_jobs random_state
        verbose""".split()
    limited_params: ClassVar = {"oob_score": (False,), "warm_start": (False,)}

    def iter_truncated(
        self, model: BaseEstimator, counts: Sequence[int], X: Features, params: Params
    ) -> Iterator[NDArray]:
        part, total = copy(model), np.zeros(())
        for start, stop in pairwise([0, *counts]):
            part.estimators_ = model.estimators_[start:stop]
            total = total + (stop - start) * part.predict(X)
            yield total / stop


class RidgePath(PathStrategy):
    """Solves the normal equations for each alpha, from one Gram matrix."""

    is_boosted = False
    free_params = "fit_intercept", "max_iter", "tol", "random_state"
    limited_params: ClassVar = {
        "solver": ("auto", "cholesky"),
        "copy_X": (True,),
        "positive": (False,),
    }

    def get_cost(self, value: float) -> float:
        return 1

    def is_valid_value(self, value: object) -> bool:
        return isinstance(value, Real) and 0 <= float(value) < np.inf

    def predict_exactly(
        self, model: BaseEstimator, values: Sequence[int], inputs: PathInputs
    ) -> dict[float, list[NDArray]]:
        is_shared = len(values) >= _MIN_RIDGE_VALUES and not sparse.issparse(inputs.X)
        if not (is_shared and self.is_exact(model, values, inputs)):
            return {}
        X, y = check_array(inputs.X, dtype=[np.float64, np.float32]), inputs.y
        if X.dtype != np.float64 or X.shape[0] < X.shape[1]:
            return {}
        weights = np.broadcast_to(inputs.params.get("sample_weight", 1.0), len(X))
        X_mean = np.average(X, 0, weights) * model.fit_intercept
        y_mean = np.average(y, 0, weights) * model.fit_intercept
        centered = X - X_mean
        weighted = centered.T * weights
        gram, moments = weighted @ centered, weighted @ (y - y_mean)
        identity = np.eye(len(gram))
        if not _is_well_conditioned(gram + min(values) * identity):
            return {}
        # One ordinary fit checks the parameters, and its column names the test tables.
        fitted = self.fit_model(model, max(values), inputs)
        tests = [validate_data(fitted, T, reset=False) - X_mean for T in inputs.X_tests]
        outputs: dict[float, list[NDArray]] = {}
        for alpha in values:
            coefficients = cho_solve(cho_factor(gram + alpha * identity), moments)
            outputs[alpha] = [test @ coefficients + y_mean for test in tests]
        return outputs


def _is_well_conditioned(matrix: FloatArray) -> bool:
    scales = np.sqrt(matrix.diagonal())
    if not scales.all():
        return False
    return np.linalg.eigvalsh(matrix / np.outer(scales, scales))[0] > _MIN_EIGENVALUE


STRATEGIES = {
    GradientBoostingRegressor: GradientBoostingPath(),
    HistGradientBoostingRegressor: HistGradientBoostingPath("max_iter"),
    RandomForestRegressor: ForestPath(),
    ExtraTreesRegressor: ForestPath(),
    Ridge: RidgePath("alpha"),
}


class SklearnSearchAdapter(SearchAdapter):
    def get_path_strategy(
        self, model: BaseEstimator, params: Params | None = None
    ) -> PathStrategy | None:
        return STRATEGIES.get(type(model))

    def set_thread_count(self, model: BaseEstimator, thread_count: int) -> None:
        if (getattr(model, "n_jobs", None) or 0) < 0:  # None means one thread.
            model.n_jobs = thread_count
