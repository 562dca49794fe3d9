"""The models that compare_models tries: the default set, or the user's own."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline

from .._core._adapters import create_default_regressor, get_adapter
from .._core._estimators import (
    clone_estimator,
    get_final_estimator,
    get_final_step,
    iter_nested_params,
)
from .._core._log_scale import is_log_target_wrapper
from .._core._typing import Features, Regressor, Seed
from .._cross_validation._libraries import get_search_adapter
from .._tables import TableEncoder
from . import _ridge

Models: TypeAlias = Mapping[str, Regressor] | Sequence[Regressor]

CONSTANT_NAME, BLEND_NAME = "best constant", "blend"
_STOPPING_ROUNDS = 40
# Beyond this many rows, the default models trade a little accuracy for linear time.
_FULL_EFFORT_ROWS = 20_000


class ModelSpec(NamedTuple):
    model: BaseEstimator
    encoder: TableEncoder | None = None
    stopping_rounds: int | None = None
    note: str = ""


def create_default_models(
    X: Features, row_count: int, random_state: Seed
) -> dict[str, ModelSpec]:
    """Return models whose errors differ, so that their blend gains."""
    is_sparse = sparse.issparse(X)
    # Models that hold the same encoder share its fit on each fold.
    linear, tree = (
        None if is_sparse else TableEncoder(output).set_output(transform="default")
        for output in ("linear", "tree")
    )
    excess = max(1, row_count / _FULL_EFFORT_ROWS)

    def create_booster(encoder: TableEncoder | None, **params: float) -> ModelSpec:
        model = create_default_regressor().set_params(
            n_estimators=max(300, round(1200 / excess**0.4)),
            learning_rate=min(0.25, 0.07 * excess**0.4),
            subsample=0.8,
            random_state=random_state,
            **params,
        )
        return ModelSpec(model, encoder, _STOPPING_ROUNDS)

    def describe_sample(limit: int) -> str:
        return f"samples {limit:,} rows" if row_count > limit else ""

    forest = ExtraTreesRegressor(
        40, min_samples_leaf=4, max_features=0.8, random_state=random_state
    )
    if excess > 1:
        forest.set_params(bootstrap=True, max_samples=1 / excess)
    models = {
        "xgboost, shallow": create_booster(linear, max_depth=4, colsample_bylevel=0.5),
        "xgboost, deep": create_booster(
            tree,
            max_depth=8,
            colsample_bynode=0.5,
            max_bin=128,
            min_child_weight=5,
            reg_lambda=5,
        ),
        "extra trees": ModelSpec(forest, tree, note=describe_sample(_FULL_EFFORT_ROWS)),
    }
    if is_sparse:
        return {**models, "ridge": ModelSpec(Ridge())}
    for basis in ("splines", "kernel"):
        model = _ridge.ExpandedRidge(basis, random_state)
        models[f"ridge, {basis}"] = ModelSpec(
            model, linear, note=describe_sample(_ridge.MAX_ROWS)
        )
    return models


def prepare_user_models(models: Models) -> dict[str, ModelSpec]:
    if not isinstance(models, (Mapping, list, tuple)) or not models:
        raise ValueError(
            f"models must be a list or dict of regressors; got {models!r}."
        )
    specs: dict[str, ModelSpec] = {}
    pairs = (
        models.items() if isinstance(models, Mapping) else ((None, m) for m in models)
    )
    for key, model in pairs:
        for _, part in iter_nested_params(model):
            if is_log_target_wrapper(part):
                raise ValueError(
                    f"models holds a {type(part).__name__}, whose target would be "
                    "logged twice. Pass the model inside it: both targets are tried "
                    "for you."
                )
        if not hasattr(model, "fit"):
            raise TypeError(f"models must hold regressors; got {model!r}.")
        name = type(get_final_estimator(model)).__name__ if key is None else str(key)
        while name in (*specs, CONSTANT_NAME, BLEND_NAME):
            name += f" #{len(specs) + 1}"
        specs[name] = _take_over_early_stopping(clone_estimator(model))
    return specs


def _take_over_early_stopping(model: BaseEstimator) -> ModelSpec:
    """Replace a booster's own early stopping by that on each fold's held-out rows."""
    prefix, booster = get_final_step(model)
    adapter = get_search_adapter(booster)
    rounds = get_adapter(booster).get_early_stopping_rounds(booster, {})
    if not (rounds and adapter.get_path_strategy(booster)):
        return ModelSpec(model)
    booster = adapter.disable_early_stopping(booster)
    if isinstance(model, Pipeline):
        booster = model.set_params(**{prefix.removesuffix("__"): booster})
    return ModelSpec(booster, stopping_rounds=rounds)
