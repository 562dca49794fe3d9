"""Infer the kind of a column, and fit the encoder for it."""

import pandas as pd
from numpy.typing import NDArray

from ._base import ColumnEncoder, EmptyEncoder, Target
from ._categories import CategoryEncoder, normalize_label
from ._columns import Column
from ._dates import DateEncoder
from ._numbers import NumberEncoder
from ._scaling import MAX_CATEGORIES
from ._text import TextEncoder

ENCODERS = {
    encoder.kind: encoder
    for encoder in (
        NumberEncoder,
        DateEncoder,
        CategoryEncoder,
        TextEncoder,
        ColumnEncoder,
    )
}


def fit_column(
    column: Column, kind: str | None, target: Target | None, is_for_trees: bool
) -> tuple[ColumnEncoder, list[NDArray]]:
    """Return the fitted encoder and its features. `kind=None` infers the kind."""
    if kind is None and column.storage == "text":
        # Parsing decides the kind, so these return the features in the same pass.
        dates, numbers = DateEncoder(), NumberEncoder()
        if (features := dates.fit_if_dates(column)) is not None:
            return dates, features
        if (features := numbers.fit_if_numeric(column)) is not None:
            return numbers, features
    encoder = ENCODERS[kind]() if kind else _select_encoder(column, is_for_trees)
    return encoder, encoder.fit_transform(column, target)


def _select_encoder(column: Column, is_for_trees: bool) -> ColumnEncoder:
    if column.storage in ("number", "date"):
        is_empty = pd.isna(column.values[0]) and pd.isna(column.values).all()
        return EmptyEncoder() if is_empty else ENCODERS[column.storage]()
    if column.storage == "category" and is_for_trees and len(column.labels):
        return CategoryEncoder()
    levels: set[str] = set()
    for label in column.labels:
        levels.add(normalize_label(label))
        if len(levels) - ("" in levels) > MAX_CATEGORIES:
            return TextEncoder()
    return CategoryEncoder(is_for_trees) if levels - {""} else EmptyEncoder()
