"""Fit many candidates on one fold, doing the work that they share once.

Each stage of an estimator (a Pipeline's preprocessors, the wrapper, the final model)
groups the candidates that agree on it, runs once per group and passes its output on.
If a shared stage fails, its candidates are fitted separately, so that each succeeds or
fails as it would alone.
"""

from collections.abc import Callable, Hashable, Iterator
from copy import deepcopy
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline

from .._core._estimators import (
    clone_estimator,
    get_final_estimator,
    get_final_step,
)
from .._core._fitting import (
    FitInputs,
    fit_estimator,
    forward_inputs,
    get_final_params,
    intercept_fit,
)
from .._core._regressor import LogTargetRegressor
from .._core._routing import transform_features
from .._core._typing import Features, Params
from .._core._utils import warn_user
from .._core._validation._rows import copy_rows
from ._libraries import get_search_adapter, limit_threads
from ._libraries._path import PathInputs, PathStrategy, StoppingRule
from ._params import clone_with_params, group_by, make_params_key, omit_param
from ._stages import (
    Candidate,
    Fold,
    Stage,
    WrapperStage,
    is_standard,
    prefix_weights,
    resolve_structure,
    split_pipeline_params,
    split_wrapper_params,
)


class Prediction(NamedTuple):
    outputs: list[ArrayLike]  # One per test table.
    # The fitted estimator, unless any work was shared.
    model: BaseEstimator | None = None
    tree_count: int = 0
    # Whether a separate fit with that tree count gives the same outputs.
    is_exact: bool = True
    # Whether the next prediction needs further fitting.
    is_incremental: bool = False


class CandidateFit(NamedTuple):
    """One candidate on one fold. `predictions` is lazy, and empty after an `error`."""

    candidate_index: int
    predictions: Iterator[Prediction]
    fit_time: float
    fit_count: int = 1
    error: Exception | None = None


