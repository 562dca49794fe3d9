"""The interface through which a search uses one library of models."""

from collections.abc import Collection, Sequence
from typing import ClassVar

from sklearn.base import BaseEstimator

from ..._core._typing import Params
from ._path import PathStrategy


class SearchAdapter:
    """Holds what only a search needs to know of one library."""

    # The model parameters on which the wrapper's preparation of X and y depends.
    input_params: ClassVar[Sequence[str]] = ()

    def find_overriding_param(self, params: Params, name: str) -> str | None:
        """Return the alias among `params` that the library uses instead of `name`."""
        return None

    def get_param_names(self, model: BaseEstimator) -> set[str]:
        """Return the valid names, or none if set_params refuses the others itself."""
        return set()

    def set_thread_count(self, model: BaseEstimator, thread_count: int) -> None:
        """Limit the model's threads, unless the user has set their number."""
        if (getattr(model, "n_jobs", None) or 0) < 0:
            model.n_jobs = thread_count

    def get_path_strategy(
        self, model: BaseEstimator, names: Collection[str] = ()
    ) -> PathStrategy | None:
        """Return the strategy for a search that sets the parameters in `names`."""
        return None

    def disable_early_stopping(self, model: BaseEstimator) -> BaseEstimator:
        """Return an unfitted model that does not ask for early stopping."""
        return model
