"""Find the candidates that may share one fit."""

from collections.abc import Iterator, Sequence

from sklearn.base import BaseEstimator

from .._core._typing import Params
from ._libraries import get_search_adapter
from ._libraries._path import PathStrategy
from ._params import clone_with_params, group_by, make_params_key, omit_param
from ._stages import find_final_model


def iter_structures(
    estimator: BaseEstimator, candidates: Sequence[Params]
) -> Iterator[tuple[BaseEstimator, list[int]]]:
    """Yield each arrangement of estimators, and the candidates that use it.

    Those candidates set the same names, and replace steps by the same objects.
    """

    def get_replacements(params: Params) -> Params:
        return {
            k: v for k, v in params.items() if hasattr(v, "fit") or k.endswith("steps")
        }

    def get_key(index: int) -> tuple[frozenset[str], object]:
        params = candidates[index]
        return frozenset(params), make_params_key(get_replacements(params))

    for indices in group_by(range(len(candidates)), get_key):
        replacements = get_replacements(candidates[indices[0]])
        yield (
            clone_with_params(estimator, replacements) if replacements else estimator,
            indices,
        )


def find_path(
    estimator: BaseEstimator, params: Params
) -> tuple[PathStrategy | None, str | None]:
    """Return the final model's strategy, and the full name of its parameter."""
    prefix, model = find_final_model(estimator)
    names = [key.removeprefix(prefix) for key in params]
    strategy = get_search_adapter(model).get_path_strategy(model, names)
    return strategy, prefix + strategy.param if strategy else None


def group_candidates(
    estimator: BaseEstimator, candidates: Sequence[Params]
) -> list[list[int]]:
    """Group the indices of the candidates that differ only in a path's parameter."""
    groups = []
    for structure, indices in iter_structures(estimator, candidates):
        _, name = find_path(structure, candidates[indices[0]])
        keys = {i: make_params_key(omit_param(candidates[i], name)) for i in indices}
        groups += group_by(indices, keys.__getitem__)
    return groups
