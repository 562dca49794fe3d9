"""Fit many candidates on one fold, doing the work that they share once.

Each stage of an estimator (a Pipeline's preprocessors, the wrapper, the final model)
groups the candidates that agree on it, runs once per group and passes its output on.
If a shared stage fails, its candidates are fitted separately, so that each succeeds or
fails as it would alone.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import perf_counter
from traceback import format_exception_only
from typing import Generic, SupportsFloat, TypeVar, cast

from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline

from .._core._estimators import get_final_step
from .._core._fitting import fit_estimator
from .._core._typing import Params
from .._core._utils import warn_user
from ._libraries import limit_threads
from ._libraries._path import PathCache, PathStrategy, StoppingRule
from ._params import clone_with_params, group_by, make_params_key, omit_param
from ._stages import (
    Candidate,
    Fold,
    WrapperStage,
    fit_preprocessors,
    is_standard,
    resolve_structure,
    split_stage,
)

T = TypeVar("T")


@dataclass
class FitResult(Generic[T]):
    """One candidate on one fold: one value, or one per early-stopping checkpoint."""

    fit_time: float
    fit_count: int = 1
    score_time: float = 0
    values: list[T] = field(default_factory=list)
    tree_counts: list[int] = field(default_factory=list)
    # Whether a separate fit with each tree count gives the same value.
    is_exact: bool = True
    is_interrupted: bool = False
    error: str | None = None
    fit_failed: bool = False


# Each candidate's index and result.
Fits = Iterator[tuple[int, FitResult[T]]]


@dataclass
class FoldFitter(Generic[T]):
    """Fits the candidates of one fold, stage by stage."""

    # Takes a prediction per test table and, unless its fit was shared, the model.
    reduce: Callable[[Sequence[ArrayLike], BaseEstimator | None], T]
    thread_count: int | None
    # Whether to copy the data for each fit, since a model may change it in place.
    copies_data: bool
    # False if `reduce` needs each candidate's own fitted estimator.
    shares_work: bool
    raise_errors: bool

    def fit_candidates(self, candidates: list[Candidate], fold: Fold) -> Fits[T]:
        """Fit each group of candidates in stages, along a path or separately."""
        resolved = [resolve_structure(candidate, fold) for candidate in candidates]
        for group in group_by(
            resolved, lambda c: (id(c.estimator), c.get_strategy(), bool(c.stopping))
        ):
            estimator, strategy = group[0].estimator, group[0].get_strategy()
            group_fold = fold.prefix_weights(estimator)
            if not (self.shares_work and (strategy or is_standard(estimator))):
                if not group[0].stopping:
                    yield from self._fit_separately(group, group_fold)
                    continue
                # Only the stages reach the booster, so they run as an approximation.
                group_fold = group_fold._replace(is_exact=False)
            if not strategy:
                yield from self._fit_stages(group, group_fold)
            elif group[0].stopping:
                yield from self._fit_curves(strategy, group, group_fold)
            else:
                yield from self._fit_paths(strategy, group, group_fold)

    def _fit_separately(
        self, candidates: list[Candidate], fold: Fold, cause: Exception | None = None
    ) -> Fits[T]:
        """Share nothing. `cause` is the error of an attempt to share."""
        for candidate in candidates:
            result: FitResult[T] = FitResult(fold.shared_seconds)
            if cause and candidate.stopping:  # Early stopping has no fallback.
                with self._record(result, is_fit=True):
                    raise cause
            else:
                self._fit_candidate(candidate, fold.copy(self.copies_data), result)
            if cause and not result.error:
                message = (
                    f"A shared fit failed with {cause!r}, but separate fits succeeded. "
                    "The scores are right, but the search is slower; please report "
                    "this."
                )
                warn_user("shared fit", RuntimeWarning(message))
            yield candidate.candidate_index, result

    def _fit_candidate(
        self, candidate: Candidate, fold: Fold, result: FitResult[T]
    ) -> None:
        with self._record(result, is_fit=True):
            model = self._configure(candidate.estimator, candidate.params)
            fit_estimator(model, fold.inputs)
        if result.error:
            return
        tests = zip(fold.X_tests, fold.predict_params, strict=True)
        # The user could not request these for predict, so they bypass metadata routing.
        routing = False if any(fold.predict_params) else None
        with self._record(result, is_fit=False):
            with config_context(enable_metadata_routing=routing):
                outputs = [model.predict(X, **params) for X, params in tests]
            result.values.append(self.reduce(fold.invert(outputs), model))

    def _fit_stages(self, candidates: list[Candidate], fold: Fold) -> Fits[T]:
        """Run the outer stage once per distinct setting, then those that follow."""
        for group in group_by(candidates, lambda c: make_params_key(split_stage(c)[0])):
            start = perf_counter()
            params, _ = split_stage(group[0])
            try:
                inner, output = self._run_stage(group[0].estimator, params, fold)
            except Exception as error:
                yield from self._fit_separately(group, fold, error)
                continue
            seconds = fold.shared_seconds + (perf_counter() - start) / len(group)
            members = [
                member._replace(estimator=inner) if member.estimator is None else member
                for _, member in map(split_stage, group)
            ]
            output = output._replace(shared_seconds=seconds)
            yield from self.fit_candidates(members, output)

    def _run_stage(
        self, estimator: BaseEstimator, params: Params, fold: Fold
    ) -> tuple[BaseEstimator, Fold]:
        """Return the unfitted estimator that comes next, and its fold."""
        if not isinstance(estimator, Pipeline):
            wrapper = WrapperStage()
            wrapper.__dict__.update(vars(clone_with_params(estimator, params)))
            return wrapper.prepare_fold(fold)
        prefix, model = get_final_step(estimator)
        if not hasattr(model, "fit"):  # A placeholder, which each candidate replaces.
            params = {**params, prefix.removesuffix("__"): DummyRegressor()}
        pipeline = self._configure(estimator, params)
        return model, fit_preprocessors(pipeline, fold.copy(self.copies_data))

    def _fit_paths(
        self, strategy: PathStrategy, candidates: list[Candidate], fold: Fold
    ) -> Fits[T]:
        """Fit once per group of candidates that differ only in `strategy.param`."""
        estimator, name = candidates[0].estimator, strategy.param
        cache: PathCache = {}
        default = strategy.get_value(estimator)
        for group in group_by(
            candidates, lambda c: make_params_key(omit_param(c.params, name))
        ):
            start = perf_counter()
            values = [candidate.params.get(name, default) for candidate in group]
            try:
                model = self._configure(estimator, group[0].params)
                inputs = fold.get_path_inputs(model, cache)
                outputs = strategy.predict_exactly(model, values, inputs)
            except Exception as error:
                yield from self._fit_separately(group, fold, error)
                continue
            if not outputs:
                yield from self._fit_separately(group, fold)
                continue
            unit_time = (perf_counter() - start) / sum(map(strategy.get_cost, values))
            for candidate, value in zip(group, values, strict=True):
                seconds = fold.shared_seconds + unit_time * strategy.get_cost(value)
                result: FitResult[T] = FitResult(seconds, int(candidate is group[0]))
                with self._record(result, is_fit=False):
                    result.values.append(self.reduce(fold.invert(outputs[value]), None))
                yield candidate.candidate_index, result

    def _fit_curves(
        self, strategy: PathStrategy, candidates: list[Candidate], fold: Fold
    ) -> Fits[T]:
        """Reduce each candidate's checkpoints until its stopping rule is met."""
        cache: PathCache = {}
        for index, estimator, params, stopping in candidates:
            rule = cast(StoppingRule, stopping)
            result: FitResult[T] = FitResult(fold.shared_seconds)
            deadline = perf_counter() + rule.max_seconds - fold.shared_seconds
            with self._record(result, is_fit=True):
                model = self._configure(estimator, params)
                inputs = fold.get_path_inputs(model, cache, rule)
                counts = rule.list_checkpoints(int(strategy.get_value(model)))
                is_exact = strategy.is_exact(model, counts[-1:], inputs)
                result.is_exact = is_exact and fold.is_exact
                can_interrupt = is_exact and strategy.is_incremental
                if is_exact:
                    path = strategy.iter_predictions(model, counts, inputs)
                else:
                    path = strategy.iter_truncated_fits(model, counts, inputs)
                losses = []
                for count, outputs in zip(counts, path, strict=False):
                    result.values.append(self.reduce(fold.invert(outputs), None))
                    result.tree_counts.append(count)
                    losses.append(float(cast(SupportsFloat, result.values[-1])))
                    result.is_interrupted = can_interrupt and perf_counter() > deadline
                    if result.is_interrupted or rule.is_met(counts, losses):
                        break
            yield index, result

    def _configure(self, estimator: BaseEstimator, params: Params) -> BaseEstimator:
        model = clone_with_params(estimator, params)
        if self.thread_count is not None:
            limit_threads(model, self.thread_count)
        return model

    @contextmanager
    def _record(self, result: FitResult[T], is_fit: bool) -> Iterator[None]:
        """Add the block's time and any error to `result`, as fitting or as scoring."""
        start = perf_counter()
        try:
            yield
        except Exception as error:
            if self.raise_errors:
                raise
            result.error = "".join(format_exception_only(error)).strip()
            result.fit_failed = is_fit
        if is_fit:
            result.fit_time += perf_counter() - start
        else:
            result.score_time += perf_counter() - start
