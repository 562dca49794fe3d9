"""Clone nested estimators, and traverse their steps and parameters."""

import sys
from collections.abc import Callable, Iterator
from typing import TypeVar

from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from ._typing import Params

T = TypeVar("T")

# A longer list is data, such as weights, and not steps or options.
_MAX_NESTED_ITEMS = 100


def iter_nested_params(value: object, name: str = "") -> Iterator[tuple[str, object]]:
    """Yield (name, value) for everything set on a model or on the models inside it.

    This is far cheaper than get_params, and also enters dicts such as grids.
    """
    if hasattr(value, "get_params") and not isinstance(value, type):
        yield name, value
        value = getattr(value, "__dict__", {})
    if isinstance(value, dict):
        for key, item in value.items():
            if item is not None:
                yield from iter_nested_params(item, str(key).rpartition("__")[2])
    elif isinstance(value, (list, tuple)) and len(value) < _MAX_NESTED_ITEMS:
        for item in value:
            yield from iter_nested_params(item, name)
    else:
        yield name, value


def clone_estimator(estimator: T, clone_function: Callable[[T], T] = clone) -> T:
    try:
        return clone_function(estimator)
    except TypeError:
        client_class = getattr(sys.modules.get("distributed"), "Client", ())
        clients = [
            v for _, v in iter_nested_params(estimator) if isinstance(v, client_class)
        ]
        if not clients:
            raise
        # A Dask client is a connection, which clones must share rather than copy.
        vars(clients[0])["__sklearn_clone__"] = lambda: clients[0]
        try:
            return clone_function(estimator)
        finally:
            del vars(clients[0])["__sklearn_clone__"]
    except RuntimeError as error:
        if "_features" not in str(error):
            raise
        raise ValueError(
            f"{error}. The constructor copies lists, which scikit-learn's clone "
            'rejects: pass a tuple instead, as in cat_features=("city",).'
        ) from None


def omit_none(params: Params) -> Params:
    return {key: value for key, value in params.items() if value is not None}


def strip_prefix(key: str) -> str:
    return key.rpartition("__")[2]


def iter_steps(
    estimator: BaseEstimator, prefix: str = ""
) -> Iterator[tuple[str, BaseEstimator]]:
    """Yield the parameter prefix and the estimator of each step, the final one last."""
    if not isinstance(estimator, Pipeline):
        yield prefix, estimator
        return
    for name, step in estimator.steps:
        yield from iter_steps(step, f"{prefix}{name}__")


def get_final_step(estimator: BaseEstimator) -> tuple[str, BaseEstimator]:
    return list(iter_steps(estimator))[-1]


def iter_preprocessors(estimator: BaseEstimator) -> Iterator[BaseEstimator]:
    """Yield the steps that X passes through at predict time, in their order."""
    for _, step in list(iter_steps(estimator))[:-1]:
        # imbalanced-learn applies its samplers during fit only.
        if hasattr(step, "transform") and not hasattr(step, "fit_resample"):
            yield step


def get_final_estimator(estimator: BaseEstimator) -> BaseEstimator:
    while isinstance(estimator, Pipeline):
        estimator = estimator.steps[-1][1]
    return estimator
