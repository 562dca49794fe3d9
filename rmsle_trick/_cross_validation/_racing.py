"""Eliminate candidates fold by fold, and restore them if the leader then does worse."""

import numpy as np

from .._core._typing import BoolArray, FloatArray
from ._early_stopping import CandidateRunner
from ._scoring import FoldScores

# A standard error from fewer batches of rows is too uncertain to decide anything.
_MIN_BATCHES = 20
# Standard errors by which a candidate must trail the leader to be eliminated, and by
# which the winner must then trail it to restore it.
_ELIMINATION_ERRORS, _RESTORE_ERRORS = 3, 2
# Once two candidates have confirmed that the other folds are hard, restoring one also
# takes this factor of RMSLE.
_RESTORE_MARGIN = 1.2
# Ordered or grouped folds differ by more than their rows' noise, so this many must
# agree, and the mean gap must be this many times its spread between folds.
_MIN_AGREEING_FOLDS, _MIN_GAP_RATIO = 2, 2
# From this many candidates, only this share survives each exchangeable fold. A quarter
# is about a tenth faster, but can lose 1% of RMSLE.
_MIN_RANKED_CANDIDATES, _SURVIVOR_SHARE = 10, 1 / 3


def race_candidates(runner: CandidateRunner[FoldScores], exchangeable: bool) -> None:
    """Run fold after fold on the survivors. `exchangeable` folds are random samples."""
    indices = list(range(runner.candidate_count))
    prunes_by_rank = exchangeable and len(indices) >= _MIN_RANKED_CANDIDATES
    active = indices
    for fold_count in range(1, len(runner.fold_order)):
        if len(active) > 1:
            runner.run_folds(active, fold_count)
            active = [index for index in active if not runner.has_failed(index)]
            active = _select_survivors(runner, active, exchangeable, prunes_by_rank)
    runner.run_folds(active)
    while (restored := _find_restorable(runner)) is not None:
        runner.run_folds([restored])
    runner.run_folds(filter(runner.has_failed, indices))


def is_significantly_worse(
    batches: list[FloatArray],
    exchangeable: bool,
    threshold: float = _ELIMINATION_ERRORS,
) -> BoolArray:
    """Return which candidates are `threshold` standard errors behind the leader.

    `batches` has shape (n_candidates, n_batches) for each fold.
    """
    leader = np.argmin(sum(fold.sum(axis=1) for fold in batches))
    differences = [fold - fold[leader] for fold in batches]
    gaps = np.array([d.sum(axis=1) for d in differences])
    errors = np.array([_compute_standard_errors(d) for d in differences])
    is_worse = gaps.sum(axis=0) > threshold * np.linalg.norm(errors, axis=0)
    if exchangeable:
        return is_worse
    agreement_counts = (gaps > threshold * errors).sum(axis=0)
    spread = gaps.std(axis=0, ddof=min(1, len(gaps) - 1))
    is_worse &= agreement_counts >= _MIN_AGREEING_FOLDS
    return is_worse & (gaps.mean(axis=0) > _MIN_GAP_RATIO * spread)


def _select_survivors(
    runner: CandidateRunner[FoldScores],
    indices: list[int],
    exchangeable: bool,
    prunes_by_rank: bool,
) -> list[int]:
    if not indices:
        return []
    folds = zip(*map(runner.get_values, indices), strict=True)
    batches = [np.array([scores.batches for scores in fold]) for fold in folds]
    is_eliminated = is_significantly_worse(batches, exchangeable)
    if prunes_by_rank and batches[0].shape[1] >= _MIN_BATCHES:
        totals = np.hstack(batches).sum(axis=1)
        survivor_count = max(1, round(_SURVIVOR_SHARE * len(totals)))
        is_eliminated |= totals > np.sort(totals)[survivor_count - 1]
    return np.array(indices)[~is_eliminated].tolist()


def _find_restorable(runner: CandidateRunner[FoldScores]) -> int | None:
    """Return the best eliminated candidate whose loss to the winner is now in doubt."""
    indices = [i for i in range(runner.candidate_count) if not runner.has_failed(i)]
    values = {index: runner.get_values(index) for index in indices}
    losses = {index: np.array([v.rmsle for v in values[index]]) for index in indices}
    finished = [i for i in indices if len(losses[i]) == len(runner.fold_order)]
    winner = min(finished, key=lambda index: losses[index].mean(), default=None)
    margin = 1 if len(finished) == 1 else _RESTORE_MARGIN
    for index in sorted(set(indices) - set(finished), key=lambda i: losses[i].mean()):
        if winner is None:
            return index
        loss, count = losses[index].mean(), len(losses[index])
        errors = [
            _compute_standard_errors(np.array([v.batches])) for v in values[index]
        ]
        # The winner's other folds are worse than sampling noise explains.
        bound = margin * loss + _RESTORE_ERRORS * np.linalg.norm(errors) / count
        winner_loss = np.mean([v.rmsle for v in runner.get_values(winner, count)])
        if bound < losses[winner].mean() or loss < winner_loss:
            return index
    return None


def _compute_standard_errors(batches: FloatArray) -> FloatArray:
    """Return the standard error of each row's sum, an RMSLE or a difference of two."""
    count = batches.shape[1]
    if count < _MIN_BATCHES:
        return np.full(len(batches), np.inf)
    # Halved, because a square root moves half as much as its argument.
    return batches.std(axis=1, ddof=1) * np.sqrt(count) / 2
