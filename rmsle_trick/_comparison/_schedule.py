"""Decide which rows of a leaderboard run on which folds."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.dummy import DummyRegressor
from sklearn.pipeline import Pipeline

from .._core._regressor import LogTargetRegressor
from .._core._typing import Params
from .._cross_validation._early_stopping import (
    CandidateRunner,
    EarlyStopping,
    plan_early_stopping,
)
from .._cross_validation._executor import FoldExecutor, FoldOutput
from .._cross_validation._params import clone_with_params
from .._cross_validation._racing import is_significantly_worse
from .._cross_validation._scoring import FoldScorer, FoldScores
from ._blending import FoldPredictions, fit_blend_weights
from ._models import CONSTANT_NAME, ModelSpec

# Every row is a candidate of this Pipeline, so rows with one encoder share its fits.
TEMPLATE = Pipeline([("encode", "passthrough"), ("model", DummyRegressor())])
_STANDARD_ERRORS = 2


class Row(NamedTuple):
    name: str
    target: Literal["raw", "log"]
    spec: ModelSpec

    def get_params(self) -> Params:
        model = self.spec.model
        encoder = "passthrough" if self.spec.encoder is None else self.spec.encoder
        return {
            "encode": encoder,
            "model": model if self.target == "raw" else LogTargetRegressor(model),
        }

    def get_early_stopping(self) -> EarlyStopping | None:
        if self.spec.stopping_rounds is None:
            return None
        pipeline = clone_with_params(TEMPLATE, self.get_params())
        return plan_early_stopping(pipeline, self.spec.stopping_rounds)

    def create_estimator(self, tree_counts: Sequence[int]) -> BaseEstimator:
        pipeline = clone_with_params(TEMPLATE, self.get_params())
        if (early_stopping := self.get_early_stopping()) and tree_counts:
            pipeline.set_params(**{early_stopping.count_param: tree_counts[0]})
        return pipeline[-1] if self.spec.encoder is None else pipeline


class Comparison:
    """The schedule of compare_models, which afterwards holds the results."""

    runner: CandidateRunner[FoldScores]

    def __init__(
        self,
        rows: list[Row],
        fallbacks: list[Row],
        scorer: FoldScorer,
        stops_beaten_rows: bool,
        exchangeable: bool,
    ) -> None:
        """`fallbacks` are the same rows behind an encoder."""
        self.rows, self.scorer = [*rows, *fallbacks], scorer
        self.stops_beaten_rows, self.exchangeable = stops_beaten_rows, exchangeable
        # The indices of the rows that the leaderboard shows.
        self.indices = list(range(len(rows)))

    def run_schedule(self, executor: FoldExecutor[FoldScores]) -> None:
        rules = {
            i: rule
            for i, row in enumerate(self.rows)
            if (rule := row.get_early_stopping())
        }
        self.runner = runner = CandidateRunner(executor, rules)
        runner.run_folds(self.indices, 1)
        self._replace_failed_rows()
        active = self.indices
        for fold_count in range(
            1, len(runner.fold_order) if self.stops_beaten_rows else 0
        ):
            runner.run_folds(active, fold_count)
            active = self._select_unbeaten(
                [i for i in active if not runner.has_failed(i)]
            )
        runner.run_folds(active)
        if any(map(runner.has_failed, active)):  # It may have been the reason to stop.
            runner.run_folds(self.indices)
        runner.select_tree_counts()

    def get_predictions(self, indices: list[int]) -> list[FoldPredictions]:
        """Return these rows' held-out predictions, for the folds that all have run."""
        splits, output_shape = (
            self.runner.executor.splits,
            self.scorer.targets.shape[1:],
        )
        folds = zip(
            self.runner.fold_order, *map(self.runner.get_values, indices), strict=False
        )
        return [
            FoldPredictions(
                splits[fold][1],
                np.log1p(
                    [np.reshape(v.y_pred, (-1, *output_shape)).clip(0) for v in values],
                    dtype=float,
                ),
            )
            for fold, *values in folds
        ]

    def score_predictions(
        self, fold: FoldPredictions, y_pred: np.ndarray
    ) -> FoldScores:
        return self.scorer(FoldOutput([fold.rows], [], [y_pred], None))

    def _replace_failed_rows(self) -> None:
        """Use a model's fallback rows if only its own rows fail on the first fold."""
        fallbacks = range(len(self.indices), len(self.rows))
        failed = {self.rows[i].name for i in self.indices if self.runner.has_failed(i)}
        tried = [index for index in fallbacks if self.rows[index].name in failed]
        self.runner.run_folds(tried, 1)
        still_failed = {self.rows[i].name for i in tried if self.runner.has_failed(i)}
        replacements = {
            self.rows[i][:2]: i for i in tried if self.rows[i].name not in still_failed
        }
        self.indices = [replacements.get(self.rows[i][:2], i) for i in self.indices]

    def _select_unbeaten(self, indices: list[int]) -> list[int]:
        """Drop the rows that the blend so far clearly beats, unless it needs them."""
        members = [i for i in indices if self.rows[i].target == "log"]
        if not members:
            return indices
        folds = self.get_predictions(members)
        weights = fit_blend_weights(
            folds, np.log1p(self.scorer.targets), self.scorer.weights
        )
        blend = [self.score_predictions(f, f.blend_predictions(weights)) for f in folds]
        by_fold = zip(*map(self.runner.get_values, indices), blend, strict=True)
        batches = [np.array([scores.batches for scores in fold]) for fold in by_fold]
        is_beaten = is_significantly_worse(batches, self.exchangeable, _STANDARD_ERRORS)
        needed = np.array(members)[weights > 0].tolist()
        return [
            index
            for index, is_out in zip(indices, is_beaten, strict=False)
            if not is_out or index in needed or self.rows[index].name == CONSTANT_NAME
        ]
