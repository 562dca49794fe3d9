"""The one loop over folds: fit candidates in parallel, and reduce their predictions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from math import ceil
from typing import Generic, NamedTuple, TypeVar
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
from .._core._validation._rows import take_rows
from ._libraries._path import StoppingRule
from ._params import group_by
from ._shared_fits import FitResult, FoldFitter
from ._splits import Dataset, get_predict_params, take_features
from ._stages import Candidate, Fold, make_path_key

T = TypeVar("T")
# A candidate's index and a fold's.
FitKey = tuple[int, int]
FitResults = dict[FitKey, FitResult[T]]
# How to fit a candidate: with early stopping, or with these further parameters.
Request = StoppingRule | Params

# Each task repeats its fold's preprocessing, so there are only enough to balance load.
_TASKS_PER_WORKER = 3


class FoldOutput(NamedTuple):
    """One candidate's predictions: for the test rows, then any training rows."""

    rows: Sequence[IndexArray]
    X: Sequence[Features]
    y_pred: Sequence[ArrayLike]
    model: BaseEstimator | None  # Only if no work is shared.


@dataclass(repr=False)
class EvaluationContext(Generic[T]):
    """Everything that a worker needs apart from its task."""

    estimator: BaseEstimator
    candidates: Sequence[Params]
    data: Dataset
    reduce: Callable[[FoldOutput], T]
    raise_errors: bool = False
    predicts_training_rows: bool = False
    shares_work: bool = True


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
    keys = list(np.ndindex(len(candidates), len(splits)))
    backend, _ = joblib.parallel.get_active_backend()
    return_as = "generator" if verbose and backend.supports_return_generator else "list"
    pool = Parallel(
        n_jobs, batch_size=1, pre_dispatch=pre_dispatch, return_as=return_as
    )
    with _show_progress(len(keys), verbose) as advance_progress, pool:
        executor = FoldExecutor(context, splits, pool, advance_progress)
        if schedule is None:
            executor.run_fits({key: {} for key in keys})
        else:
            schedule(executor)
    return executor.results


class FoldExecutor(Generic[T]):
    """Runs fits on request, and keeps their results."""

    def __init__(
        self,
        context: EvaluationContext[T],
        splits: Sequence[Split],
        pool: Parallel,
        advance_progress: Callable[[], object],
    ) -> None:
        self.context, self.splits = context, splits
        self.pool, self.advance_progress = pool, advance_progress
        self.results: FitResults[T] = {}
        self.worker_count = joblib.effective_n_jobs(pool.n_jobs)
        self.remote_context = context
        self.concurrency: int | dict[str, int] = self.worker_count
        # joblib's Dask back end would send the data again in each round.
        self.client = getattr(joblib.parallel.get_active_backend()[0], "client", None)
        if self.client is not None and self.worker_count > 1:
            self.remote_context = self.client.scatter(context, hash=False)
            self.concurrency = self.client.nthreads()

    def run_fits(self, requests: Mapping[FitKey, Request]) -> None:
        """Run one fit per key. A result that replaces another includes its cost."""
        for key, result in self._run_tasks(self._iter_tasks(requests)):
            if previous := self.results.get(key):
                result.fit_time += previous.fit_time
                result.fit_count += previous.fit_count
                result.tree_counts = result.tree_counts or previous.tree_counts
            else:
                self.advance_progress()
            self.results[key] = result

    def _iter_tasks(self, requests: Mapping[FitKey, Request]) -> Iterator[Task]:
        """Divide each fold's requests, keeping together those that may share a fit."""
        estimator, candidates = self.context.estimator, self.context.candidates
        folds = group_by(requests, lambda key: key[1])
        for keys in folds:
            fold, groups = keys[0][1], [keys]
            if self.worker_count > 1:
                groups = group_by(
                    keys, lambda key: make_path_key(estimator, candidates[key[0]])
                )
            step = ceil(_TASKS_PER_WORKER * self.worker_count / len(folds))
            for offset in range(min(step, len(groups))):
                indices = [i for group in groups[offset::step] for i, _ in group]
                task_requests = {index: requests[index, fold] for index in indices}
                yield Task(fold, self.splits[fold], task_requests)

    def _run_tasks(
        self, tasks: Iterator[Task]
    ) -> Iterator[tuple[FitKey, FitResult[T]]]:
        if self.worker_count == 1:
            for task in tasks:
                yield from _iter_results(self.context, task, None)
            return
        run = delayed(_run_task)
        calls = [run(self.remote_context, task, self.concurrency) for task in tasks]
        if self.client is not None and len(calls) > 1:
            # Dask starts a task only on a worker that holds its input, and drops the
            # replicas that no task is using. So each round restores them.
            self.client.replicate([self.remote_context], n=len(calls))
        for results, warning_log in self.pool(calls):
            issue_warnings(warning_log)
            yield from results.items()


@contextmanager
def _show_progress(total: int, verbose: int) -> Iterator[Callable[[], object]]:
    """Yield the function that counts one more score."""
    if not verbose:
        yield lambda: None
        return
    with import_extra("tqdm.auto", "progress").tqdm(total=total, unit="score") as bar:
        yield bar.update
        bar.total = bar.n  # A schedule may skip fits.


def _run_task(
    context: EvaluationContext[T], task: Task, concurrency: int | dict[str, int]
) -> tuple[FitResults[T], WarningLog]:
    """Run on a worker. `concurrency` counts tasks: in all, or per Dask worker."""
    if isinstance(concurrency, dict):
        from distributed import get_worker

        host = urlsplit(get_worker().address).hostname
        counts = concurrency.items()
        concurrency = sum(n for url, n in counts if urlsplit(url).hostname == host)
    thread_count = max(1, joblib.cpu_count() // max(1, concurrency))
    with record_warnings() as warning_log:
        return dict(_iter_results(context, task, thread_count)), warning_log


def _iter_results(
    context: EvaluationContext[T], task: Task, thread_count: int | None
) -> Iterator[tuple[FitKey, FitResult[T]]]:
    """Take the task's fold out of the data, and fit its candidates on it."""
    estimator = context.estimator
    X, y, params, groups = context.data
    train, test = task.split
    rows = [test, train] if context.predicts_training_rows else [test]
    X_train = take_features(estimator, X, train, train)
    X_tests = [take_features(estimator, X, indices, train) for indices in rows]
    row_count, predict_params = np.shape(y)[0], get_predict_params(estimator, params)
    fold = Fold(
        FitInputs(X_train, take_rows(y, train), take_params(params, row_count, train)),
        X_tests,
        [take_params(predict_params, row_count, indices) for indices in rows],
        take_rows(y, test),
    )
    candidates = [
        Candidate(index, estimator, context.candidates[index], request)
        if isinstance(request, StoppingRule)
        else Candidate(index, estimator, context.candidates[index] | request)
        for index, request in task.requests.items()
    ]
    fitter = FoldFitter(
        lambda y_pred, model: context.reduce(FoldOutput(rows, X_tests, y_pred, model)),
        thread_count,
        copies_data=len(candidates) > 1,
        shares_work=context.shares_work,
        raise_errors=context.raise_errors,
    )
    with use_row_groups(groups and groups._replace(codes=groups.codes[train])):
        for index, result in fitter.fit_candidates(candidates, fold):
            yield (index, task.fold_index), result
