"""Lay out a search's results, and report its failures, as GridSearchCV does."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.exceptions import FitFailedWarning

from .._core._typing import BoolArray, FloatArray, Params
from .._core._utils import warn_user
from .._cross_validation._executor import FitResults
from .._cross_validation._scoring import FoldScores


def build_cv_results(
    results: FitResults[FoldScores],
    candidates: list[Params],
    fold_count: int,
    error_score: float | str,
) -> Params:
    """Return `cv_results_`, with the mask of dropped candidates under "dropped"."""
    shape = len(candidates), fold_count
    fit_times, score_times = np.full((2, *shape), np.nan)
    # By scorer's name, and 0 for the test rows or 1 for the training rows.
    scores: dict[tuple[str, int], FloatArray] = defaultdict(
        lambda: np.full(shape, np.nan)
    )
    for key, result in results.items():
        fit_times[key], score_times[key] = result.fit_time, result.score_time
        for part, named in enumerate([] if result.error else result.values[0].scores):
            for name, score in named.items():
                scores[name, part][key] = score
    table: Params = {}
    for name, times in (("fit_time", fit_times), ("score_time", score_times)):
        table[f"mean_{name}"] = np.nanmean(times, axis=1)
        table[f"std_{name}"] = np.nanstd(times, axis=1)
    for name in dict.fromkeys(name for params in candidates for name in params):
        table[f"param_{name}"] = _build_param_column(candidates, name)
    table["params"] = candidates
    was_run, failed = ~np.isnan(fit_times), [k for k, r in results.items() if r.error]
    names = list(dict.fromkeys(name for name, _ in scores))
    for name, part in sorted(scores, key=lambda key: names.index(key[0])):
        values, label = scores[name, part], f"{('test', 'train')[part]}_{name}"
        for key in failed:
            values[key] = error_score
        table.update({f"split{i}_{label}": values[:, i] for i in range(fold_count)})
        table[f"mean_{label}"], table[f"std_{label}"] = values.mean(1), values.std(1)
        if not part:
            table[f"rank_{label}"] = _compute_ranks(values, was_run)
    table["dropped"] = ~was_run.all(axis=1)
    return table


def report_failures(results: FitResults[FoldScores], error_score: float | str) -> None:
    fit_errors = [r.error for r in results.values() if r.fit_failed]
    scoring_errors = [r.error for r in results.values() if r.error and not r.fit_failed]
    details = _format_errors(fit_errors + scoring_errors)
    if len(fit_errors) == len(results):
        raise ValueError(f"All the {len(results)} fits failed.{details}")
    if len(fit_errors) + len(scoring_errors) == len(results):
        raise ValueError(f"No candidate could be scored.{details}")
    for errors, description, category in (
        (fit_errors, "fits failed", FitFailedWarning),
        (scoring_errors, "scorings failed", UserWarning),
    ):
        if errors:
            message = (
                f"{len(errors)} {description} out of a total of {len(results)}. "
                f'Their score is set to {error_score}; error_score="raise" gives '
                f"a traceback.{_format_errors(errors)}"
            )
            warn_user(description, category(message))


def _format_errors(errors: Sequence[str | None]) -> str:
    return "".join(f"\n{n} times: {error}" for error, n in Counter(errors).items())


def _compute_ranks(scores: FloatArray, was_run: BoolArray) -> NDArray[np.int32]:
    """Rank by the folds completed, then by the mean over them. NaN comes last."""
    means = np.where(was_run, scores, 0).sum(axis=1) / was_run.sum(axis=1)
    fold_counts = np.where(np.isnan(means), 0, was_run.sum(axis=1))
    within = rankdata(-np.nan_to_num(means), "min")
    return rankdata(within - fold_counts * (len(scores) + 1), "min").astype(np.int32)


def _build_param_column(candidates: list[Params], name: str) -> np.ma.MaskedArray:
    values = [params[name] for params in candidates if name in params]
    is_numeric = all(isinstance(v, (int, float, np.number)) for v in values)
    dtype = np.array(values).dtype if is_numeric else object
    column = np.ma.masked_all(len(candidates), dtype)
    for i, params in enumerate(candidates):
        if name in params:
            column[i] = params[name]
    return column
