"""Score the predictions of one fold, by RMSLE and by any other scorers."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import get_scorer, make_scorer, root_mean_squared_log_error

from .._core._fit_params import take_params
from .._core._metrics import compute_log_errors, rmsle, rmsle_scorer
from .._core._reduction import check_metric_inputs
from .._core._typing import Features, FloatArray, Params, Scorer
from .._core._utils import warn_user
from .._core._validation._rows import take_rows
from ._executor import FoldOutput

Scoring: TypeAlias = str | Scorer | Collection[str] | Mapping[str, str | Scorer] | None
Scores: TypeAlias = dict[str, float]

# A fold's rows are summed into this many batches, so that what racing keeps of each
# candidate does not grow with the rows.
_BATCH_COUNT = 128


class FoldScores(NamedTuple):
    rmsle: float
    # The part of the RMSLE that each run of adjacent rows contributes.
    batches: FloatArray | None
    # Each scorer's result on the test rows and, on request, on the training rows.
    scores: list[Scores]
    y_pred: ArrayLike | None = None

    def __float__(self) -> float:
        return self.rmsle


def resolve_scorers(scoring: Scoring) -> dict[str, Scorer]:
    """Return the scorers by name. A single one is named "score"."""
    if scoring is None or isinstance(scoring, str) or callable(scoring):
        return {"score": rmsle_scorer if scoring is None else get_scorer(scoring)}
    if not (scoring and all(isinstance(name, str) for name in scoring)):
        raise ValueError(
            f"scoring must be a scorer, or a list or dict by name; got {scoring!r}."
        )
    if isinstance(scoring, Mapping):
        return {name: get_scorer(scorer) for name, scorer in scoring.items()}
    return {name: get_scorer(name) for name in scoring}


def is_metric_scorer(scorer: Scorer) -> bool:
    """Return whether it comes from make_scorer, and so needs only predictions."""
    return type(scorer) is type(rmsle_scorer)


def is_rmsle_scorer(scorer: Scorer) -> bool:
    """Compare by the metric function itself, since its name proves nothing."""
    references = (
        make_scorer(metric, greater_is_better=False)
        for metric in (rmsle, root_mean_squared_log_error)
    )
    return is_metric_scorer(scorer) and any(
        vars(reference).items() <= vars(scorer).items() for reference in references
    )


@dataclass
class FoldScorer:
    """Reduces a fold's predictions to scores, on the worker."""

    y: ArrayLike  # In the user's container, for other scorers.
    targets: FloatArray
    weights: FloatArray | None
    has_batches: bool
    scorers: Mapping[str, Scorer] = field(default_factory=dict)
    scorer_params: Mapping[str, Params] = field(default_factory=dict)
    error_score: float | str = "raise"
    keeps_predictions: bool = False

    def __call__(self, output: FoldOutput) -> FoldScores:
        test, y_pred = output.rows[0], output.y_pred[0]
        y = self.targets[test]
        weights = None if self.weights is None else self.weights[test]
        batches = _compute_batches(y, y_pred, weights) if self.has_batches else None
        loss = np.nan if batches is None else float(batches.sum())
        if not math.isfinite(loss):  # rmsle also names any invalid input.
            loss = rmsle(y, y_pred, sample_weight=weights)
        scores = [self._apply_scorers(output, i, loss) for i in range(len(output.rows))]
        kept = y_pred if self.keeps_predictions else None
        return FoldScores(loss, batches, scores, kept)

    def _apply_scorers(self, output: FoldOutput, part: int, loss: float) -> Scores:
        """Part 0 is the test rows, whose RMSLE is `loss`; 1 is the training rows."""
        rows, scores = output.rows[part], {}
        for name, scorer in self.scorers.items():
            params, model = self.scorer_params[name], output.model
            has_same_weights = params.get("sample_weight") is self.weights
            if scorer is rmsle_scorer and has_same_weights and not part:
                scores[name] = -loss
                continue
            if is_metric_scorer(scorer):
                model = _FixedPredictions(output.y_pred[part])
            if model is not None:
                arguments = model, output.X[part], take_rows(self.y, rows)
                params = take_params(params, len(self.targets), rows)
                scores |= self._call_scorer(name, arguments, params)
        return scores

    def _call_scorer(self, name: str, arguments: tuple, params: Params) -> Scores:
        def warn(topic: str, problem: str) -> None:
            message = f"The scorer {name!r} {problem}"
            warn_user(f"{topic} of {name}", UserWarning(message))

        try:
            score = self.scorers[name](*arguments, **params)
        except Exception as error:
            if params and "unexpected keyword argument 'sample_weight'" in str(error):
                warn("weights", "takes no sample_weight, so it is unweighted.")
                return self._call_scorer(name, arguments, {})
            if isinstance(self.error_score, str):
                raise
            warn("failure", f"failed, and gives {self.error_score}: {error!r}")
            return {name: self.error_score}
        scores = score if isinstance(score, dict) else {name: float(score)}
        if not np.isfinite(list(scores.values())).all():
            warn("failure", f"gave a non-finite score: {score}.")
        return scores


class _FixedPredictions(RegressorMixin, BaseEstimator):
    def __init__(self, y_pred: ArrayLike) -> None:
        self.y_pred = y_pred

    def predict(self, X: Features) -> ArrayLike:
        return self.y_pred


@np.errstate(invalid="ignore")
def _compute_batches(
    y_true: FloatArray, y_pred: ArrayLike, weights: FloatArray | None
) -> FloatArray:
    y, p = check_metric_inputs(y_true, y_pred)
    losses = compute_log_errors(y, p.astype(np.float64)).reshape(len(y), -1) ** 2
    if weights is not None:
        losses *= (weights / weights.mean())[:, None]
    batch_count = min(_BATCH_COUNT, len(y))
    starts = np.arange(batch_count) * len(y) // batch_count
    sums = np.add.reduceat(losses, starts) / len(y)
    roots = np.sqrt(sums.sum(axis=0))
    return (sums / np.where(roots > 0, roots, 1)).mean(axis=1)
