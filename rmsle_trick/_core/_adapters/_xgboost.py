"""XGBoost."""

import os
from collections.abc import Collection
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from .._typing import Features, Params, Regressor
from ._base import ModelAdapter, Role, ValidationSet


class XGBoostAdapter(ModelAdapter):
    package = "xgboost"
    param_roles: ClassVar = {
        "eval_set": Role.VALIDATION_PAIRS,
        "sample_weight_eval_set": Role.VALIDATION_WEIGHT_LISTS,
        "base_score": Role.INITIAL_VALUE,
        "xgb_model": Role.INITIAL_MODEL,
        "base_margin": Role.MARGIN,
        "base_margin_eval_set": Role.VALIDATION_MARGINS,
    }
    predict_switches = "output_margin", "pred_contribs", "pred_interactions"
    reads_sparse_zero_as_missing = True

    def format_validation_params(
        self, model: BaseEstimator, params: Params, validation: ValidationSet
    ) -> Params:
        X, y, weights, margin, is_held_out = validation
        return {
            "eval_set": [(X, y)],
            "sample_weight_eval_set": None if weights is None else [weights],
            "base_margin_eval_set": None if margin is None else [margin],
            "verbose": params.get("verbose", False if is_held_out else None),
        }

    def check_weight_scale(self, model: BaseEstimator, weights: ArrayLike) -> None:
        """With squared error, a split needs `min_child_weight` of weight per side."""
        is_plain = model.objective == "reg:squarederror" and model.booster != "gblinear"
        if not is_plain or self.accepts_dask(model):
            return
        # A value above the default of 1 is the user's own limit on splits.
        leaf_weight = 1 if model.min_child_weight is None else model.min_child_weight
        total = np.asarray(weights, float).sum()
        if total < 2 * min(leaf_weight, 1) <= np.count_nonzero(weights):
            raise ValueError(
                f"sample_weight sums to {total:.3g}, so with min_child_weight="
                f"{leaf_weight} XGBoost cannot split, and would predict a constant. "
                "Divide the weights by their mean."
            )

    def changes_output(self, model: BaseEstimator, name: str, value: ArrayLike) -> bool:
        is_partial = name == "iteration_range" and bool(np.asarray(value)[0])
        return is_partial or super().changes_output(model, name, value)

    def predict_initial_model(self, initial_model: Regressor, X: Features) -> ArrayLike:
        import xgboost

        model: object = initial_model
        if isinstance(model, (str, os.PathLike, bytearray)):
            model = xgboost.Booster(model_file=model)
        if isinstance(model, xgboost.Booster):
            return model.predict(xgboost.DMatrix(X, enable_categorical=True))
        return initial_model.predict(X)

    def predicts_quantiles(self, model: BaseEstimator) -> bool:
        return hasattr(model, "get_params") and bool(
            {"quantile_alpha", "expectile_alpha"} & model.get_params().keys()
        )

    def get_early_stopping_rounds(
        self, model: BaseEstimator, params: Params
    ) -> int | None:
        from xgboost.callback import EarlyStopping

        callbacks = (c for c in model.callbacks or () if isinstance(c, EarlyStopping))
        return next((c.rounds for c in callbacks), model.early_stopping_rounds) or None

    def takes_encoded_table(self, model: BaseEstimator) -> bool:
        is_default = model.booster != "gblinear" and model.feature_types is None
        return is_default and not self.accepts_dask(model)

    def enable_categories(self, model: BaseEstimator) -> bool:
        model.enable_categorical = model.tree_method != "exact"
        return model.enable_categorical

    def get_numeric_columns(self, model: BaseEstimator, X: Features) -> Collection[int]:
        """After a fit on numbers, XGBoost reads a category's code as its value."""
        if not (model.__sklearn_is_fitted__() and hasattr(X, "columns")):
            return set()
        types = model.get_booster().feature_types or ["float"] * model.n_features_in_
        return {index for index, kind in enumerate(types) if kind != "c"}


def create_default_regressor() -> BaseEstimator:
    from xgboost import XGBRegressor

    return XGBRegressor(enable_categorical=True)
