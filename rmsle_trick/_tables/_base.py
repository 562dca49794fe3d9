"""The interface of a column encoder, and the handling of unparsable cells."""

import unicodedata
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core._typing import BoolArray, FloatArray
from .._core._utils import warn_user
from ._columns import MISSING_TEXT, Column, count_labels

_MAX_STORED_CELLS = 20


class Target(NamedTuple):
    values: FloatArray
    weights: FloatArray


class ColumnEncoder:
    """Turns one column into numeric features, with NaN for missing values.

    Saved models name each subclass and store its attributes.
    """

    kind = "drop"
    # One per feature, appended to the column's name.
    suffixes: Sequence[str] = ()
    # If set, the only feature holds indices into these.
    categories: Sequence[object] | None = None

    def fit_transform(self, column: Column, target: Target | None) -> list[NDArray]:
        return self.transform(column)

    def transform(self, column: Column) -> list[NDArray]:
        return []


class EmptyEncoder(ColumnEncoder):
    """Keeps the position of a column that had no value at fit."""

    kind = "empty"
    suffixes = ("",)

    def transform(self, column: Column) -> list[NDArray]:
        return [np.full(len(column.values), np.nan)]


class ParsingEncoder(ColumnEncoder):
    """An encoder that parses text, and treats the cells that fail as missing."""

    # The invalid cells that fit reported, which transform accepts as missing.
    invalid_cells: Sequence[str] = ()

    def record_invalid_cells(self, column: Column, is_parsed: BoolArray) -> None:
        cells = _count_invalid_cells(column, is_parsed)
        if cells and not is_parsed.any():
            raise ValueError(
                f"Column {column.name!r} must hold {self.kind}s, but none of its "
                f"{_format_cells(cells)} can be read as one. Convert the column first."
            )
        if cells:
            self.invalid_cells = list(cells)[:_MAX_STORED_CELLS]
            self._warn_of_cells(column, cells)

    def check_invalid_cells(self, column: Column, is_parsed: BoolArray) -> None:
        cells = _count_invalid_cells(column, is_parsed, self.invalid_cells)
        if not cells:
            return
        invalid_count = sum(cells.values())
        is_majority = invalid_count > count_labels(column)[is_parsed].sum()
        # A column that is mostly missing may hold a few invalid cells and nothing else.
        if is_majority and invalid_count >= min(5, len(column.values) / 2):
            raise ValueError(
                f"Column {column.name!r} held {self.kind}s at fit, but now has "
                f"{_format_cells(cells)} that cannot be read as at fit. Correct those "
                "cells, or set them to None."
            )
        self._warn_of_cells(column, cells)

    def _warn_of_cells(self, column: Column, cells: dict[str, int]) -> None:
        message = (
            f"Column {column.name!r} holds {self.kind}s, except for "
            f"{_format_cells(cells)}. Those count as missing."
        )
        warn_user(f"invalid cells in {column.name!r}", UserWarning(message))


def get_stripped_labels(column: Column) -> list[str]:
    """Return the labels as text, with ASCII in place of full-width characters."""
    return [
        unicodedata.normalize("NFKC", str(label)).strip() for label in column.labels
    ]


def is_mostly_parsed(column: Column, is_parsed: BoolArray) -> bool:
    """Return whether the cells that did not parse are exceptions or placeholders."""
    cells = _count_invalid_cells(column, is_parsed)
    counts = count_labels(column)[is_parsed]
    if not len(counts):
        return False
    # Among few values, several words are levels of their own, as in sizes S, M and 42.
    has_few_placeholders = len(cells) <= min(3, len(counts) / 3, 1 + len(counts) / 50)
    return has_few_placeholders or int(counts.sum()) >= 9 * sum(cells.values())


def expand_labels(label_values: NDArray, column: Column, missing: object) -> NDArray:
    """Map each row to the value of its label. The code -1 selects `missing`."""
    padded = np.empty(len(label_values) + 1, label_values.dtype)
    padded[:-1], padded[-1] = label_values, missing
    return padded[column.values]


def _count_invalid_cells(
    column: Column, is_parsed: BoolArray, accepted: Sequence[str] = ()
) -> dict[str, int]:
    """Return the row count of each invalid cell, the most frequent first."""
    if is_parsed.all():
        return {}
    counts = count_labels(column)
    indices = np.flatnonzero(~is_parsed & (counts > 0))
    cells: dict[str, int] = {}
    for index in indices[np.argsort(-counts[indices], kind="stable")]:
        text = str(column.labels[index]).strip()
        if text not in MISSING_TEXT and text not in accepted:
            cells[text] = cells.get(text, 0) + int(counts[index])
    return cells


def _format_cells(cells: dict[str, int]) -> str:
    count = sum(cells.values())
    examples = ", ".join(repr(text[:40]) for text in list(cells)[:5])
    ellipsis = ", ..." if len(cells) > 5 else ""
    return f"{count:,} {'cell' if count == 1 else 'cells'} ({examples}{ellipsis})"
