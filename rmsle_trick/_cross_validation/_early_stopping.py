"""Choose one tree count per candidate, by its mean held-out loss over the folds.

Each fold stops by itself, so the folds' learning curves differ in length. A curve is
extended by fitting again only if the others promise a real gain beyond its end.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, SupportsFloat, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from .._core._typing import FloatArray
from ._executor import FitKey, FoldExecutor, Request
from ._libraries._path import StoppingRule
from ._shared_fits import FitResult
from ._stages import find_final_model, find_path

# A fold's reduced predictions. As a float, it is the loss.
T = TypeVar("T", bound=SupportsFloat)

# A smaller gain in the mean loss does not repay fitting a fold again.
_MIN_RELATIVE_GAIN = 1e-3


class EarlyStopping(NamedTuple):
    count_param: str
    rounds: int


def plan_early_stopping(estimator: BaseEstimator, rounds: int) -> EarlyStopping | None:
    """Return None for a booster whose first trees are not a shorter fit."""
    strategy, count_param = find_path(estimator, {})
    _, model = find_final_model(estimator)
    if not (strategy and strategy.is_boosted):
        raise TypeError(
            "early_stopping_rounds needs the regressor class of XGBoost, LightGBM "
            f"or CatBoost, or a scikit-learn booster; got {type(model).__name__}."
        )
    if strategy.rescales_trees(model):
        return None
    return EarlyStopping(str(count_param), rounds)


class CandidateRunner(Generic[T]):
    """Runs candidates on `folds`, or on all. Those in `early_stopping` stop early."""

    def __init__(
        self,
        executor: FoldExecutor[T],
        early_stopping: Mapping[int, EarlyStopping],
        folds: Sequence[int] | None = None,
    ) -> None:
        self.executor, self.early_stopping = executor, early_stopping
        self.candidate_count = len(executor.context.candidates)
        # In a time series the last fold trains on the most rows, so it goes first.
        self.fold_order = list(reversed(folds or range(len(executor.splits))))

    def run_folds(
        self,
        indices: Iterable[int],
        fold_count: int | None = None,
        max_seconds: float = np.inf,
    ) -> None:
        """Run the first `fold_count` folds, or all, where they have not run yet.

        `max_seconds` limits each fit that stops early.
        """
        requests: dict[FitKey, Request] = {}
        for index in indices:
            request = self._make_request(index, max_seconds)
            for fold in self.fold_order[:fold_count]:
                if (index, fold) not in self.executor.results:
                    requests[index, fold] = request
        self.executor.run_fits(requests)

    def get_results(self, index: int) -> list[FitResult[T]]:
        """Return the candidate's results so far, in the order of `fold_order`."""
        results = self.executor.results
        return [results[index, f] for f in self.fold_order if (index, f) in results]

    def has_failed(self, index: int) -> bool:
        return any(result.error for result in self.get_results(index))

    def get_values(self, index: int, fold_count: int | None = None) -> list[T]:
        """Return the first folds' values, or all, at the best tree count for them."""
        best = 0
        if index in self.early_stopping:
            best = int(self._get_mean_curve(index, fold_count)[1].argmin())
        results = self.get_results(index)[:fold_count]
        return [result.values[min(best, len(result.values) - 1)] for result in results]

    def select_tree_counts(self, fits_again: bool = True) -> None:
        """Reduce every result to one value, at a tree count common to all folds.

        With `fits_again`, it extends short curves and refits approximate results.
        """
        complete = [
            index
            for index in self.early_stopping
            if fits_again and len(self.get_results(index)) == len(self.fold_order)
        ]
        short = [key for index in complete for key in self._find_short_curves(index)]
        self.executor.run_fits({key: self._make_request(key[0]) for key in short})
        refits: dict[FitKey, Request] = {}
        for index, (count_param, _) in self.early_stopping.items():
            results = self.get_results(index)
            counts, means = self._get_mean_curve(index)
            if not counts:  # The candidate failed, so each fold keeps its own best.
                for result in results:
                    result.values = sorted(result.values, key=float)[:1]
                    result.tree_counts = []
                continue
            best = int(means[: min(len(r.values) for r in results)].argmin())
            for result in results:
                result.values = [result.values[best]]
                result.tree_counts = [counts[best]]
            if index in complete and not all(result.is_exact for result in results):
                for fold in self.fold_order:
                    refits[index, fold] = {count_param: counts[best]}
        self.executor.run_fits(refits)

    def _make_request(self, index: int, max_seconds: float = np.inf) -> Request:
        """A fold that stops early must reach the best count of the folds so far."""
        if index not in self.early_stopping:
            return {}
        counts, means = self._get_mean_curve(index)
        min_count = counts[means.argmin()] if counts else 0
        return StoppingRule(self.early_stopping[index].rounds, min_count, max_seconds)

    def _get_mean_curve(
        self, index: int, fold_count: int | None = None
    ) -> tuple[list[int], FloatArray]:
        """Return the checkpoints and mean losses. A short curve keeps its last loss."""
        results = self.get_results(index)[:fold_count]
        if not results or self.has_failed(index):
            return [], np.zeros(1)
        counts = max((result.tree_counts for result in results), key=len)
        curves = (np.array(list(map(float, result.values))) for result in results)
        padded = [
            np.pad(curve, (0, len(counts) - len(curve)), "edge") for curve in curves
        ]
        return counts, np.mean(padded, axis=0)

    def _find_short_curves(self, index: int) -> list[FitKey]:
        counts, means = self._get_mean_curve(index)
        if not counts:
            return []
        # The first checkpoint whose loss is close enough to the lowest.
        needed = counts[np.argmax(means <= means.min() * (1 + _MIN_RELATIVE_GAIN))]
        keys = [(index, fold) for fold in self.fold_order]
        return [k for k in keys if self.executor.results[k].tree_counts[-1] < needed]
