"""The exact contributions that XGBoost, LightGBM and CatBoost compute themselves."""

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from .._core._adapters import get_adapter
from .._core._adapters._catboost import build_prediction_pool
from .._core._typing import Features, FloatArray


def has_tree_contributions(model: BaseEstimator) -> bool:
    if not get_adapter(model).is_booster:
        return False
    params = model.get_params()
    return not (params.get("booster") == "gblinear" or params.get("linear_tree"))


def compute_tree_contributions(model: BaseEstimator, X: Features) -> FloatArray:
    """Return shape (n_rows, n_features + 1). The last column is the baseline."""
    package = get_adapter(model).package
    if package == "lightgbm":
        values = model.predict(X, pred_contrib=True)
    elif package == "catboost":
        pool = build_prediction_pool(model, X)
        values = model.get_feature_importance(pool, "ShapValues")
    else:
        from xgboost import DMatrix

        matrix = DMatrix(X, missing=model.missing, enable_categorical=True)
        rounds = 0, getattr(model, "best_iteration", -1) + 1  # (0, 0) means all.
        values = model.get_booster().predict(
            matrix, pred_contribs=True, iteration_range=rounds, validate_features=False
        )
    return np.asarray(values.toarray() if sparse.issparse(values) else values, float)
