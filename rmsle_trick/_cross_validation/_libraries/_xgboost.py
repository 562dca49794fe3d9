"""Shared fits and parameter names of XGBoost."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from ..._core._estimators import omit_none
from ..._core._typing import Features, Params
from ..._core._validation._arrays import get_column_names
from ..._core._validation._names import check_column_names
from ._base import SearchAdapter
from ._path import PathInputs, PathStrategy

if TYPE_CHECKING:
    from xgboost import DMatrix


_ALIASES = (
    ("learning_rate", "eta"),
    ("gamma", "min_split_loss"),
    ("reg_alpha", "alpha"),
    ("reg_lambda", "lambda"),
    ("random_state", "seed"),
)


class XGBoostPath(PathStrategy):
    """Boosts on a cached binned matrix, without the estimator's per-round callbacks."""

    is_incremental = True
    free_params = """learning_rate max_depth max_leaves max_bin grow_policy gamma
        min_child_weight max_delta_step reg_alpha reg_lambda subsample colsample_bytree
        colsample_bylevel colsample_bynode num_parallel_tree base_score missing
        enable_categorical max_cat_to_onehot max_cat_threshold monotone_constraints
        interaction_constraints importance_type random_state n_jobs verbosity
        early_stopping_rounds""".split()
    limited_params: ClassVar = {
        "objective": """reg:squarederror reg:absoluteerror reg:pseudohubererror
            reg:tweedie count:poisson""".split(),
        "booster": ("gbtree",),
        "tree_method": ("hist", "auto"),
        "device": ("cpu",),
        "eval_metric": ("rmse", "mae"),
    }
    fit_params = "sample_weight", "eval_set", "sample_weight_eval_set", "verbose"

    def is_exact(
        self, model: BaseEstimator, values: Sequence[float], inputs: PathInputs
    ) -> bool:
        can_fit = "eval_set" in inputs.params or not model.early_stopping_rounds
        return can_fit and super().is_exact(model, values, inputs)

    def rescales_trees(self, model: BaseEstimator) -> bool:
        params = model.get_params()
        return bool(params.get("rate_drop") or params.get("one_drop"))

    def get_value(self, model: BaseEstimator) -> int:
        return model.get_num_boosting_rounds()

    def iter_predictions(
        self, model: BaseEstimator, values: Sequence[int], inputs: PathInputs
    ) -> Iterator[list[NDArray]]:
        if "eval_set" in inputs.params:
            return self.iter_truncated_fits(model, values, inputs)
        return _iter_boosting(model, values, inputs)

    def iter_truncated(
        self, model: BaseEstimator, counts: Sequence[int], X: Features, params: Params
    ) -> Iterator[NDArray]:
        if model.booster == "gblinear":
            raise ValueError('booster="gblinear" has no predictions for fewer rounds.')
        for count in counts:
            if model.early_stopping_rounds:
                # A shorter fit would predict with the best of its own rounds.
                metrics = list(model.evals_result().values())[-1]
                count = int(np.argmin(list(metrics.values())[-1][:count])) + 1
            yield model.predict(X, iteration_range=(0, count), **params)


def _iter_boosting(
    model: BaseEstimator, counts: Sequence[int], inputs: PathInputs
) -> Iterator[list[NDArray]]:
    import xgboost

    # A booster would otherwise set its verbosity for the whole process.
    verbosity = omit_none({"verbosity": model.verbosity})
    for start, stop in pairwise([0, *counts]):
        with xgboost.config_context(**verbosity) if verbosity else nullcontext():
            if not start:
                train, *tests = _get_matrices(model, inputs)
                booster = xgboost.Booster(model.get_xgb_params(), [train, *tests])
            for index in range(start, stop):
                booster.update(train, index)
            # XGBoost caches its predictions, so each call adds only the new trees.
            outputs = [booster.predict(X, validate_features=False) for X in tests]
        yield outputs


def _get_matrices(model: BaseEstimator, inputs: PathInputs) -> "list[DMatrix]":
    """Return the training matrix and the test matrices."""
    import xgboost

    options = {
        "missing": model.missing,
        "enable_categorical": model.enable_categorical,
        "nthread": model.n_jobs,
    }
    key = repr((options, model.max_bin))
    if key not in inputs.cache:
        inputs.cache.clear()
        weights = inputs.params.get("sample_weight")
        train = xgboost.QuantileDMatrix(
            inputs.X, inputs.y, weight=weights, max_bin=model.max_bin, **options
        )
        tests = [xgboost.DMatrix(X, **options) for X in inputs.X_tests]
        for X, test in zip(inputs.X_tests, tests, strict=True):
            check_column_names(X, get_column_names(inputs.X))
            if test.num_col() != train.num_col():
                raise ValueError("The test rows have another number of columns.")
        inputs.cache[key] = [train, *tests]
    return inputs.cache[key]


class XGBoostSearchAdapter(SearchAdapter):
    regressor_name, path_class = "xgboost:XGBRegressor", XGBoostPath
    native_params = """nthread updater refresh_leaf top_k feature_selector sample_type
        normalize_type rate_drop one_drop skip_drop huber_slope quantile_alpha
        expectile_alpha tweedie_variance_power max_cached_hist_node seed_per_iteration
        boost_from_average""".split()
    # XGBoost does not define which of two aliases it uses, so either may override.
    aliases = *_ALIASES, *(pair[::-1] for pair in _ALIASES)
    thread_params = "nthread", "n_jobs"
    input_params = """booster tree_method feature_types enable_categorical callbacks
        early_stopping_rounds objective missing feature_weights monotone_constraints
        interaction_constraints""".split()

    def disable_early_stopping(self, model: BaseEstimator) -> BaseEstimator:
        from xgboost.callback import EarlyStopping

        callbacks = [
            c for c in model.callbacks or () if not isinstance(c, EarlyStopping)
        ]
        return clone(model).set_params(
            early_stopping_rounds=None, callbacks=callbacks or None
        )
