"""compare_models."""

from math import inf
from numbers import Real
from time import perf_counter

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.utils import check_random_state

from .._core._estimators import iter_nested_params, omit_none
from .._core._typing import CrossValidation, Features, Seed
from .._core._utils import deduplicate_warnings
from .._core._validation._arrays import is_table
from .._core._validation._rows import copy_rows, sample_rows
from .._core._validation._targets import check_weights
from .._cross_validation._executor import evaluate_folds
from .._cross_validation._scoring import FoldScorer
from .._cross_validation._splits import (
    Dataset,
    check_data,
    compute_splits,
    get_fit_targets,
    is_exchangeable,
    is_fold_count,
    make_splitter,
    read_row_groups,
)
from .._tables import TableEncoder, find_date_readers
from ._defaults import LARGE_ROW_COUNT, create_default_models, create_reduced_models
from ._leaderboard import Leaderboard
from ._models import (
    Kinds,
    ModelCandidate,
    Models,
    add_log_targets,
    prepare_user_models,
)
from ._results import collect_results, describe_time_limit
from ._schedule import Comparison

# One in this many rows of a large fold suffices to show which target is better.
_SAMPLE_STEP = 10
# Enough rows to recognise a date column, and quick to parse.
_DATE_SAMPLE_ROWS = 200


def compare_models(
    X: Features,
    y: ArrayLike,
    models: Models | None = None,
    *,
    extra_models: Models | None = None,
    time_limit: float | None = None,
    kinds: Kinds = None,
    cv: CrossValidation = None,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    n_jobs: int | None = None,
    random_state: Seed = None,
    verbose: int = 0,
) -> Leaderboard:
    """Cross-validate models with the raw and the log target, and blend them.

    Parameters
    ----------
    X : table of shape (n_rows, n_features)
        As it was read. Your own models get X untouched, or through a `TableEncoder`
        if they fail on a table's text, dates or missing values.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        Finite targets, 0 or more.
    models : dict or list of regressors, default=None
        Each runs with both targets, unless it takes the log itself. None means
        boosters and smooth ridge models. The best constant is always added.
    extra_models : dict or list of regressors, default=None
        Like `models`, but in addition to the default ones.
    time_limit : float, default=None
        Wall-clock seconds, refit included. The most promising work runs first, and at
        least one model runs. Only a booster that stops early can be interrupted.
    kinds : dict, default=None
        As in `TableEncoder`. If given, your own models get X encoded too, unless they
        have `kinds` of their own.
    cv : int, splitter or iterable of splits, default=None
        A number means shuffled folds; for time, see `GroupTimeSeriesSplit`. None means
        5, of which the default models run one on a large table without `groups`.
    groups : array-like of shape (n_rows,), default=None
        For the splitter. With a number of folds, each group stays in one fold.
    sample_weight : array-like of shape (n_rows,), default=None
        Weights the fits, the scores and the blend.
    n_jobs, verbose
        As in `RMSLESearchCV`. With `time_limit`, the fits run in this process.
    random_state : int or RandomState, default=None
        Seeds the shuffle and the default models.

    Returns
    -------
    Leaderboard
        Prints as a table. Its `best_estimator_` is fitted on all rows.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> X = np.linspace(2, 9, 50).reshape(-1, 1)
    >>> board = compare_models(X, np.exp(X[:, 0]), [Ridge()], random_state=0)
    >>> board.entries[0].target, board.entries[0].rmsle < 0.05
    ('log', True)
    """
    start_time = perf_counter()
    if not (time_limit is None or (isinstance(time_limit, Real) and time_limit > 0)):
        raise ValueError(
            f"time_limit must be a number of seconds above 0; got {time_limit!r}."
        )
    time_limit = float(time_limit or inf)
    X, targets = check_data(X, y, {"groups": groups, "sample_weight": sample_weight})
    row_count = len(targets)
    weights = check_weights(sample_weight, row_count)
    y = get_fit_targets(y, targets)
    splitter = make_splitter(cv, groups is not None, True, random_state)
    splits = compute_splits(splitter, X, targets, {"groups": groups})
    is_named = hasattr(cv, "split") or is_fold_count(cv)
    description = repr(splitter) if is_named else f"{len(splits)} given splits"
    is_shuffled = is_exchangeable(splitter) or getattr(splitter, "shuffle", False)
    notes = _describe_dates(X, kinds) if is_shuffled and is_table(X) else []

    defaults = []
    if models is None:
        row_weights = np.ones(row_count) if weights is None else weights
        defaults = create_default_models(
            X, row_weights, kinds, time_limit, random_state
        )
        if is_table(X) and not is_exchangeable(splitter):
            defaults += create_reduced_models(defaults, X, *splits[-1])
    encoder = TableEncoder(kinds=kinds) if kinds or is_table(X) else None
    candidates, fallbacks = _list_candidates(defaults, models, extra_models, encoder)
    samples = []
    if defaults and row_count >= LARGE_ROW_COUNT:
        if cv is None and groups is None:
            notes.append("Only one fold ran, as X is large. Pass cv=5 to run all.")
            splits = splits[-1:]
        train, test = splits[-1]
        sample = check_random_state(random_state).permutation(train)[::_SAMPLE_STEP]
        samples = [(np.sort(sample), test)]

    scorer = FoldScorer(y, targets, weights, has_batches=True, keeps_predictions=True)
    comparison = Comparison(
        candidates,
        fallbacks,
        scorer,
        fold_count=len(splits),
        prunes_candidates=models is None,
        exchangeable=is_exchangeable(splitter),
        time_limit=time_limit,
        start_time=start_time,
    )
    step_params = {"encode__sample_weight": weights, "model__sample_weight": weights}
    data = Dataset(
        copy_rows(X),
        copy_rows(y),
        omit_none({"sample_weight": copy_rows(weights)}),
        read_row_groups(groups, splitter),
    )
    # The weights' route is fixed here, whatever the models request.
    with config_context(enable_metadata_routing=False), deduplicate_warnings():
        evaluate_folds(
            candidates[0].get_pipeline(),
            [dict(candidate.get_pipeline().steps) for candidate in candidates],
            data._replace(fit_params=omit_none(step_params)),
            [*splits, *samples],
            reduce=scorer,
            # Timed fits run one by one, so workers would only cost their start-up.
            n_jobs=n_jobs if time_limit == inf else 1,
            schedule=comparison.run_schedule,
            verbose=verbose,
        )
        entries, details = collect_results(comparison)
        best = details[entries[0].model, entries[0].target].fit_estimator(data)
    notes += describe_time_limit(comparison)
    description = " ".join(description.split())
    return Leaderboard(entries, best, description, details, data, tuple(notes))


