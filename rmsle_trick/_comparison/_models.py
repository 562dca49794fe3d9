"""The rows that compare_models tries, and how the user's models become rows."""

from collections.abc import Hashable, Mapping, Sequence
from itertools import repeat
from typing import Literal, NamedTuple, TypeAlias

from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline

from .._core._adapters import get_adapter
from .._core._estimators import (
    clone_estimator,
    get_final_estimator,
    get_final_step,
    iter_nested_params,
)
from .._core._log_scale import is_log_target_wrapper
from .._core._regressor import LogTargetRegressor
from .._core._typing import Regressor
from .._cross_validation._libraries import get_search_adapter
from .._cross_validation._stages import find_final_model
from .._tables import Kind, TableEncoder
from ._blend import LogBlendRegressor

Models: TypeAlias = Mapping[str, Regressor] | Sequence[Regressor]
Kinds: TypeAlias = Mapping[Hashable, Kind] | None

CONSTANT_NAME, BLEND_NAME = "best constant", "blend"


class ModelCandidate(NamedTuple):
    """One row of a leaderboard. `model` takes and predicts original units."""

    name: str
    target: Literal["raw", "log"]
    model: BaseEstimator
    # Candidates that hold the same encoder share its fit on each fold.
    encoder: TableEncoder | None = None
    stopping_rounds: int | None = None
    note: str = ""
    # Whether it runs on a sample first, and on all rows only if it wins there.
    is_sampled: bool = False
    # The refit's tree count over the one that early stopping chose.
    refit_factor: float = 1

    @property
    def key(self) -> tuple[str, str]:
        return self.name, self.target

    def get_pipeline(self) -> Pipeline:
        encoder = self.encoder or "passthrough"
        return Pipeline([("encode", encoder), ("model", self.model)])


def prepare_user_models(
    models: Models | None, argument: str, used_names: Sequence[str]
) -> list[ModelCandidate]:
    """Clone and name each model. One that takes the log itself has the log target."""
    if models is None:
        return []
    if not isinstance(models, (Mapping, list, tuple)):
        raise ValueError(
            f"{argument} must be a list or dict of regressors; got {models!r}."
        )
    names, candidates = [CONSTANT_NAME, BLEND_NAME, *used_names], []
    pairs = models.items() if isinstance(models, Mapping) else zip(repeat(None), models)
    for index, (key, model) in enumerate(pairs):
        if not hasattr(model, "fit"):
            raise TypeError(f"{argument} must hold regressors; got {model!r}.")
        name = type(find_final_model(model)[1]).__name__ if key is None else str(key)
        while name in names:
            name += f" #{index + 1}"
        names.append(name)
        if isinstance(model, LogBlendRegressor) and len(model.estimators) == 1:
            ((_, model),) = model.estimators  # It only clips, and takes no log.
        parts = iter_nested_params(get_final_estimator(model))
        if any(is_log_target_wrapper(part) for _, part in parts):
            candidates.append(ModelCandidate(name, "log", clone_estimator(model)))
        else:
            model, rounds = _take_over_early_stopping(clone_estimator(model))
            candidates.append(ModelCandidate(name, "raw", model, None, rounds))
    return candidates


def add_log_targets(models: list[ModelCandidate]) -> list[ModelCandidate]:
    """Return the constant, each model with the log target, and then the raw ones."""
    constant = ModelCandidate(CONSTANT_NAME, "raw", DummyRegressor())
    logs = list(map(apply_log_target, (constant, *models)))
    return logs + [model for model in models if model.target == "raw"]


def apply_log_target(candidate: ModelCandidate) -> ModelCandidate:
    if candidate.target == "log":
        return candidate
    model = LogTargetRegressor(candidate.model)
    return candidate._replace(target="log", model=model, is_sampled=False)


def _take_over_early_stopping(model: BaseEstimator) -> tuple[BaseEstimator, int | None]:
    """Replace a booster's own early stopping by that on each fold's held-out rows."""
    prefix, booster = get_final_step(model)
    adapter = get_search_adapter(booster)
    rounds = get_adapter(booster).get_early_stopping_rounds(booster, {})
    if not (rounds and adapter.get_path_strategy(booster)):
        return model, None
    booster = adapter.disable_early_stopping(booster)
    if isinstance(model, Pipeline):
        booster = model.set_params(**{prefix.removesuffix("__"): booster})
    return booster, rounds
