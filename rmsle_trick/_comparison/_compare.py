"""compare_models."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import ArrayLike
from sklearn import config_context
from sklearn.dummy import DummyRegressor

from .._core._estimators import omit_none
from .._core._fitting import FitInputs
from .._core._typing import CrossValidation, Features, FloatArray, Seed
from .._core._utils import deduplicate_warnings
from .._core._validation._arrays import is_table
from .._core._validation._rows import copy_rows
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
)
from .._tables import TableEncoder
from ._blend import LogBlendRegressor
from ._blending import FoldPredictions, cross_predict_blend, fit_blend_weights
from ._leaderboard import Entry, Leaderboard, RowDetails, fit_row_estimator
from ._models import (
    BLEND_NAME,
    CONSTANT_NAME,
    Models,
    ModelSpec,
    create_default_models,
    prepare_user_models,
)
from ._schedule import TEMPLATE, Comparison, Row


def compare_models(
    X: Features,
    y: ArrayLike,
    models: Models | None = None,
    *,
    cv: CrossValidation = 5,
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
        Models without the log wrapper. None means two boosters, extra trees and two
        smooth ridge models. The best constant is always added.
    cv : int, splitter or iterable of splits, default=5
        A number means shuffled folds; for time, see `GroupTimeSeriesSplit`.
    groups : array-like of shape (n_rows,), default=None
        For the splitter. With a number of folds, each group stays in one fold.
    sample_weight : array-like of shape (n_rows,), default=None
        Weights the fits, the scores and the blend.
    n_jobs, verbose
        As in `RMSLESearchCV`.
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
    X, targets = check_data(X, y, {"groups": groups, "sample_weight": sample_weight})
    weights = check_weights(sample_weight, len(targets))
    y = get_fit_targets(y, targets)
    fallbacks = {}
    if models is None:
        specs = create_default_models(X, len(targets), random_state)
    else:
        specs = prepare_user_models(models)
        if is_table(X):
            encoder = TableEncoder()
            fallbacks = {
                name: spec._replace(encoder=encoder, note="encoded")
                for name, spec in specs.items()
            }
    splitter = make_splitter(cv, groups is not None, True, random_state)
    splits = compute_splits(splitter, X, targets, {"groups": groups})
    scorer = FoldScorer(y, targets, weights, has_batches=True, keeps_predictions=True)
    rows = [Row(CONSTANT_NAME, "log", ModelSpec(DummyRegressor())), *_iter_rows(specs)]
    comparison = Comparison(
        rows,
        list(_iter_rows(fallbacks)),
        scorer,
        models is None,
        is_exchangeable(splitter),
    )
    fit_params = omit_none(
        {"encode__sample_weight": weights, "model__sample_weight": weights}
    )
    # The weights' route is fixed here, whatever the models request.
    with config_context(enable_metadata_routing=False), deduplicate_warnings():
        evaluate_folds(
            TEMPLATE,
            [row.get_params() for row in comparison.rows],
            Dataset(X, y, fit_params),
            splits,
            reduce=scorer,
            n_jobs=n_jobs,
            schedule=comparison.run_schedule,
            verbose=verbose,
        )
        details = _collect_details(comparison)
        entries = _rank_entries(details, len(splits))
        data = FitInputs(
            copy_rows(X), copy_rows(y), {"sample_weight": copy_rows(weights)}
        )
        best = fit_row_estimator(details[entries[0][:2]], data)
    is_named = hasattr(cv, "split") or is_fold_count(cv)
    description = (
        " ".join(repr(splitter).split()) if is_named else f"{len(splits)} given splits"
    )
    return Leaderboard(entries, best, description, details, data)


def _iter_rows(specs: dict[str, ModelSpec]) -> Iterator[Row]:
    return (
        Row(name, target, spec)
        for name, spec in specs.items()
        for target in ("raw", "log")
    )


def _collect_details(comparison: Comparison) -> dict[tuple[str, str], RowDetails]:
    runner, members = comparison.runner, {}
    details: dict[tuple[str, str], RowDetails] = {}
    for index in comparison.indices:
        row, results = comparison.rows[index], runner.get_results(index)
        estimator = row.create_estimator(results[0].tree_counts)
        error = next((result.error for result in results if result.error), None)
        folds = [] if error else comparison.get_predictions([index])
        details[row[:2]] = RowDetails(
            # A blend of one only clips at 0, as the scores do.
            LogBlendRegressor([(row.name, estimator)])
            if row.target == "raw"
            else estimator,
            [] if error else [scores.rmsle for scores in runner.get_values(index)],
            _scatter_predictions(
                comparison, folds, [np.expm1(fold.logs[0]) for fold in folds]
            ),
            sum(result.fit_time + result.score_time for result in results),
            row.spec.note,
            error,
        )
        if len(folds) == len(runner.fold_order):
            members[index] = estimator
    errors = [row.error for (name, _), row in details.items() if name != CONSTANT_NAME]
    if all(errors):
        raise ValueError(f"Every model failed. The first error: {errors[0]}")

    folds = comparison.get_predictions(list(members))
    arguments = folds, np.log1p(comparison.scorer.targets), comparison.scorer.weights
    if (predictions := cross_predict_blend(*arguments)) is not None:
        weights = dict(
            zip(members, fit_blend_weights(*arguments).tolist(), strict=True)
        )
        used = {index: comparison.rows[index] for index in members if weights[index]}
        named = [
            (f"{row.name} ({row.target})", members[index])
            for index, row in used.items()
        ]
        pairs = zip(folds, predictions, strict=True)
        details[BLEND_NAME, "log"] = RowDetails(
            LogBlendRegressor(named, [weights[index] for index in used]),
            [comparison.score_predictions(*pair).rmsle for pair in pairs],
            _scatter_predictions(comparison, folds, predictions),
            sum(details[row[:2]].seconds for row in used.values()),
        )
    return details


def _scatter_predictions(
    comparison: Comparison, folds: list[FoldPredictions], predictions: list[FloatArray]
) -> FloatArray:
    """Return each row's first held-out prediction, or NaN if it has none."""
    scattered = np.full(comparison.scorer.targets.shape, np.nan)
    for fold, y_pred in zip(folds, predictions, strict=True):
        scattered[fold.rows] = y_pred
    return scattered


def _rank_entries(
    details: dict[tuple[str, str], RowDetails], fold_count: int
) -> tuple[Entry, ...]:
    entries = []
    for (name, target), row in details.items():
        losses = np.array(row.losses or [np.nan])
        raw = details.get((name, "raw"), row).losses[: len(row.losses)]
        has_gain = target == "log" and (name, "raw") in details and sum(raw) > 0
        gain = 1 - sum(row.losses[: len(raw)]) / sum(raw) if has_gain else np.nan
        entries.append(
            Entry(
                name,
                target,
                float(losses.mean()),
                float(losses.std()),
                gain,
                row.seconds,
                row.error,
            )
        )
    complete = [e for e in entries if len(details[e[:2]].losses) == fold_count]
    # Rounding lets a single model win a tie with a blend of that model alone.
    best = min(complete, key=lambda entry: round(entry.rmsle, 10))

    def get_rank_key(entry: Entry) -> float:
        """Compare a row with the winner on the folds that the row ran."""
        losses = details[entry[:2]].losses
        reference = sum(details[best[:2]].losses[: len(losses)])
        return sum(losses) / (reference or 1) if losses else np.inf

    return best, *sorted((e for e in entries if e is not best), key=get_rank_key)