@dataclass
class FoldFitter:
    """Fits the candidates of one fold, stage by stage."""

    thread_count: int | None
    # Whether to copy the data for each fit, since a model may change it in place.
    copies_data: bool
    # False if the caller needs each candidate's own fitted estimator.
    shares_work: bool = True

    def fit_candidates(
        self, candidates: list[Candidate], fold: Fold
    ) -> Iterator[CandidateFit]:
        """Yield each candidate's fit. Consume its predictions before the next."""
        resolved = [resolve_structure(candidate, fold) for candidate in candidates]
        for group in group_by(
            resolved, lambda c: (id(c.estimator), c.stopping is None)
        ):
            estimator, stops_early = group[0].estimator, group[0].stopping is not None
            names = {name for candidate in group for name in candidate.params}
            strategy = get_search_adapter(estimator).get_path_strategy(estimator, names)
            can_share = self.shares_work and (strategy or is_standard(estimator))
            prefixed_fold = prefix_weights(estimator, fold)
            if not (stops_early or can_share):
                fits: Iterator[CandidateFit] = self._fit_separately(
                    group, prefixed_fold
                )
            elif strategy:
                fits = self._fit_paths(strategy, group, fold)
            elif isinstance(estimator, Pipeline):
                fits = self._fit_stage(
                    split_pipeline_params, self._fit_preprocessors, group, prefixed_fold
                )
            else:
                fits = self._fit_stage(
                    split_wrapper_params, self._prepare_wrapper, group, fold
                )
            if stops_early and not can_share:
                fits = map(_mark_inexact, fits)
            yield from fits

    def _fit_separately(
        self,
        candidates: list[Candidate],
        fold: Fold,
        shared_error: Exception | None = None,
    ) -> Iterator[CandidateFit]:
        for candidate in candidates:
            if shared_error is not None and candidate.stopping is not None:
                # Early stopping has no fallback.
                yield CandidateFit(
                    candidate.candidate_index, iter(()), 0, error=shared_error
                )
                continue
            fit = self._fit_candidate(candidate, fold)
            if shared_error is not None:
                predictions = _warn_on_success(fit.predictions, shared_error)
                fit = fit._replace(predictions=predictions)
            yield fit

    def _fit_candidate(self, candidate: Candidate, fold: Fold) -> CandidateFit:
        start, index = perf_counter(), candidate.candidate_index
        fold = self._copy_fold(fold)
        try:
            model = clone_with_params(candidate.estimator, candidate.params)
            self._limit_threads(model)
            fit_estimator(model, fold.inputs)
        except Exception as error:
            return CandidateFit(index, iter(()), perf_counter() - start, error=error)
        return CandidateFit(
            index, _iter_prediction(model, fold), perf_counter() - start
        )

    def _fit_stage(
        self,
        split_params: Callable[[Candidate], tuple[Params, Candidate]],
        run_stage: Callable[[BaseEstimator, Params, Fold], Stage],
        candidates: list[Candidate],
        fold: Fold,
    ) -> Iterator[CandidateFit]:
        """Run a stage once per distinct setting, then fit the stages that follow."""
        for group in group_by(
            candidates, lambda c: make_params_key(split_params(c)[0])
        ):
            start = perf_counter()
            try:
                stage = run_stage(group[0].estimator, split_params(group[0])[0], fold)
            except Exception as error:
                yield from self._fit_separately(group, fold, error)
                continue
            seconds = (perf_counter() - start) / len(group)
            members = [
                member._replace(estimator=stage.estimator)
                if member.estimator is None
                else member
                for _, member in map(split_params, group)
            ]
            for fit in self.fit_candidates(members, stage.fold):
                predictions = _postprocess(fit.predictions, stage)
                yield fit._replace(
                    predictions=predictions, fit_time=fit.fit_time + seconds
                )

    def _fit_preprocessors(
        self, estimator: Pipeline, params: Params, fold: Fold
    ) -> Stage:
        prefix, final_estimator = get_final_step(estimator)
        if not hasattr(final_estimator, "fit") or isinstance(final_estimator, str):
            params = {**params, prefix.removesuffix("__"): DummyRegressor()}
        pipeline = clone_with_params(estimator, params)
        self._limit_threads(pipeline)
        inputs, X_tests, *_ = self._copy_fold(fold)
        captured = []

        def capture(X: Features, y: ArrayLike, **final_params: object) -> None:
            captured.append(forward_inputs(pipeline, inputs, X, y, final_params))

        with intercept_fit(get_final_estimator(pipeline), capture):
            pipeline.fit(inputs.X, inputs.y, **inputs.params)
        X_tests = [transform_features(pipeline, X) for X in X_tests]
        return Stage(
            final_estimator, fold._replace(inputs=captured[0], X_tests=X_tests)
        )

    def _prepare_wrapper(
        self, estimator: LogTargetRegressor, params: Params, fold: Fold
    ) -> Stage:
        wrapper = WrapperStage()
        wrapper.__dict__.update(vars(clone_with_params(estimator, params)))
        return wrapper.prepare_fold(fold)

    def _fit_paths(
        self, strategy: PathStrategy, candidates: list[Candidate], fold: Fold
    ) -> Iterator[CandidateFit]:
        """Fit once per group of candidates that differ only in `strategy.param`."""
        # Copying an unfitted clone is several times faster than cloning again.
        base = clone_estimator(candidates[0].estimator)
        cache: dict[Hashable, object] = {}
        default = strategy.get_value(base)
        log_y_test = None
        if fold.inputs.maxima is not None and "sample_weight" not in fold.inputs.params:
            log_y_test = np.log1p(np.asarray(fold.y_test, float))

        def get_key(candidate: Candidate) -> Hashable:
            if candidate.stopping is not None:
                return candidate.candidate_index
            return make_params_key(omit_param(candidate.params, strategy.param))

        for group in group_by(candidates, get_key):
            start, outputs, stopping = perf_counter(), None, group[0].stopping
            values = [c.params.get(strategy.param, default) for c in group]
            try:
                model = deepcopy(base).set_params(**clone(group[0].params, safe=False))
                self._limit_threads(model)
                X, y = fold.inputs.X, np.asarray(fold.inputs.y)
                params = get_final_params(model, fold.inputs)
                inputs = PathInputs(
                    X,
                    y,
                    params,
                    fold.X_tests,
                    fold.predict_params,
                    cache,
                    stopping,
                    log_y_test,
                )
                if stopping is not None:
                    checkpoints = _iter_checkpoints(strategy, model, stopping, inputs)
                    yield CandidateFit(
                        group[0].candidate_index, checkpoints, perf_counter() - start
                    )
                    continue
                if strategy.is_exact(model, values, inputs):
                    ascending = sorted(set(values))
                    path = strategy.iter_predictions(model, ascending, inputs)
                    outputs = dict(zip(ascending, path, strict=True))
            except Exception as error:
                yield from self._fit_separately(group, fold, error)
                continue
            if outputs is None:
                yield from self._fit_separately(group, fold)
                continue
            seconds_per_unit = (perf_counter() - start) / sum(
                map(strategy.get_cost, values)
            )
            for candidate, value in zip(group, values, strict=True):
                predictions = iter([Prediction(outputs[value])])
                seconds = seconds_per_unit * strategy.get_cost(value)
                fit_count = int(candidate is group[0])
                yield CandidateFit(
                    candidate.candidate_index, predictions, seconds, fit_count
                )

    def _limit_threads(self, estimator: BaseEstimator) -> None:
        if self.thread_count is not None:
            limit_threads(estimator, self.thread_count)

    def _copy_fold(self, fold: Fold) -> Fold:
        X, y, params, validation, maxima = fold.inputs
        # Callbacks have state, and threads of one process would share it.
        params = {
            k: deepcopy(v) if k.endswith("callbacks") else v for k, v in params.items()
        }
        if not self.copies_data:
            return fold._replace(inputs=fold.inputs._replace(params=params))
        if validation is not None:
            validation = validation._replace(X=copy_rows(validation.X))
        params = {key: copy_rows(value) for key, value in params.items()}
        inputs = FitInputs(copy_rows(X), copy_rows(y), params, validation, maxima)
        return fold._replace(inputs=inputs, X_tests=list(map(copy_rows, fold.X_tests)))


