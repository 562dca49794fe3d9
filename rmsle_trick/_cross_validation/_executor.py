"""The one loop over folds: fit candidates in parallel, and reduce their predictions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from math import ceil
from time import perf_counter
from traceback import format_exception_only
from typing import Generic, NamedTuple, SupportsFloat, TypeVar, cast
from urllib.parse import urlsplit

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils.parallel import Parallel, delayed

from .._core._fit_params import take_params
from .._core._fitting import FitInputs
from .._core._holdout import use_row_groups
from .._core._typing import Features, IndexArray, Params, Split
from .._core._utils import WarningLog, import_extra, issue_warnings, record_warnings
from .._core._validation._rows import get_row_count, take_rows
from ._libraries._path import StoppingRule
from ._plan import group_candidates
from ._shared_fits import CandidateFit, FoldFitter
from ._splits import Dataset, get_predict_params, take_features
from ._stages import Candidate, Fold

T = TypeVar("T")

# Each task repeats its fold's preprocessing, so there are only enough to balance load.
_TASKS_PER_WORKER = 3


class FoldOutput(NamedTuple):
    """One candidate's predictions: for the test rows, then any training rows."""

    rows: Sequence[IndexArray]
    X: Sequence[Features]
    y_pred: Sequence[ArrayLike]
    model: BaseEstimator | None  # Only if no work is shared.


@dataclass
class FitResult(Generic[T]):
    """One candidate on one fold: one value, or one per early-stopping checkpoint."""

    values: list[T] = field(default_factory=list)
    tree_counts: list[int] = field(default_factory=list)
    is_exact: bool = True
    is_interrupted: bool = False
    fit_time: float = 0
    score_time: float = 0
    fit_count: int = 0
    error: str | None = None
    fit_failed: bool = False


# Keyed by (candidate index, fold index).
FitResults = dict[tuple[int, int], FitResult[T]]


@dataclass(repr=False)
class EvaluationContext(Generic[T]):
    """Everything that a worker needs apart from a fold's rows."""

    estimator: BaseEstimator
    candidates: Sequence[Params]
    data: Dataset
    reduce: Callable[[FoldOutput], T]
    raise_errors: bool = False
    predicts_training_rows: bool = False
    shares_work: bool = True


# How to fit a candidate: with early stopping, or with these further parameters.
Request = StoppingRule | Params


class Task(NamedTuple):
    fold_index: int
    split: Split
    requests: dict[int, Request]  # By candidate index.


def evaluate_folds(
    estimator: BaseEstimator,
    candidates: Sequence[Params],
    data: Dataset,
    splits: Sequence[Split],
    *,
    reduce: Callable[[FoldOutput], T],
    n_jobs: int | None,
    schedule: "Callable[[FoldExecutor[T]], None] | None" = None,
    verbose: int = 0,
    pre_dispatch: int | str = "2*n_jobs",
    **options: bool,
) -> FitResults[T]:
    """Fit each candidate on each fold, and call `reduce` on the worker.

    A `schedule` chooses the fits instead. Its calls of `FoldExecutor.run_fits` share
    one pool of workers and one transfer of the data. `options` go to the context.
    """
    context = EvaluationContext(estimator, candidates, data, reduce, **options)
    executor = FoldExecutor(context, splits, n_jobs, verbose, pre_dispatch)
    with executor.resources:
        if schedule is None:
            executor.run_fits(
                {key: {} for key in np.ndindex(len(candidates), len(splits))}
            )
        else:
            schedule(executor)
        if executor.progress_bar is not None:
            executor.progress_bar.total = executor.progress_bar.n
    return executor.results


class FoldExecutor(Generic[T]):
    """Runs fits on request, and keeps their results."""

    def __init__(
        self,
        context: EvaluationContext[T],
        splits: Sequence[Split],
        n_jobs: int | None,
        verbose: int,
        pre_dispatch: int | str,
    ) -> None:
        self.context, self.splits = context, splits
        self.results: FitResults[T] = {}
        self.groups = group_candidates(context.estimator, context.candidates)
        self.worker_count = joblib.effective_n_jobs(n_jobs)
        self.resources, self.progress_bar = ExitStack(), None
        if verbose:
            tqdm = import_extra("tqdm.auto", "progress").tqdm
            bar = tqdm(total=len(context.candidates) * len(splits), unit="score")
            self.progress_bar = self.resources.enter_context(bar)
        # joblib's Dask back end would send the data again in each round.
        backend = joblib.parallel.get_active_backend()[0]
        self.client = getattr(backend, "client", None)
        self.remote_context = context
        if self.client is not None:
            self.remote_context = self.client.scatter(
                context, broadcast=True, hash=False
            )
        return_as = (
            "generator" if verbose and backend.supports_return_generator else "list"
        )
        parallel = Parallel(
            n_jobs, batch_size=1, pre_dispatch=pre_dispatch, return_as=return_as
        )
        self.parallel = self.resources.enter_context(parallel)

    def run_fits(self, requests: Mapping[tuple[int, int], Request]) -> None:
        """Run one fit per (candidate index, fold index), replacing earlier results."""
        for key, result in self._run_tasks(self._make_tasks(requests)):
            if previous := self.results.get(key):
                result.fit_time += previous.fit_time
                result.fit_count += previous.fit_count
            elif self.progress_bar is not None:
                self.progress_bar.update()
            self.results[key] = result

    def _make_tasks(self, requests: Mapping[tuple[int, int], Request]) -> list[Task]:
        fold_indices = list(dict.fromkeys(fold for _, fold in requests))
        worker_count = self.worker_count
        task_count = 1 if worker_count == 1 else _TASKS_PER_WORKER * worker_count
        tasks = []
        for fold in fold_indices:
            step = ceil(task_count / len(fold_indices))
            groups = [
                [i for i in group if (i, fold) in requests] for group in self.groups
            ]
            groups = list(filter(None, groups))
            for offset in range(min(step, len(groups))):
                task_requests = {
                    i: requests[i, fold]
                    for group in groups[offset::step]
                    for i in group
                }
                tasks.append(Task(fold, self.splits[fold], task_requests))
        return tasks

    def _run_tasks(
        self, tasks: list[Task]
    ) -> Iterator[tuple[tuple[int, int], FitResult[T]]]:
        if self.worker_count == 1 and self.client is None:
            for task in tasks:
                yield from _iter_results(self.context, task, None)
            return
        concurrency = (
            self.worker_count if self.client is None else self.client.nthreads()
        )
        for results, warning_log in self.parallel(
            delayed(_run_task)(self.remote_context, task, concurrency) for task in tasks
        ):
            issue_warnings(warning_log)
            yield from results.items()


