"""What a search needs to know of one library of models."""

from collections.abc import Sequence
from inspect import signature
from itertools import chain
from pkgutil import resolve_name
from typing import ClassVar

from sklearn.base import BaseEstimator

from ..._core._estimators import omit_none
from ..._core._typing import Params
from ._path import PathStrategy


class SearchAdapter:
    """Describes a library's parameters. The defaults follow scikit-learn."""

    # The import path of the one class whose fits can be shared, and its strategy.
    regressor_name: ClassVar[str]
    path_class: ClassVar[type[PathStrategy]]
    # The names of the tree count, by precedence.
    count_params: ClassVar[Sequence[str]] = ("n_estimators",)
    # Names that the booster knows although its scikit-learn class does not list them.
    # None means that set_params refuses unknown names itself.
    native_params: ClassVar[Sequence[str] | None] = None
    # Groups of names for one parameter, each in the library's order of precedence.
    aliases: ClassVar[Sequence[Sequence[str]]] = ()
    # The names of the thread count, by precedence.
    thread_params: ClassVar[Sequence[str]] = ()
    # The parameters that ask for early stopping.
    stopping_params: ClassVar[Sequence[str]] = ()
    # The others on which the wrapper's preparation of X and y depends.
    input_params: ClassVar[Sequence[str]] = ()

    def get_path_strategy(
        self, model: BaseEstimator, params: Params | None = None
    ) -> PathStrategy | None:
        """Return the strategy for `model`, once a candidate has set `params` on it."""
        if type(model) is not resolve_name(self.regressor_name):
            return None
        if len(self.count_params) == 1:  # XGBoost's get_params is slow.
            return self.path_class(self.count_params[0])
        names = omit_none({**model.get_params(deep=False), **(params or {})})
        used = (name for name in self.count_params if name in names)
        return self.path_class(next(used, self.count_params[0]))

    def get_param_names(self, model: BaseEstimator) -> set[str]:
        """Return the valid names, or none if set_params refuses the others itself."""
        if self.native_params is None:
            return set()
        declared = *model.get_params(), *signature(type(model)).parameters
        return {*declared, *self.native_params, *chain(*self.aliases)}

    def find_overriding_param(self, params: Params, name: str) -> str | None:
        """Return the alias among `params` that the library uses instead of `name`."""
        preferred = (g[: g.index(name)] for g in self.aliases if name in g)
        return next((a for a in chain(*preferred) if params.get(a) is not None), None)

    def set_thread_count(self, model: BaseEstimator, thread_count: int) -> None:
        """Limit the model's threads, unless the user has set their number."""
        params = model.get_params()
        name = next(
            (n for n in self.thread_params if n in params), self.thread_params[-1]
        )
        if (params.get(name) or 0) <= 0:
            model.set_params(**{name: thread_count})

    def disable_early_stopping(self, model: BaseEstimator) -> BaseEstimator:
        """Return an unfitted model that does not ask for early stopping."""
        params = model.get_params(deep=False).items()
        return type(model)(**{k: v for k, v in params if k not in self.stopping_params})
