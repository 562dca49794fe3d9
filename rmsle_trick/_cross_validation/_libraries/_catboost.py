"""Shared fits and parameter names of CatBoost."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from ..._core._adapters._catboost import (
    STOPPING_PARAMS,
    build_prediction_pool,
    get_loss,
    get_prediction_type,
)
from ..._core._typing import Features, Params
from ._base import SearchAdapter
from ._path import PathInputs, PathStrategy

_DEFAULT_COUNT = 1000


class CatBoostPath(PathStrategy):
    """Needs an explicit learning rate: the default one depends on the tree count."""

    free_params = """learning_rate depth max_depth l2_leaf_reg reg_lambda subsample rsm
        random_strength colsample_bylevel min_data_in_leaf border_count grow_policy
        bootstrap_type random_seed random_state thread_count
        verbose silent logging_level allow_writing_files""".split()
    limited_params: ClassVar = {"loss_function": ("RMSE",)}

    def get_value(self, model: BaseEstimator) -> int:
        return model.get_params().get(self.param, _DEFAULT_COUNT)

    def rescales_trees(self, model: BaseEstimator) -> bool:
        # The last three imply a default model_shrink_rate.
        names = "model_shrink_rate langevin posterior_sampling monotone_constraints"
        return any(map(model.get_params().get, names.split()))

    def is_exact(
        self, model: BaseEstimator, values: Sequence[float], inputs: PathInputs
    ) -> bool:
        has_rate = model.get_params().get("learning_rate") is not None
        return has_rate and super().is_exact(model, values, inputs)

    def iter_truncated_fits(
        self, model: BaseEstimator, counts: Sequence[int], inputs: PathInputs
    ) -> Iterator[list[NDArray]]:
        if (
            inputs.stopping is None
            or inputs.log_y_test is None
            or get_loss(model) != "RMSE"
            or model.get_params().get("eval_metric", "RMSE") != "RMSE"
        ):
            return super().iter_truncated_fits(model, counts, inputs)
        # A callback could apply the rule exactly, but would double the training time.
        rounds, min_count = inputs.stopping.rounds, inputs.stopping.min_count
        params = {
            **inputs.params,
            "eval_set": (inputs.X_tests[0], inputs.log_y_test),
            "early_stopping_rounds": max(rounds, min_count // 5),
            "use_best_model": False,
        }
        fitted = self.fit_model(model, counts[-1], inputs._replace(params=params))
        if fitted.tree_count_ < min_count:
            fitted = self.fit_model(model, min_count, inputs)
        reached = [count for count in counts if count <= fitted.tree_count_]
        return self.iter_outputs(fitted, reached, inputs)

    def iter_truncated(
        self, model: BaseEstimator, counts: Sequence[int], X: Features, params: Params
    ) -> Iterator[NDArray]:
        pool, total = build_prediction_pool(model, X), np.zeros(())
        for start, stop in pairwise([0, *counts]):
            total = total + model.predict(
                pool, "RawFormulaVal", start, stop, thread_count=1
            )
            yield np.exp(total) if get_prediction_type(model) == "Exponent" else total


class CatBoostSearchAdapter(SearchAdapter):
    regressor_name, path_class = "catboost:CatBoostRegressor", CatBoostPath
    count_params = "iterations", "n_estimators", "num_boost_round", "num_trees"
    native_params, thread_params = (), ("thread_count",)
    stopping_params = STOPPING_PARAMS
