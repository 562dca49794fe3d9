"""Set, compare and divide the parameters of candidates."""

from collections.abc import Callable, Hashable, Iterable
from functools import partial
from typing import TypeVar

from sklearn.base import BaseEstimator, clone

from .._core._estimators import clone_estimator, strip_prefix
from .._core._typing import Params

T = TypeVar("T")


def clone_with_params(estimator: BaseEstimator, params: Params) -> BaseEstimator:
    params = clone_estimator(params, partial(clone, safe=False))
    return clone_estimator(estimator).set_params(**params)


def is_replacement(key: str, value: object) -> bool:
    """Return whether a parameter changes the arrangement of estimators."""
    return hasattr(value, "fit") or strip_prefix(key) == "steps"


def replace_steps(estimator: BaseEstimator, params: Params) -> BaseEstimator:
    """Set only the replacements. Without any, return `estimator` itself."""
    replacements = {k: v for k, v in params.items() if is_replacement(k, v)}
    return clone_with_params(estimator, replacements) if replacements else estimator


def make_params_key(params: Params) -> Hashable:
    """Return a key that is equal only for parameters known to be the same."""
    return frozenset(
        (name, type(v), v if isinstance(v, (str, int, float, type(None))) else id(v))
        for name, v in params.items()
    )


def omit_param(params: Params, name: str | None) -> Params:
    return {key: value for key, value in params.items() if key != name}


def split_step_params(params: Params, step: str) -> tuple[Params, Params]:
    """Return the other parameters, and the step's own without their prefix."""
    prefix = f"{step}__"
    others = {k: v for k, v in params.items() if not k.startswith(prefix)}
    inner = {k.removeprefix(prefix): v for k, v in params.items() if k not in others}
    return others, inner


def group_by(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())
