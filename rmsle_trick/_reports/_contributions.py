"""Split one member's log prediction into a term per column of X, and a baseline."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple, cast

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.preprocessing import FunctionTransformer, Normalizer

from .._core._estimators import (
    get_final_estimator,
    iter_nested_params,
    iter_preprocessors,
)
from .._core._features import trace_columns
from .._core._regressor import LogTargetRegressor
from .._core._routing import transform_features
from .._core._typing import Features, FloatArray
from .._core._utils import import_extra, record_warnings
from .._core._validation._arrays import is_arrow_backed, is_table
from .._core._validation._rows import get_row_count
from .._tables import encode_frame
from ._boosters import compute_tree_contributions, has_tree_contributions
from ._members import Member

# shap runs each permutation forwards and backwards, which is exact for interactions of
# two columns. More permutations average the higher ones.
_PERMUTATION_COUNT = 2
# A model that is the sum of its terms reproduces its predictions far closer than this.
_SUM_TOLERANCE = 1e-3


class ExactExplainer(NamedTuple):
    """Uses a booster's own contributions, or a linear model's coefficients."""

    member: Member
    model: BaseEstimator  # The final estimator inside the member's wrapper.
    sources: list[int]  # The column of X that each of its features comes from.
    column_count: int

    def compute_terms(self, X: Features) -> FloatArray:
        """Return shape (n_rows, n_columns + 1). The last column is the baseline."""
        features = self.encode_features(X)
        if has_tree_contributions(self.model):
            values = compute_tree_contributions(self.model, features)
        elif _is_boosted_ridge(self.model):
            values = compute_tree_contributions(self.model.residual_model_, features)
            values += self.model.ridge_.compute_terms(features)
        else:
            coefficients = self.model.coef_.ravel()
            values = _convert_to_dense(features).astype(float) * coefficients
            intercepts = np.resize(getattr(self.model, "intercept_", 0), len(values))
            values = np.column_stack([values, intercepts])
        terms = np.zeros((len(values), self.column_count + 1))
        np.add.at(terms.T, [*self.sources, -1], values.T)
        return terms

    def encode_features(self, X: Features) -> Features:
        wrapper, X = self.member.estimator, self.member.transform_features(X)
        if wrapper.encoder_ is not None:
            return encode_frame(wrapper.encoder_, self.model, X)
        return transform_features(wrapper.regressor_, X)


def find_exact_explainer(
    member: Member, columns: list[Hashable], sample: Features
) -> ExactExplainer | None:
    """Return an explainer if its terms add up to the predictions for `sample`."""
    wrapper = member.estimator
    if not isinstance(wrapper, LogTargetRegressor):
        return None
    model = get_final_estimator(wrapper.regressor_)
    encoders = [] if wrapper.encoder_ is None else [wrapper.encoder_]
    steps = *member.steps, *encoders, *iter_preprocessors(wrapper.regressor_)
    sources = _trace_sources(steps, columns)
    is_linear = np.size(getattr(model, "coef_", ())) == len(sources or ())
    is_additive = is_linear or _is_boosted_ridge(model) or has_tree_contributions(model)
    if not (sources and is_additive):
        return None
    explainer = ExactExplainer(member, model, sources, len(columns))
    sums = explainer.compute_terms(sample).sum(axis=1)
    # Under a link function, as with a Poisson loss, the terms are on another scale.
    errors = sums - np.ravel(model.predict(explainer.encode_features(sample)))
    clipped = sums.clip(0, np.log1p(wrapper.max_prediction_))
    errors = np.append(errors, clipped - member.predict_logs(sample))
    return explainer if abs(errors).max() < _SUM_TOLERANCE else None


def sample_terms(
    member: Member, columns: list[Hashable], reference: Features, X: Features
) -> FloatArray:
    """Like `ExactExplainer.compute_terms`, for any member, by shap's permutations.

    shap gets row numbers in place of cells, so that it can mix rows of any dtypes.
    """
    shap = import_extra("shap", "explain")
    # The estimate must not depend on the order of X's columns, or on any extra ones.
    first_step = (*member.steps, member.estimator)[0]
    names = list(getattr(first_step, "feature_names_in_", columns))
    used = list(map(columns.index, names if set(names) <= set(columns) else columns))
    if member.steps and (sources := _trace_sources(member.steps, columns)):
        # Encode each row once, rather than each mixture of rows.
        table = _concatenate_rows(list(map(member.transform_features, (reference, X))))
        member = member._replace(steps=())
    else:
        table, sources = _concatenate_rows([reference, X]), list(range(len(columns)))
        if isinstance(table, pd.DataFrame):
            table = table.reindex(columns=columns)

    def predict_mixed_rows(row_numbers: FloatArray) -> FloatArray:
        rows = np.zeros((len(row_numbers), len(columns)), np.intp)
        rows[:, used] = row_numbers
        rows = rows[:, sources]
        if isinstance(table, np.ndarray):
            return member.predict_logs(np.take_along_axis(table, rows, 0))
        cells = {name: table[name].array[rows[:, i]] for i, name in enumerate(table)}
        return member.predict_logs(pd.DataFrame(cells))

    numbers = np.outer(np.arange(len(table)), np.ones(len(used)))
    reference_rows, rows = np.split(numbers, [get_row_count(reference) or 0])
    count = _PERMUTATION_COUNT * (2 * len(used) + 1)
    terms = np.zeros((len(rows), len(columns) + 1))
    user_state = np.random.get_state()  # noqa: NPY002
    try:
        explainer = shap.PermutationExplainer(predict_mixed_rows, reference_rows)
        for index, row in enumerate(rows[:, None]):
            # shap draws from the global generator. Give each row the same permutations.
            np.random.seed(0)  # noqa: NPY002
            with record_warnings():  # They would be about mixed rows, not the user's.
                result = explainer(row, max_evals=count, batch_size=count, silent=True)
            terms[index, [*used, -1]] = np.append(result.values, result.base_values)
    finally:
        np.random.set_state(user_state)  # noqa: NPY002
    return terms


def _is_boosted_ridge(model: BaseEstimator) -> bool:
    """Recognise that member of compare_models, which this package may not import."""
    return hasattr(getattr(model, "ridge_", None), "compute_terms")


def _trace_sources(
    steps: Sequence[BaseEstimator], columns: list[Hashable]
) -> list[int] | None:
    """Like `trace_columns`, but distrust the names of steps that can mix columns."""
    for _, step in iter_nested_params(list(steps)):
        function = step.func if isinstance(step, FunctionTransformer) else None
        if isinstance(step, Normalizer) or not isinstance(function, np.ufunc | None):
            return None
    return trace_columns(steps, columns)


def _concatenate_rows(tables: list[Features]) -> pd.DataFrame | NDArray:
    """Return one pandas frame if all are tables, or else an array."""
    if not all(map(is_table, tables)):
        return np.vstack(list(map(_convert_to_dense, tables)))
    frames = [
        nw.from_native(cast(pd.DataFrame, t)).to_pandas()
        if is_arrow_backed(t)
        else pd.DataFrame(t)
        for t in tables
    ]
    return pd.concat(frames)


def _convert_to_dense(X: Features) -> NDArray:
    return sparse.csr_matrix(X).toarray() if sparse.issparse(X) else np.asarray(X)
