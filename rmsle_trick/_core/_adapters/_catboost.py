"""CatBoost."""

import os
from typing import ClassVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._estimators import omit_none
from .._typing import Features, Params, Regressor
from ._base import ModelAdapter, Role, ValidationSet

_COLUMN_PARAMS = "cat_features", "text_features", "embedding_features"
STOPPING_PARAMS = "early_stopping_rounds od_wait od_type od_pval use_best_model".split()
_DEFAULT_STOPPING_ROUNDS = 20


class CatBoostAdapter(ModelAdapter):
    package = "catboost"
    param_roles: ClassVar = {
        "eval_set": Role.VALIDATION_PAIRS,
        "init_model": Role.INITIAL_MODEL,
        "baseline": Role.OFFSET,
    }
    predict_switches = ("ntree_start",)

    def format_validation_params(
        self, model: BaseEstimator, params: Params, validation: ValidationSet
    ) -> Params:
        from catboost import Pool

        X, y, weights, *_ = validation
        if weights is None:
            return {"eval_set": (X, y)}
        columns = _get_column_params({**model.get_params(), **params})
        return {"eval_set": Pool(X, y, weight=weights, **columns)}

    def changes_output(self, model: BaseEstimator, name: str, value: ArrayLike) -> bool:
        if name == "prediction_type":
            return value != get_prediction_type(model)
        return super().changes_output(model, name, value)

    def get_staged_params(self, model: BaseEstimator) -> Params:
        return {"prediction_type": get_prediction_type(model)}

    def predict_initial_model(self, initial_model: Regressor, X: Features) -> ArrayLike:
        from catboost import CatBoostRegressor

        if isinstance(initial_model, (str, os.PathLike)):
            initial_model = CatBoostRegressor().load_model(initial_model)
        return initial_model.predict(X)

    def predicts_quantiles(self, model: BaseEstimator) -> bool:
        return get_loss(model).startswith("MultiQuantile")

    def get_early_stopping_rounds(
        self, model: BaseEstimator, params: Params
    ) -> int | None:
        params = {**model.get_params(), **params}
        if not any(params.get(name) for name in STOPPING_PARAMS):
            return None
        rounds = params.get("early_stopping_rounds") or params.get("od_wait")
        return rounds or _DEFAULT_STOPPING_ROUNDS


def _get_column_params(params: Params) -> Params:
    return {k: list(v) for k, v in omit_none(params).items() if k in _COLUMN_PARAMS}


def get_prediction_type(model: BaseEstimator) -> str:
    """Return the type that is on the scale of the training target."""
    has_log_link = get_loss(model).startswith(("Poisson", "Tweedie"))
    return "Exponent" if has_log_link else "RawFormulaVal"


def get_loss(model: BaseEstimator) -> str:
    params = model.get_params()
    return str(params.get("objective") or params.get("loss_function"))


def build_prediction_pool(model: BaseEstimator, X: Features) -> object:
    from catboost import Pool

    categories = {"cat_features": model.get_cat_feature_indices()}
    return Pool(X, **_get_column_params(model.get_params()) | categories)
