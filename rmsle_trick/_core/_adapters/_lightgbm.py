"""LightGBM."""

from collections.abc import Collection
from pathlib import Path
from typing import ClassVar

import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.validation import has_fit_parameter

from .._typing import Features, Params, Regressor
from .._validation._arrays import get_column_names
from ._base import ModelAdapter, Role, ValidationSet

STOPPING_PARAMS = """early_stopping_round early_stopping_rounds early_stopping
    n_iter_no_change""".split()


class LightGBMAdapter(ModelAdapter):
    package = "lightgbm"
    param_roles: ClassVar = {
        "eval_set": Role.VALIDATION_PAIRS,
        "eval_X": Role.VALIDATION_FEATURES,
        "eval_y": Role.VALIDATION_TARGETS,
        "eval_sample_weight": Role.VALIDATION_WEIGHT_LISTS,
        "init_model": Role.INITIAL_MODEL,
        "init_score": Role.OFFSET,
        "eval_init_score": Role.OFFSET,
    }
    predict_switches = """raw_score predict_raw_score is_predict_raw_score
        predict_rawscore pred_leaf leaf_index predict_leaf_index is_predict_leaf_index
        pred_contrib contrib predict_contrib is_predict_contrib start_iteration
        start_iteration_predict""".split()

    def format_validation_params(
        self, model: BaseEstimator, params: Params, validation: ValidationSet
    ) -> Params:
        X, y, weights, *_ = validation
        has_eval_X = has_fit_parameter(model, "eval_X")
        data = {"eval_X": X, "eval_y": y} if has_eval_X else {"eval_set": [(X, y)]}
        return {**data, "eval_sample_weight": None if weights is None else [weights]}

    def predict_initial_model(self, initial_model: Regressor, X: Features) -> ArrayLike:
        from lightgbm import Booster

        if isinstance(initial_model, (str, Path)):
            return Booster(model_file=initial_model).predict(X)
        return getattr(initial_model, "booster_", initial_model).predict(X)

    def get_early_stopping_rounds(
        self, model: BaseEstimator, params: Params
    ) -> int | None:
        callbacks = params.get("callbacks") or ()
        rounds = [getattr(callback, "stopping_rounds", 0) for callback in callbacks]
        rounds += [getattr(model, name, 0) for name in STOPPING_PARAMS]
        return next((int(count) for count in rounds if count and count > 0), None)

    def get_numeric_columns(self, model: BaseEstimator, X: Features) -> Collection[int]:
        """LightGBM aborts the process on a polars or Arrow column of labels."""
        names = None if isinstance(X, pd.DataFrame) else get_column_names(X)
        return range(len(names or ()))
