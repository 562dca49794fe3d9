"""List a search's candidates, and refuse the parameters that would have no effect."""

from collections.abc import Hashable, Mapping, Sequence
from difflib import get_close_matches
from typing import TypeAlias

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid, ParameterSampler

from .._core._adapters import get_adapter
from .._core._estimators import get_final_estimator, iter_nested_params
from .._core._log_scale import check_log_model
from .._core._regressor import LogTargetRegressor, get_regressor
from .._core._routing import resolve_param_names
from .._core._typing import FloatArray, Params, Seed
from .._core._validation_features import find_validation_features
from .._cross_validation._early_stopping import EarlyStopping, plan_early_stopping
from .._cross_validation._libraries import get_search_adapter
from .._cross_validation._params import (
    clone_with_params,
    is_replacement,
    make_params_key,
    replace_steps,
)
from .._cross_validation._stages import find_final_model, make_path_key

# Maps each name to a list of values or to a distribution.
Grid: TypeAlias = Mapping[str, object] | Sequence[Mapping[str, object]]


def list_candidates(grid: Grid, n_iter: int | None, random_state: Seed) -> list[Params]:
    if n_iter is None:
        for name, value in iter_nested_params(grid):
            if hasattr(value, "rvs"):
                raise TypeError(f"{name} is a distribution: set n_iter to sample it.")
        candidates = list(ParameterGrid(grid))
    else:
        candidates = list(ParameterSampler(grid, n_iter, random_state=random_state))
    if not candidates:
        raise ValueError(f"There are no candidates in param_grid={grid!r}.")
    return candidates


def check_candidates(
    estimator: BaseEstimator, candidates: list[Params], y: FloatArray
) -> None:
    """Refuse, before any fit, the parameters that would be ignored or misread."""
    # The checks are slow, so each skips the candidates that would give the same answer.
    for params in {_make_names_key(p): p for p in candidates}.values():
        _check_booster_params(estimator, params)
    for params in {make_path_key(estimator, p): p for p in candidates}.values():
        model = get_final_estimator(clone_with_params(estimator, params))
        if isinstance(model, LogTargetRegressor):
            check_log_model(get_regressor(model), np.asarray(y.max()))


def plan_stopping(
    estimator: BaseEstimator, candidates: list[Params], fit_params: Params, rounds: int
) -> dict[int, EarlyStopping]:
    """Return the rule of each candidate that can stop early, by index."""
    names = resolve_param_names(estimator, "fit", fit_params)
    arguments = {names[key]: value for key, value in fit_params.items()}
    rules = {}
    for index, params in enumerate(candidates):
        configured = clone_with_params(estimator, params)
        if rule := plan_early_stopping(configured, rounds):
            rules[index] = rule
        _, model = find_final_model(configured)
        own_rounds = get_adapter(model).get_early_stopping_rounds(model, arguments)
        if own_rounds or find_validation_features(arguments):
            raise ValueError(
                "With early_stopping_rounds, the search stops on each fold's held-out "
                f"rows. Remove {type(model).__name__}'s own early stopping and any "
                "validation set."
            )
    return rules


def _make_names_key(params: Params) -> Hashable:
    """Return a key of the parameters' names, and of the estimators that they set."""
    return make_params_key(
        {k: v if is_replacement(k, v) else None for k, v in params.items()}
    )


def _check_booster_params(estimator: BaseEstimator, params: Params) -> None:
    """Boosters accept any name, and ignore unknown ones and overridden aliases."""
    configured_models = _get_nested_models(clone_with_params(estimator, params))
    for prefix, model in _get_nested_models(replace_steps(estimator, params)).items():
        adapter = get_search_adapter(model)
        names = [key.removeprefix(prefix) for key in params if key.startswith(prefix)]
        valid_names = adapter.get_param_names(model) if names else set()
        for name in names if valid_names else ():
            if name not in valid_names:
                matches = get_close_matches(name, model.get_params(), 1)
                matches = matches or get_close_matches(name, valid_names, 1)
                hint = "".join(f"Did you mean {match!r}? " for match in matches)
                raise ValueError(
                    f"Invalid parameter {prefix + name!r}: {type(model).__name__} has "
                    f"no {name!r}. {hint}If the booster knows this name, set it on the "
                    "estimator too."
                )
            all_params = configured_models[prefix].get_params()
            if alias := adapter.find_overriding_param(all_params, name):
                raise ValueError(
                    f"{prefix + name!r} may have no effect, because its alias "
                    f"{alias!r} is set too. Search over {prefix + alias!r} instead."
                )


def _get_nested_models(estimator: BaseEstimator) -> dict[str, BaseEstimator]:
    """Return every estimator inside this one, by parameter prefix."""
    params = estimator.get_params().items()
    models = [(f"{key}__", value) for key, value in params if hasattr(value, "fit")]
    return dict([*models, find_final_model(estimator)])
