"""explain_predictions."""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from .._core._reduction import match_sums
from .._core._typing import Features, FloatArray, Regressor
from .._core._utils import deduplicate_warnings
from .._core._validation._arrays import check_not_dask, is_table
from .._core._validation._rows import get_row_count, sample_rows, take_rows
from .._tables import get_column_readers
from . import _plots, _text
from ._boosters import has_tree_contributions
from ._contributions import find_exact_explainer, sample_terms
from ._members import Member, list_members

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# With fewer rows, the mean of X is too noisy to stand for a typical row.
_MIN_REFERENCE_ROWS = 30
# Reference rows are spread evenly over the predictions of a larger pool, which keeps
# their mean close to that of all rows. shap's time is proportional to the few that it
# masks with; centering on the others then removes most of their sampling error.
_POOL_SIZE, _REFERENCE_SIZE, _MASK_SIZE = 5000, 100, 20
# Rows are explained in blocks of this size, so that memory does not grow with X.
_BLOCK_ROWS = 1000


@dataclass(frozen=True, repr=False, eq=False)
class Explanation:
    """Predictions as products: 1 + prediction = (1 + baseline) * a row's factors.

    Attributes
    ----------
    baseline : float
        The typical prediction, in original units.
    factors : DataFrame of shape (n_rows, n_columns)
        One column for each column of X. Above 1, that cell raised the prediction.
    importances : Series of shape (n_columns,)
        Each column's typical factor, up or down: exp of the mean absolute log factor.
        Sorted from the largest.
    """

    baseline: float
    factors: pd.DataFrame
    importances: pd.Series

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw a waterfall for one row, or the importances for several."""
        return _plots.plot_explanation(self, ax)

    def __repr__(self) -> str:
        return _text.format_text(_text.describe_explanation(self))

    def _repr_html_(self) -> str:
        return _text.format_html(_text.describe_explanation(self))


def explain_predictions(
    model: Regressor, X: Features, *, background: Features | None = None
) -> Explanation:
    """Explain each prediction as a typical one times a factor per column of X.

    The factors describe the model, not causes.

    Parameters
    ----------
    model : fitted estimator
        A `LogTargetRegressor` or `LogBlendRegressor`, or a Pipeline, search or
        calibrator that ends in one. Models other than boosters and linear ones need
        the extra `explain`.
    X : table or array of shape (n_rows, n_columns)
        The rows to explain, as `predict` takes them.
    background : like X, default=None
        The rows that define what is typical, such as the training rows. None means the
        training rows for a booster, and X for any other model.

    Returns
    -------
    Explanation
        Prints as a sentence and a table, and has `plot()`.

    Examples
    --------
    >>> from rmsle_trick import LogTargetRegressor
    >>> X = pd.DataFrame({"garden": ["no", "yes"] * 50})
    >>> model = LogTargetRegressor().fit(X, [99, 399] * 50)
    >>> explanation = explain_predictions(model, X[1:2])
    >>> round(explanation.baseline), round(float(explanation.factors.iloc[0, 0]), 2)
    (199, 2.0)
    """
    members = list_members(model)
    row_count, columns = _check_table(X, "X")
    if background is not None:
        _check_table(background, "background")
    logs = np.empty((row_count, len(columns)))
    with deduplicate_warnings():
        compute_terms = _build_explainer(members, columns, X, background)
        for start in range(0, row_count, _BLOCK_ROWS):
            rows = np.arange(start, min(start + _BLOCK_ROWS, row_count))
            block = take_rows(X, rows)
            terms = compute_terms(block)
            log_baseline = max(float(terms[0, -1]), 0)
            sums = _predict_logs(members, block) - log_baseline
            logs[rows] = match_sums(terms[:, :-1], sums)
    importances = np.exp([abs(column).mean() for column in logs.T])
    order = np.argsort(-importances, kind="stable")
    factors, importances = np.exp(logs, out=logs), importances[order]
    factors.flags.writeable = importances.flags.writeable = False
    index = X.index if isinstance(X, pd.DataFrame) else None
    frame = pd.DataFrame(factors, index, columns, copy=False)
    series = pd.Series(importances, frame.columns[order], copy=False)
    return Explanation(math.expm1(log_baseline), frame, series)


def _check_table(X: Features, name: str) -> tuple[int, list[Hashable]]:
    """Return the row count and the names of the columns."""
    check_not_dask(X, name)
    if get_row_count(X) and is_table(X):
        readers, row_count = get_column_readers(X)
        return row_count, list(readers)
    shape = np.shape(cast(ArrayLike, X))
    if len(shape) != 2 or not shape[0]:
        raise ValueError(
            f"{name} must be a table or a 2D array with at least one row; got "
            f"{type(X).__name__} of shape {shape}. Select one row as {name}[:1]."
        )
    return shape[0], [f"x{index}" for index in range(shape[1])]


def _build_explainer(
    members: list[Member],
    columns: list[Hashable],
    X: Features,
    background: Features | None,
) -> Callable[[Features], FloatArray]:
    """Return a function from rows to the weighted sum of the members' terms."""
    sample = sample_rows(X, _MIN_REFERENCE_ROWS)
    _predict_logs(members, sample)  # The model's own checks of X come first.
    explainers = [find_exact_explainer(member, columns, sample) for member in members]
    are_boosters = all(e and has_tree_contributions(e.model) for e in explainers)
    if background is None and not are_boosters:
        if (get_row_count(X) or 0) < _MIN_REFERENCE_ROWS:
            raise ValueError(
                "This model is explained against reference rows, and X has fewer than "
                f"the {_MIN_REFERENCE_ROWS} that could serve. Pass background=X_train."
            )
        background = X
    reference = masks = None
    if background is not None:
        reference = _select_rows(members, background, _REFERENCE_SIZE)
        masks = _select_rows(members, reference, _MASK_SIZE)

    def compute_terms(rows: Features) -> FloatArray:
        terms = [
            e.compute_terms(rows) if e else sample_terms(member, columns, masks, rows)
            for member, e in zip(members, explainers, strict=True)
        ]
        return np.average(terms, axis=0, weights=[m.weight for m in members])

    if reference is None:
        return compute_terms
    # Every member then compares a row with the same typical one.
    means = compute_terms(reference)[:, :-1].mean(axis=0)
    return lambda rows: compute_terms(rows) + np.append(-means, means.sum())


def _predict_logs(members: list[Member], X: Features) -> FloatArray:
    return np.sum([m.weight * m.predict_logs(X) for m in members], axis=0)


def _select_rows(members: list[Member], X: Features, count: int) -> Features:
    """Return the middle row of each of `count` equal bands of prediction."""
    rows = np.random.default_rng(0).permutation(get_row_count(X) or 0)[:_POOL_SIZE]
    rows = rows[np.argsort(_predict_logs(members, take_rows(X, rows)))]
    bands = np.array_split(rows, min(len(rows), count))
    return take_rows(X, np.array([band[len(band) // 2] for band in bands]))