def _iter_checkpoints(
    strategy: PathStrategy,
    model: BaseEstimator,
    stopping: StoppingRule,
    inputs: PathInputs,
) -> Iterator[Prediction]:
    """Predict at growing intervals, up to the model's own tree count."""
    limit, counts = int(strategy.get_value(model)), [1]
    while (count := counts[-1]) < limit:
        # A checkpoint costs a prediction. Each step is at most a fifth of the count, so
        # that no minimum is missed, and half of the stopping rounds.
        step = min(
            count // 5, max(stopping.rounds // 5, count // 20), stopping.rounds // 2
        )
        counts.append(min(count + max(1, step), limit))
    is_exact = strategy.is_exact(model, [limit], inputs)
    is_incremental = is_exact and strategy.is_incremental
    iter_path = strategy.iter_predictions if is_exact else strategy.iter_truncated_fits
    for count, outputs in zip(counts, iter_path(model, counts, inputs), strict=False):
        yield Prediction(list(outputs), None, count, is_exact, is_incremental)


def _mark_inexact(fit: CandidateFit) -> CandidateFit:
    return fit._replace(
        predictions=(p._replace(is_exact=False) for p in fit.predictions)
    )


def _iter_prediction(model: BaseEstimator, fold: Fold) -> Iterator[Prediction]:
    tests = zip(fold.X_tests, fold.predict_params, strict=True)
    # The user could not request these for predict, so they bypass metadata routing.
    has_params = any(fold.predict_params)
    with config_context(enable_metadata_routing=False if has_params else None):
        outputs = [model.predict(X, **params) for X, params in tests]
    yield Prediction(outputs, model)


def _warn_on_success(
    predictions: Iterator[Prediction], shared_error: Exception
) -> Iterator[Prediction]:
    for prediction in predictions:
        message = (
            f"A shared fit failed with {shared_error!r}, but separate fits succeeded. "
            "The scores are right, but the search is slower; please report this."
        )
        warn_user("shared fit", RuntimeWarning(message))
        yield prediction


def _postprocess(
    predictions: Iterator[Prediction], stage: Stage
) -> Iterator[Prediction]:
    for prediction in predictions:
        if stage.postprocess is not None:
            outputs = list(map(stage.postprocess, prediction.outputs))
            prediction = prediction._replace(outputs=outputs)
        yield prediction