def _run_task(
    context: EvaluationContext[T], task: Task, concurrency: int | dict[str, int]
) -> tuple[FitResults[T], WarningLog]:
    """Run on a worker. `concurrency` counts tasks: in all, or per Dask worker."""
    if isinstance(concurrency, dict):
        from distributed import get_worker

        host = urlsplit(get_worker().address).hostname
        concurrency = sum(
            n
            for address, n in concurrency.items()
            if urlsplit(address).hostname == host
        )
    thread_count = max(1, joblib.cpu_count() // max(1, concurrency))
    with record_warnings() as warning_log:
        return dict(_iter_results(context, task, thread_count)), warning_log


def _iter_results(
    context: EvaluationContext[T], task: Task, thread_count: int | None
) -> Iterator[tuple[tuple[int, int], FitResult[T]]]:
    """Take the task's fold out of the data, and fit its candidates on it."""
    estimator, (X, y, params, groups), (train, test) = (
        context.estimator,
        context.data,
        task.split,
    )
    row_count = get_row_count(y) or 0
    X_train = take_features(estimator, X, train, train)
    inputs = FitInputs(
        X_train, take_rows(y, train), take_params(params, row_count, train)
    )
    rows = [test, train] if context.predicts_training_rows else [test]
    X_tests = [take_features(estimator, X, indices, train) for indices in rows]
    predict_params = get_predict_params(estimator, params)
    fold = Fold(
        inputs,
        X_tests,
        [take_params(predict_params, row_count, i) for i in rows],
        take_rows(y, test),
    )
    candidates = {
        index: Candidate(index, estimator, context.candidates[index], request)
        if isinstance(request, StoppingRule)
        else Candidate(index, estimator, {**context.candidates[index], **request})
        for index, request in task.requests.items()
    }
    fitter = FoldFitter(thread_count, len(candidates) > 1, context.shares_work)
    with use_row_groups(groups and groups._replace(codes=groups.codes[train])):
        for fit in fitter.fit_candidates(list(candidates.values()), fold):
            stopping = candidates[fit.candidate_index].stopping
            yield (
                (fit.candidate_index, task.fold_index),
                _reduce_fit(context, rows, X_tests, fit, stopping),
            )


def _reduce_fit(
    context: EvaluationContext[T],
    rows: Sequence[IndexArray],
    X_tests: Sequence[Features],
    fit: CandidateFit,
    stopping: StoppingRule | None,
) -> FitResult[T]:
    """Reduce each of the fit's predictions, until the stopping rule is met."""
    result: FitResult[T] = FitResult(fit_time=fit.fit_time, fit_count=fit.fit_count)
    start, error, losses = perf_counter(), fit.error, []
    try:
        for outputs, model, tree_count, is_exact, is_incremental in fit.predictions:
            result.is_exact = is_exact
            result.values.append(
                context.reduce(FoldOutput(rows, X_tests, outputs, model))
            )
            if stopping is not None:
                result.tree_counts.append(tree_count)
                losses.append(float(cast(SupportsFloat, result.values[-1])))
                is_late = fit.fit_time + perf_counter() - start > stopping.max_seconds
                result.is_interrupted = is_incremental and is_late
                if result.is_interrupted or stopping.is_met(result.tree_counts, losses):
                    break
    except Exception as late_error:
        error = late_error
    if error is not None and context.raise_errors:
        raise error
    # With early stopping, the fit itself runs while its predictions are read.
    if stopping is None:
        result.score_time = perf_counter() - start
    else:
        result.fit_time += perf_counter() - start
    if error is not None:
        result.error = "".join(format_exception_only(error)).strip()
        result.fit_failed = fit.error is not None or stopping is not None
    return result
