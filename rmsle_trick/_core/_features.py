"""Give a model X in the form that it was fitted on, or say why it cannot read X."""

from collections.abc import Hashable, Iterable, Sequence
from typing import cast

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.compose import ColumnTransformer
from sklearn.utils import check_array

from ._adapters import get_adapter
from ._estimators import get_final_estimator, iter_preprocessors
from ._typing import ColumnNames, Features
from ._validation._arrays import get_column_names, is_arrow_backed
from ._validation._names import check_column_names

_MAX_SHOWN_COLUMNS = 10


def match_training_features(
    regressor: BaseEstimator,
    columns: ColumnNames,
    was_sparse: bool | None,
    X: Features,
    name: str = "X",
) -> Features:
    """Require the columns of the fit, and convert X to its sparse or dense format."""
    if columns is not None and get_column_names(X) != columns:
        step = next(iter_preprocessors(regressor), None)
        is_encoder = getattr(step, "selects_by_name", False)
        selects_by_name = is_encoder or isinstance(step, ColumnTransformer)
        if not (selects_by_name and all(isinstance(c, str) for c in columns)):
            check_column_names(X, columns, name)
    return match_sparsity(regressor, was_sparse, X)


def match_sparsity(
    regressor: BaseEstimator, was_sparse: bool | None, X: Features
) -> Features:
    """Convert X to the format of the fit, if the model reads the two differently."""
    if was_sparse in (None, sparse.issparse(X)):
        return X
    if not get_adapter(get_final_estimator(regressor)).reads_sparse_zero_as_missing:
        return X
    if was_sparse:
        return sparse.csr_matrix(np.asarray(X, float))
    return sparse.csr_matrix(X).toarray()


def check_numeric_columns(model: BaseEstimator, X: Features) -> None:
    """Refuse the labels that a booster would misread, or abort the process on."""
    if indices := get_adapter(model).get_numeric_columns(model, X):
        columns = _find_non_numeric_columns(X)
        if misread := [name for index, name in columns.items() if index in indices]:
            raise TypeError(_format_advice(model, misread))


def explain_conversion_error(
    error: Exception, model: BaseEstimator, X: Features
) -> None:
    """Name the columns, if a fit failed exactly as converting X to numbers does."""
    if columns := list(_find_non_numeric_columns(X).values()):
        try:
            check_array(X, dtype=np.float64, ensure_all_finite=False)
        except (TypeError, ValueError) as conversion_error:
            if str(conversion_error) == str(error):
                cause = f"\n{type(error).__name__}: {error}"
                raise ValueError(_format_advice(model, columns) + cause) from error


def _find_non_numeric_columns(X: Features) -> dict[int, Hashable]:
    """Return the names of a frame's columns of labels or dates, by index."""
    if isinstance(X, pd.DataFrame):
        return {i: X.columns[i] for i, t in enumerate(X.dtypes) if t.kind not in "fiub"}
    if not is_arrow_backed(X):
        return {}
    schema = nw.from_native(cast(pd.DataFrame, X)).schema
    return {
        index: name
        for index, (name, dtype) in enumerate(schema.items())
        if not (dtype.is_numeric() or dtype in (nw.Boolean, nw.Unknown))
    }


def _format_advice(model: BaseEstimator, names: list[Hashable]) -> str:
    return (
        f"{type(model).__name__} cannot read the text, categories or dates in column "
        f"{', '.join(map(repr, names[:_MAX_SHOWN_COLUMNS]))}. Use "
        "make_pipeline(TableEncoder(), model) in place of the model."
    )


def trace_columns(
    steps: Iterable[BaseEstimator], columns: Sequence[Hashable]
) -> list[int] | None:
    """Return the index in `columns` of each output, or None if a step may mix them."""
    sources = {name: index for index, name in enumerate(columns)}
    for step in steps:
        fitted_names = getattr(step, "feature_names_in_", sources)
        inputs = list(getattr(step, "kinds_", fitted_names))
        if sources.keys().isdisjoint(inputs):  # The step takes them by position.
            sources = dict(zip(inputs, sources.values(), strict=False))
        try:
            outputs = step.get_feature_names_out(list(map(str, inputs)))
            if hasattr(step, "source_indices_"):
                names = [inputs[index] for index in step.source_indices_]
            else:
                names = [_find_input(output, inputs) for output in outputs]
        except (AttributeError, ValueError):
            return None
        sources = {o: sources[name] for o, name in zip(outputs, names, strict=True)}
    return list(sources.values())


def _find_input(output: str, inputs: list[Hashable]) -> Hashable:
    """Invert scikit-learn's naming: "transformer__input", or "input_level"."""
    matches = [n for n in inputs if f"__{output}".endswith(f"__{n}")]
    (match,) = matches or [n for n in inputs if f"__{n}_" in f"__{output}"]
    return match
