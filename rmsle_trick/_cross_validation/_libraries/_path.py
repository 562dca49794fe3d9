"""Predict for many values of one parameter from one fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import ClassVar, NamedTuple

from numpy.typing import NDArray
from sklearn.base import BaseEstimator, clone

from ..._core._estimators import omit_none
from ..._core._typing import Features, FloatArray, Params

# Binned data, which lasts for all candidates that are fitted on the same rows.
PathCache = dict[str, list]

# A smaller relative gain does not count, so that a flat tail ends.
_MIN_IMPROVEMENT = 3e-4


class StoppingRule(NamedTuple):
    """Stop once `rounds` rounds bring no improvement, but not before `min_count`.

    The executor also stops an incremental fit that has taken `max_seconds`.
    """

    rounds: int
    min_count: int = 0
    max_seconds: float = float("inf")

    def list_checkpoints(self, limit: int) -> list[int]:
        """Return tree counts at growing intervals, from 1 to `limit`."""
        counts = [1]
        while (count := counts[-1]) < limit:
            # A checkpoint costs a prediction. Each step is at most a fifth of the
            # count, so that no minimum is missed, and half of the stopping rounds.
            step = min(count // 5, max(self.rounds // 5, count // 20), self.rounds // 2)
            counts.append(min(count + max(1, step), limit))
        return counts

    def is_met(self, counts: Sequence[int], losses: Sequence[float]) -> bool:
        limit = min(losses) * (1 + _MIN_IMPROVEMENT)
        best_count = next(
            c for c, loss in zip(counts, losses, strict=False) if loss <= limit
        )
        count = counts[len(losses) - 1]
        return count >= max(self.min_count, best_count + self.rounds)


class PathInputs(NamedTuple):
    """What a path is fitted on, and the tables that it predicts."""

    X: Features
    y: NDArray
    params: Params
    X_tests: Sequence[Features]
    predict_params: Sequence[Params]
    cache: PathCache
    # Set if the caller will stop iterating by this rule.
    stopping: StoppingRule | None = None
    # The first test table's targets, if the model's RMSE on them is the RMSLE.
    log_y_test: FloatArray | None = None


@dataclass(frozen=True)
class PathStrategy:
    """Gives the predictions of separate fits, for an exact class and known settings.

    `is_exact` requires every parameter outside a tested allowlist to be None. By
    default the parameter is a tree count, and a subclass implements `iter_truncated`.
    """

    is_boosted: ClassVar[bool] = True
    # Whether `iter_predictions` fits only the trees that each next value adds.
    is_incremental: ClassVar[bool] = False
    # The parameters that may have any value, and those limited to some.
    free_params: ClassVar[Sequence[str]]
    limited_params: ClassVar[Mapping[str, Sequence[str | bool]]] = {}
    fit_params: ClassVar[Sequence[str]] = ("sample_weight",)

    param: str = "n_estimators"

    def get_value(self, model: BaseEstimator) -> float:
        """Return the value of `param` that the model would use."""
        return getattr(model, self.param, 0)  # An alias may not be set yet.

    def get_cost(self, value: float) -> float:
        """Return the relative time of a separate fit with this value."""
        return value

    def is_valid_value(self, value: object) -> bool:
        return isinstance(value, Integral) and int(value) > 0

    def rescales_trees(self, model: BaseEstimator) -> bool:
        """Return whether later rounds change the weights of earlier trees."""
        return False

    def is_exact(
        self, model: BaseEstimator, values: Sequence[float], inputs: PathInputs
    ) -> bool:
        for name, value in omit_none(model.get_params(deep=False)).items():
            allowed = self.limited_params.get(name, ())
            is_allowed = isinstance(value, (str, bool)) and value in allowed
            if not (is_allowed or name == self.param or name in self.free_params):
                return False
        return (
            inputs.params.keys() <= set(self.fit_params)
            and all(map(self.is_valid_value, values))
            and isinstance(getattr(model, "random_state", None), (Integral, type(None)))
        )

    def predict_exactly(
        self, model: BaseEstimator, values: Sequence[int], inputs: PathInputs
    ) -> dict[float, list[NDArray]]:
        """Return the predictions for each value, or none if they could be inexact."""
        if not self.is_exact(model, values, inputs):
            return {}
        ascending = sorted(set(values))
        path = self.iter_predictions(model, ascending, inputs)
        return dict(zip(ascending, path, strict=True))

    def iter_predictions(
        self, model: BaseEstimator, values: Sequence[int], inputs: PathInputs
    ) -> Iterator[list[NDArray]]:
        """Yield a prediction per test table for each of the ascending values."""
        return self.iter_truncated_fits(model, values, inputs)

    def iter_truncated_fits(
        self, model: BaseEstimator, counts: Sequence[int], inputs: PathInputs
    ) -> Iterator[list[NDArray]]:
        """Like `iter_predictions`, for any settings, but then only approximately."""
        stopping, horizon = inputs.stopping, counts[-1]
        if stopping is not None:
            # `fit` cannot be paused, so a longer fit follows only if it is needed.
            horizon = max(4 * stopping.rounds, stopping.min_count + 2 * stopping.rounds)
        while counts:
            pending = [count for count in counts if count <= horizon]
            fitted = self.fit_model(model, pending[-1], inputs)
            yield from self.iter_outputs(fitted, pending, inputs)
            counts, horizon = counts[len(pending) :], 3 * horizon

    def fit_model(
        self, model: BaseEstimator, count: int, inputs: PathInputs
    ) -> BaseEstimator:
        model = clone(model).set_params(**{self.param: count})
        return model.fit(inputs.X, inputs.y, **inputs.params)

    def iter_outputs(
        self, model: BaseEstimator, counts: Sequence[int], inputs: PathInputs
    ) -> Iterator[list[NDArray]]:
        tests = zip(inputs.X_tests, inputs.predict_params, strict=True)
        paths = [self.iter_truncated(model, counts, X, params) for X, params in tests]
        return map(list, zip(*paths, strict=True))

    def iter_truncated(
        self, model: BaseEstimator, counts: Sequence[int], X: Features, params: Params
    ) -> Iterator[NDArray]:
        """Yield the fitted model's prediction from its first trees, for each count."""
        raise NotImplementedError
