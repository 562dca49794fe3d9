"""Choose one tree count per candidate, by its mean held-out loss over the folds.

Each fold stops by itself, so the folds' learning curves differ in length. A curve is
extended by fitting again only if the others promise a real gain beyond its end.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Generic, NamedTuple, SupportsFloat, TypeVar

import numpy as np
from sklearn.base import BaseEstimator

from .._core._typing import FloatArray
from ._executor import FitResult, FoldExecutor, Request
from ._libraries._path import StoppingRule
from ._plan import find_path
from ._stages import find_final_model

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
        requests: dict[tuple[int, int], Request] = {}
        for index in indices:
            request: Request = {}
            if index in self.early_stopping:
                rounds = self.early_stopping[index].rounds
                counts, means = self._get_mean_curve(index)
                min_count = counts[means.argmin()] if counts else 0
                request = StoppingRule(rounds, min_count, max_seconds)
            keys = ((index, fold) for fold in self.fold_order[:fold_count])
            requests |= {
                key: request for key in keys if key not in self.executor.results
            }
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
        self.executor.run_fits(
            {k: v for i in complete for k, v in self._iter_extensions(i)}
        )
        refits: dict[tuple[int, int], Request] = {}
        tree_counts = {}
        for index in self.early_stopping:
            counts, means = self._get_mean_curve(index)
            if not counts:
                continue
            results = self.get_results(index)
            best = int(means[: min(len(r.values) for r in results)].argmin())
            tree_counts[index] = counts[best]
            for result in results:
                result.values = [result.values[best]]
            if index in complete and not all(result.is_exact for result in results):
                request = {self.early_stopping[index].count_param: counts[best]}
                refits |= {(index, fold): request for fold in self.fold_order}
        self.executor.run_fits(refits)
        for index in self.early_stopping:
            for result in self.get_results(index):
                result.tree_counts = (
                    [tree_counts[index]] if index in tree_counts else []
                )
                if index not in tree_counts and not result.error:
                    result.values = [min(result.values, key=float)]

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

    def _iter_extensions(self, index: int) -> Iterable[tuple[tuple[int, int], Request]]:
        counts, means = self._get_mean_curve(index)
        results = self.get_results(index)
        if counts:
            # The first checkpoint whose loss is close enough to the lowest.
            needed = counts[np.argmax(means <= means.min() * (1 + _MIN_RELATIVE_GAIN))]
            rule = StoppingRule(
                self.early_stopping[index].rounds, counts[means.argmin()]
            )
            for fold, result in zip(self.fold_order, results, strict=True):
                if result.tree_counts[-1] < needed:
                    yield (index, fold), rule
