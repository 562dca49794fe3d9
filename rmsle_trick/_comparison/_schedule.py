"""Decide which candidates run on which folds, within the time limit."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import inf
from time import perf_counter

import numpy as np

from .._core._typing import BoolArray, FloatArray
from .._cross_validation._early_stopping import CandidateRunner, plan_early_stopping
from .._cross_validation._executor import FoldExecutor, FoldOutput
from .._cross_validation._racing import is_significantly_worse
from .._cross_validation._scoring import FoldScorer, FoldScores
from ._blending import HeldOutPredictions
from ._models import ModelCandidate

# A candidate this many standard errors behind is unlikely to win on more folds.
_STANDARD_ERRORS = 2
# Refit times are estimates, so this share of the limit is no reason to drop a member.
TIME_TOLERANCE = 0.1
# The constant is the first candidate, and is never dropped.
_CONSTANT_INDEX = 0

Runner = CandidateRunner[FoldScores]


@dataclass
class Comparison:
    """The schedule of compare_models, which afterwards holds the results.

    Of the executor's splits, the first `fold_count` are the folds. A further one trains
    on a sample, for the candidates that ask for it.
    """

    candidates: list[ModelCandidate]
    # Maps a candidate's index to that of the same model behind an encoder.
    fallbacks: dict[int, int]
    scorer: FoldScorer
    fold_count: int
    prunes_candidates: bool
    exchangeable: bool
    time_limit: float
    start_time: float
    # The runner that holds each finished candidate's results, by its index.
    runners: dict[int, Runner] = field(default_factory=dict)

    def run_schedule(self, executor: FoldExecutor[FoldScores]) -> None:
        """Run one fold of each candidate in order, the samples, and the other folds."""
        rules = {
            index: rule
            for index, c in enumerate(self.candidates)
            if c.stopping_rounds
            and (rule := plan_early_stopping(c.get_pipeline(), c.stopping_rounds))
        }
        self.runner = CandidateRunner(executor, rules, range(self.fold_count))
        train, _ = executor.splits[self.fold_count - 1]
        self.refit_ratio = len(self.scorer.targets) / len(train)
        indices = range(len(self.candidates) - len(self.fallbacks))
        self._run_first_fold([i for i in indices if not self.candidates[i].is_sampled])
        for index in indices:
            if self.candidates[index].is_sampled:
                self._run_sample(index)
        self._run_other_folds()

    def get_members(self) -> list[int]:
        """Return the candidates that ran the most folds without an error."""
        counts = {
            index: len(runner.get_results(index))
            for index, runner in self.runners.items()
            if runner is self.runner and not runner.has_failed(index)
        }
        return [index for index in counts if counts[index] == max(counts.values())]

    def select_finalists(self) -> list[int]:
        """Return members of which each, and the blend, can be refitted in time."""
        members = self.get_members()
        seconds = self._get_remaining_seconds() + TIME_TOLERANCE * self.time_limit
        while self._estimate_refit(members) > seconds and len(members) > 2:
            weights = self.fit_weights(members)
            costs = {i: self._estimate_refit([i]) for i in members[1:]}
            used = [i for i in costs if i in weights]
            if max(costs.values()) > seconds:
                members.remove(max(costs, key=costs.__getitem__))
            elif self._estimate_refit(used) > seconds:
                members.remove(min(used, key=lambda i: weights[i] / costs[i]))
            else:
                break
        return members

    def fit_weights(self, indices: list[int]) -> dict[int, float]:
        """Return the non-zero weights of the best blend of these candidates."""
        weights = self.get_predictions(indices).fit_weights().tolist()
        return {i: weight for i, weight in zip(indices, weights, strict=True) if weight}

    def get_predictions(self, indices: list[int]) -> HeldOutPredictions:
        """Return these candidates' predictions for the folds that they have run."""
        runner, targets = self.runners[indices[0]], self.scorer.targets
        values = [runner.get_values(index) for index in indices]
        tests = [runner.executor.splits[fold][1] for fold in runner.fold_order]
        tests = tests[: len(values[0])]
        rows = np.concatenate(tests)
        y_pred = [np.asarray(v.y_pred, float) for folds in values for v in folds]
        logs = np.log1p(np.concatenate(y_pred, axis=None).clip(0))
        logs = logs.reshape(len(indices), *targets[rows].shape)
        errors = logs - np.log1p(targets[rows])
        if (weights := self.scorer.weights) is not None:
            errors = np.einsum("ij...,j->ij...", errors, np.sqrt(weights[rows]))
        fold_indices = np.repeat(range(len(tests)), list(map(len, tests)))
        return HeldOutPredictions(rows, fold_indices, logs, errors)

    def score_folds(
        self, held_out: HeldOutPredictions, logs: FloatArray
    ) -> list[FoldScores]:
        """Score log-transformed predictions for the rows of `held_out`, by fold."""
        masks = (held_out.fold_indices == i for i in np.unique(held_out.fold_indices))
        return [
            self.scorer(FoldOutput([held_out.rows[m]], [], [np.expm1(logs[m])], None))
            for m in masks
        ]

    def _run_first_fold(self, indices: list[int]) -> None:
        """Run all at once, or under a time limit one by one while they may fit."""
        if self.time_limit == inf:
            self._run_with_fallbacks(indices, inf)
            return
        for index in indices:
            # The new candidate may need a refit too.
            seconds = self._get_spare_seconds() / (1 + self.refit_ratio)
            if len(self.get_members()) < 2 or seconds > self._estimate_fold(index):
                self._run_with_fallbacks([index], seconds)

    def _run_with_fallbacks(self, indices: list[int], max_seconds: float) -> None:
        """Run the first fold. A model that fails gets an encoder, if that helps."""
        runner, names = self.runner, [candidate.name for candidate in self.candidates]
        runner.run_folds(indices, 1, max_seconds)
        failed = {names[i] for i in indices if runner.has_failed(i)}
        retried = (i for i in indices if i in self.fallbacks and names[i] in failed)
        tried = {i: self.fallbacks[i] for i in retried}
        runner.run_folds(tried.values(), 1, max_seconds)
        failed = {names[j] for j in tried.values() if runner.has_failed(j)}
        for i in indices:
            self.runners[i if names[i] in failed else tried.get(i, i)] = runner
        for i, j in tried.items():
            (plain,), (encoded,) = runner.get_results(i), runner.get_results(j)
            if plain.error and encoded.error not in (None, plain.error):
                plain.error = f"{encoded.error}\nWithout a TableEncoder: {plain.error}"

    def _run_sample(self, raw: int) -> None:
        """Compare both targets on the sample. If the raw one wins, run it in full."""
        log = self.find_log_index(raw)
        if log is None or self._get_spare_seconds() < self._estimate_fold(log):
            return
        rules = {i: r for i, r in self.runner.early_stopping.items() if i in (raw, log)}
        runner = CandidateRunner(self.runner.executor, rules, [self.fold_count])
        runner.run_folds([raw, log])
        runner.select_tree_counts()
        self.runners[raw] = runner
        if not (runner.has_failed(raw) or runner.has_failed(log)):
            scores = runner.get_values(log), runner.get_values(raw)
            if self._find_dominated(scores)[0]:
                self._run_first_fold([raw])

    def _run_other_folds(self) -> None:
        """Add one fold at a time for the surviving candidates, while time remains."""
        runner = self.runner
        active = everything = self.get_members()
        is_stepwise = self.prunes_candidates or self.time_limit < inf
        for fold_count in range(2, self.fold_count + 1):
            if self.prunes_candidates:
                active = self._select_survivors(active)
            seconds = self._get_spare_seconds()
            if seconds < sum(map(self._estimate_fold, active)):
                break
            runner.run_folds(active, fold_count if is_stepwise else None, seconds)
            if any(map(runner.has_failed, active)):
                # The failed candidate may have been the reason to prune others.
                runner.run_folds(everything, fold_count)
                active = self.get_members()
        has_time = self._get_spare_seconds() > sum(map(self._estimate_fold, active))
        runner.select_tree_counts(fits_again=has_time)

    def _select_survivors(self, indices: list[int]) -> list[int]:
        """Drop the candidates that the blend so far dominates and does not use."""
        members = [i for i in indices if self.candidates[i].target == "log"]
        if not members:
            return indices
        held_out = self.get_predictions(members)
        weights = held_out.fit_weights()
        scores = list(map(self.runner.get_values, indices))
        # On the rows that gave its weights, the blend would beat even a better model.
        if (logs := held_out.cross_predict()) is not None:
            scores.append(self.score_folds(held_out, logs))
        dominated = self._find_dominated(scores)
        required = {_CONSTANT_INDEX, *np.array(members)[weights > 0]}
        return [i for k, i in enumerate(indices) if i in required or not dominated[k]]

    def _find_dominated(self, scores: Sequence[list[FoldScores]]) -> BoolArray:
        """Given each model's scores by fold, return which are behind the best."""
        folds = zip(*scores, strict=True)
        batches = [np.array([score.batches for score in fold]) for fold in folds]
        return is_significantly_worse(batches, self.exchangeable, _STANDARD_ERRORS)

    def find_log_index(self, index: int) -> int | None:
        """Return the finished candidate with the same model and the log target."""
        key = self.candidates[index].name, "log"
        return next((i for i in self.runners if self.candidates[i].key == key), None)

    def _get_remaining_seconds(self) -> float:
        return self.start_time + self.time_limit - perf_counter()

    def _get_spare_seconds(self) -> float:
        """Return the time that would remain after refitting the blend so far."""
        if self.time_limit == inf or not (members := self.get_members()):
            return self.time_limit
        used = list(self.fit_weights(members))
        return self._get_remaining_seconds() - self._estimate_refit(used)

    def _estimate_refit(self, indices: list[int]) -> float:
        seconds = sum(self.runner.get_results(i)[0].fit_time for i in indices)
        return seconds * self.refit_ratio

    def _estimate_fold(self, index: int) -> float:
        """Return the seconds that one more fold of this candidate needs.

        A new model is taken to be as slow as the slowest so far, unless it can be
        interrupted.
        """
        latest = {i: r for i in self.runners for r in self.runner.get_results(i)}
        seconds = {i: r.fit_time + r.score_time for i, r in latest.items()}
        for known in (index, self.find_log_index(index)):
            if known in seconds:
                return seconds[known]
        seconds.pop(_CONSTANT_INDEX)
        select = min if index in self.runner.early_stopping else max
        return select(seconds.values())
