"""Shared fits and parameter names of LightGBM."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar, cast

import joblib
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator

from ..._core._adapters._lightgbm import STOPPING_PARAMS
from ..._core._estimators import omit_none
from ..._core._typing import Features, Params
from ._base import SearchAdapter
from ._path import PathInputs, PathStrategy

if TYPE_CHECKING:
    from lightgbm import Dataset


# The allowed parameters that affect binning, or which features are filtered out.
_DATASET_PARAMS = """max_bin subsample_for_bin min_child_samples min_data_in_leaf
    random_state""".split()


class LightGBMPath(PathStrategy):
    is_incremental = True
    free_params = """learning_rate max_depth num_leaves max_bin min_split_gain
        min_child_weight min_child_samples min_data_in_leaf reg_alpha reg_lambda
        subsample subsample_freq subsample_for_bin colsample_bytree bagging_fraction
        bagging_freq feature_fraction importance_type random_state n_jobs verbose
        verbosity deterministic force_row_wise""".split()
    limited_params: ClassVar = {
        "objective": ("regression", "regression_l1", "huber", "poisson", "tweedie"),
        "boosting_type": ("gbdt",),
    }

    def rescales_trees(self, model: BaseEstimator) -> bool:
        names = "boosting", "boost", "boosting_type"
        return "dart" in map(model.get_params().get, names)

    def is_exact(
        self, model: BaseEstimator, values: Sequence[float], inputs: PathInputs
    ) -> bool:
        # The estimator converts other containers by its own rules.
        X, y = inputs.X, inputs.y
        is_native = isinstance(X, np.ndarray) and X.dtype.kind in "fiub"
        is_native = is_native or isinstance(X, pd.DataFrame) or sparse.issparse(X)
        return is_native and y.ndim == 1 and super().is_exact(model, values, inputs)

    def iter_predictions(
        self, model: BaseEstimator, values: Sequence[int], inputs: PathInputs
    ) -> Iterator[list[NDArray]]:
        """Count rounds, not trees: a round that finds no split adds no tree."""
        import lightgbm

        params = _get_native_params(model)
        train, *tests = _get_datasets(params, inputs)
        booster = lightgbm.Booster(params, train)
        for index, test in enumerate(tests):
            booster.add_valid(test, str(index))
        outputs: list[NDArray] = []

        # A metric is the public way to read the predictions that LightGBM updates.
        def record(predictions: NDArray, dataset: "Dataset") -> tuple[str, float, bool]:
            outputs.append(predictions.copy())
            return "", 0.0, False

        for start, stop in pairwise([0, *values]):
            for _ in range(start, stop):
                booster.update()
            booster.eval_valid(record)
            yield outputs[:]
            outputs.clear()

    def iter_truncated(
        self, model: BaseEstimator, counts: Sequence[int], X: Features, params: Params
    ) -> Iterator[NDArray]:
        return (model.predict(X, num_iteration=count, **params) for count in counts)


def _get_native_params(model: BaseEstimator) -> Params:
    params = omit_none(model.get_params())
    del params["n_estimators"], params["importance_type"]
    thread_count = params.pop("n_jobs", None)
    if thread_count is None:
        thread_count = joblib.cpu_count(only_physical_cores=True)
    elif thread_count < 0:
        thread_count = max(1, joblib.cpu_count() + 1 + thread_count)
    params.setdefault("objective", "regression")
    return {**params, "num_threads": thread_count, "metric": "None"}


def _get_datasets(params: Params, inputs: PathInputs) -> "list[Dataset]":
    """Return the binned training set and the test sets."""
    from lightgbm import Dataset

    key = repr([params.get(name) for name in _DATASET_PARAMS])
    if key not in inputs.cache:
        inputs.cache.clear()
        weights = inputs.params.get("sample_weight")
        train = Dataset(inputs.X, inputs.y, weight=weights, params=params)
        tests = [
            train.create_valid(cast(NDArray, X), params=params) for X in inputs.X_tests
        ]
        inputs.cache[key] = [dataset.construct() for dataset in (train, *tests)]
    return inputs.cache[key]


class LightGBMSearchAdapter(SearchAdapter):
    regressor_name, path_class = "lightgbm:LGBMRegressor", LightGBMPath
    native_params = """num_threads verbose verbosity metric data_sample_strategy
        bagging_seed feature_fraction_seed extra_trees linear_tree linear_lambda
        drop_rate max_drop skip_drop uniform_drop xgboost_dart_mode top_rate other_rate
        min_data_per_group max_cat_threshold cat_l2 cat_smooth max_cat_to_onehot
        monotone_constraints monotone_penalty monotone_constraints_method
        interaction_constraints path_smooth min_data_in_bin use_missing zero_as_missing
        boost_from_average reg_sqrt alpha fair_c poisson_max_delta_step deterministic
        tweedie_variance_power force_row_wise force_col_wise
        use_quantized_grad""".split()
    aliases: ClassVar = [
        group.split()
        for group in """num_iterations n_iter nrounds max_iter num_tree num_round
            num_trees num_rounds num_iteration num_boost_round n_estimators,
        learning_rate eta shrinkage_rate,
        num_leaves max_leaf num_leaf max_leaves max_leaf_nodes,
        boosting boost boosting_type,
        seed random_seed random_state,
        min_data_in_leaf min_data min_samples_leaf min_child_samples min_data_per_leaf,
        min_sum_hessian_in_leaf min_hessian min_sum_hessian min_child_weight
            min_sum_hessian_per_leaf,
        min_gain_to_split min_split_gain,
        bagging_fraction bagging sub_row subsample,
        bagging_freq subsample_freq,
        feature_fraction sub_feature colsample_bytree,
        feature_fraction_bynode colsample_bynode sub_feature_bynode,
        lambda_l1 reg_alpha l1_regularization,
        lambda_l2 lambda reg_lambda l2_regularization,
        bin_construct_sample_cnt subsample_for_bin,
        max_bin max_bins,
        max_delta_step max_leaf_output max_tree_output,
        early_stopping_round early_stopping n_iter_no_change
            early_stopping_rounds""".split(",")
    ]
    count_params = aliases[0]
    thread_params = "num_threads", "num_thread", "nthread", "nthreads", "n_jobs"
    stopping_params = STOPPING_PARAMS