def _list_candidates(
    defaults: list[ModelCandidate],
    models: Models | None,
    extra_models: Models | None,
    encoder: TableEncoder | None,
) -> tuple[list[ModelCandidate], dict[int, int]]:
    """Return the candidates by priority, and the indices of their fallbacks."""
    given = prepare_user_models(models, "models", [])
    names = [candidate.name for candidate in defaults + given]
    given += prepare_user_models(extra_models, "extra_models", names)
    if not defaults + given:
        raise ValueError("models is empty. Pass a list or dict of regressors, or None.")
    if encoder and encoder.kinds:
        given = [_apply_kinds(candidate, encoder) for candidate in given]
    # The user's models may use up a time limit, so two quick defaults go first.
    candidates = add_log_targets([*defaults[:2], *given, *defaults[2:]])
    names, fallbacks = [candidate.name for candidate in given], {}
    for index, candidate in enumerate(list(candidates)):
        if encoder and not encoder.kinds and candidate.name in names:
            fallbacks[index] = len(candidates)
            candidates.append(candidate._replace(encoder=encoder, note="encoded"))
    return candidates, fallbacks


def _apply_kinds(candidate: ModelCandidate, encoder: TableEncoder) -> ModelCandidate:
    """Encode X for a user's model, unless it names columns in `kinds` of its own."""
    parts = iter_nested_params(candidate.model)
    if any(getattr(part, "kinds", None) for _, part in parts):
        return candidate._replace(note="uses its own kinds")
    return candidate._replace(encoder=encoder, note="encoded")


def _describe_dates(X: Features, kinds: Kinds) -> list[str]:
    """Return a note on shuffled folds if X has a date column."""
    readers = find_date_readers(sample_rows(X, _DATE_SAMPLE_ROWS))
    kinds = {**dict.fromkeys(readers, "date"), **(kinds or {})}
    names = [name for name, kind in kinds.items() if kind == "date"]
    note = (
        "The folds are shuffled, so these scores are for dates like those in {!r}. To "
        "score later dates, pass cv=GroupTimeSeriesSplit() and the dates as groups."
    )
    return [note.format(names[0])] if names else []
