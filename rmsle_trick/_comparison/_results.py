"""Turn a finished comparison into a leaderboard's entries and notes."""

from time import perf_counter

import numpy as np

from .._core._delegation import LogScaleRegressor
from .._core._estimators import clone_estimator, get_final_estimator
from .._core._typing import FloatArray
from ._blend import LogBlendRegressor
from ._blending import HeldOutPredictions
from ._defaults import MAX_TREES
from ._leaderboard import Entry, RowDetails
from ._models import BLEND_NAME
from ._schedule import TIME_TOLERANCE, Comparison

# Rounding the scores lets a single model win a tie with a blend of that model alone.
_TIE_DECIMALS = 10


def collect_results(
    comparison: Comparison,
) -> tuple[tuple[Entry, ...], dict[tuple[str, str], RowDetails]]:
    """Return the entries from best to worst, and their details by name and target."""
    candidates = comparison.candidates
    rows = {i: _summarize_candidate(comparison, i) for i in comparison.runners}
    _, *errors = (row.error for row in rows.values())  # The first is the constant's.
    if all(errors):
        raise ValueError(f"Every model failed. The first error: {errors[0]}")
    finalists = comparison.select_finalists()
    for index in set(comparison.get_members()) - set(finalists):
        rows[index] = rows[index]._replace(note="no time to refit")
    keys = [candidates[index].key for index in finalists]

    details = {}
    for index, row in rows.items():
        if not isinstance(get_final_estimator(row.estimator), LogScaleRegressor):
            # A blend of one only clips at 0, as the scores do.
            blend = LogBlendRegressor([(candidates[index].name, row.estimator)])
            row = row._replace(estimator=blend)
        details[candidates[index].key] = row
    held_out = comparison.get_predictions(finalists)
    if (logs := held_out.cross_predict()) is not None:
        weights = comparison.fit_weights(finalists)
        members = [
            ("{} ({})".format(*candidates[i].key), rows[i].estimator) for i in weights
        ]
        keys.append((BLEND_NAME, "log"))
        details[keys[-1]] = RowDetails(
            LogBlendRegressor(members, list(weights.values())),
            [scores.rmsle for scores in comparison.score_folds(held_out, logs)],
            _scatter_predictions(comparison, held_out, logs),
            sum(rows[index].seconds for index in weights),
        )
    best = min(keys, key=lambda key: round(np.mean(details[key].losses), _TIE_DECIMALS))

    def get_rank(key: tuple[str, str]) -> tuple[bool, float]:
        """Compare a row with the winner on the folds that the row ran."""
        losses = details[key].losses
        reference = sum(details[best].losses[: len(losses)])
        return key != best, sum(losses) / (reference or 1) if losses else np.inf

    gains, entries = _compute_gains(comparison), []
    for key in sorted(details, key=get_rank):
        row, gain = details[key], gains.get(key, np.nan)
        losses = np.array(row.losses or [np.nan])
        mean, spread = float(losses.mean()), float(losses.std())
        entries.append(Entry(*key, mean, spread, gain, row.seconds, row.error))
    return tuple(entries), details


def describe_time_limit(comparison: Comparison) -> list[str]:
    """Return notes on the work that the time limit prevented, and on exceeding it."""
    candidates, limit, notes = comparison.candidates, comparison.time_limit, []
    finished = {candidates[index].key for index in comparison.runners}
    keys = dict.fromkeys(c.key for c in candidates if c.key not in finished)
    if skipped := "; ".join(f"{name} ({target})" for name, target in keys):
        notes.append(f"time_limit={limit:g} left no time for: {skipped}.")
    count = len(comparison.runner.get_results(comparison.get_members()[0]))
    if count < (total := comparison.fold_count):
        notes.append(f"time_limit={limit:g} allowed {count} of {total} folds.")
    seconds = perf_counter() - comparison.start_time
    if seconds > limit * (1 + TIME_TOLERANCE):
        notes.append(
            f"time_limit={limit:g} was exceeded: a fit that could not be "
            f"interrupted and the refit ended after {seconds:.3g} seconds."
        )
    return notes


def _summarize_candidate(comparison: Comparison, index: int) -> RowDetails:
    candidate, runner = comparison.candidates[index], comparison.runners[index]
    results = runner.get_results(index)
    pipeline = clone_estimator(candidate.get_pipeline())
    if tree_counts := results[0].tree_counts:
        count_param = runner.early_stopping[index].count_param
        count = tree_counts[0]
        if candidate.refit_factor > 1:
            count = min(round(candidate.refit_factor * count), MAX_TREES)
        pipeline.set_params(**{count_param: count})
    estimator = pipeline if candidate.encoder else pipeline[-1]
    seconds = sum(result.fit_time + result.score_time for result in results)
    note = candidate.note
    if any(result.is_interrupted for result in results):
        note = "interrupted by time_limit"
    elif runner is not comparison.runner:
        train, _ = runner.executor.splits[-1]
        note = f"both targets compared on a sample of {len(train):,} rows"
    if error := next((result.error for result in results if result.error), None):
        if candidate.note == "encoded":
            error = f"Behind a TableEncoder: {error}"
        return RowDetails(estimator, [], np.empty(0), seconds, note, error)
    losses = [scores.rmsle for scores in runner.get_values(index)]
    held_out = comparison.get_predictions([index])
    predictions = _scatter_predictions(comparison, held_out, held_out.logs[0])
    return RowDetails(estimator, losses, predictions, seconds, note)


def _scatter_predictions(
    comparison: Comparison, held_out: HeldOutPredictions, logs: FloatArray
) -> FloatArray:
    """Return each row's held-out prediction in original units, or else NaN."""
    scattered = np.full(comparison.scorer.targets.shape, np.nan)
    scattered[held_out.rows] = np.expm1(logs)
    return scattered


def _compute_gains(comparison: Comparison) -> dict[tuple[str, str], float]:
    """Return the share of each raw loss that the log removes, on the same rows."""
    gains = {}
    for raw, runner in comparison.runners.items():
        log = comparison.find_log_index(raw)
        if log is None or log == raw or any(map(runner.has_failed, (raw, log))):
            continue
        pairs = zip(runner.get_values(raw), runner.get_values(log), strict=False)
        raw_loss, log_loss = np.sum([(a.rmsle, b.rmsle) for a, b in pairs], axis=0)
        if raw_loss:
            gains[comparison.candidates[log].key] = float(1 - log_loss / raw_loss)
    return gains
