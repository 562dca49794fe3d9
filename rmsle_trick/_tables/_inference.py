"""Infer the kind of a column, and fit the encoder for it."""

import re
from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._typing import Features
from ._base import ColumnEncoder, CombinedEncoder, EmptyEncoder, Target, is_recurring
from ._categories import MAX_CATEGORIES, CategoryEncoder, normalize_label
from ._columns import (
    MISSING_TEXT,
    Column,
    count_labels,
    factorize_column,
    get_column_readers,
)
from ._dates import DateEncoder, has_date_shape
from ._numbers import NumberEncoder, are_codes, has_leading_number
from ._parsing import Parsed, ParsingEncoder, strip_labels
from ._text import TextEncoder

ENCODERS = {
    encoder.kind: encoder
    for encoder in (NumberEncoder, DateEncoder, CategoryEncoder, TextEncoder)
}
# Enough labels to tell words from numbers and dates without parsing them all.
_SAMPLE_SIZE = 30
# Cells that neither parse nor recur are invalid up to this share of the rows.
_MAX_INVALID_SHARE = 0.1
# Whole numbers in this range may be dates written as 20240131.
_FIRST_COMPACT_DATE, _LAST_COMPACT_DATE = 1900_01_01, 2100_12_31
# float64 merges larger integers, which can only be identifiers.
_MAX_EXACT_INTEGER = 2**53
_SHORT_FIELDS = re.compile(r"\d\d?\W\d\d?\W\d\d?")


def fit_column(
    column: Column, kind: str | None, target: Target | None, is_for_trees: bool
) -> tuple[ColumnEncoder, list[NDArray]]:
    """Return the fitted encoder and its features. `kind=None` infers the kind.

    Text becomes numbers or dates alone only if that loses no level. Otherwise the
    labels are encoded, with the number or the date beside them.
    """
    parser, parsed = (None, None) if kind else find_reading(column, is_for_trees)
    if parser and parsed:
        if not _loses_levels(parsed):
            return parser, parser.fit_parsed(parsed, target)
        column = parsed.column
    encoder_class = ENCODERS[kind] if kind else _select_encoder(column, is_for_trees)
    encoder = encoder_class(is_for_trees)
    features = encoder.fit_transform(column, target)
    if parser and parsed and encoder.kind == "text" and not parsed.ambiguity:
        features = parser.fit_parsed(parsed, target) + features
        return CombinedEncoder(parser, encoder), features
    if parser:
        secondary = type(parser)(is_for_trees)
        secondary.is_secondary = True
        if not (parsed := secondary.parse(column, is_fit=True)).ambiguity:
            features += secondary.fit_parsed(parsed, target)
            return CombinedEncoder(encoder, secondary), features
    return encoder, features


def find_reading(
    column: Column, is_for_trees: bool = False
) -> tuple[ParsingEncoder | None, Parsed | None]:
    """Return the parser that a column's cells suggest, and its values if complete."""
    if column.storage == "category":
        return None, None
    texts = _sample_labels(column)
    if reading := _read_dates(column, texts, is_for_trees):
        return reading
    if 2 * sum(map(has_leading_number, texts)) <= len(texts):
        return None, None
    parser = NumberEncoder(is_for_trees)
    parsed = parser.parse(column, is_fit=True)
    return parser, parsed if _is_complete(parsed) and not are_codes(texts) else None


def find_date_readers(X: Features) -> dict[Hashable, DateEncoder]:
    """Return an encoder, fitted for `read_times`, per unambiguous date column of X."""
    readers = {}
    for name, read in get_column_readers(X)[0].items():
        column = read()
        reading = _read_dates(column, _sample_labels(column), is_for_trees=False)
        if reading and not reading[1].ambiguity:
            readers[name] = reading[0]
    return readers


def _read_dates(
    column: Column, texts: list[str], is_for_trees: bool
) -> tuple[DateEncoder, Parsed] | None:
    if column.storage == "number":
        values = column.values[:: max(1, len(column.values) // _SAMPLE_SIZE)]
        values = values[~np.isnan(values)]
        matches = (values >= _FIRST_COMPACT_DATE) & (values <= _LAST_COMPACT_DATE)
    elif column.storage == "date":
        matches = ~np.isnat(column.values).all(keepdims=True)
    else:
        matches = np.array(list(map(has_date_shape, texts)))
    if 2 * matches.sum() <= len(matches):
        return None
    parser = DateEncoder(is_for_trees)
    parsed = parser.parse(column, is_fit=True)
    return (parser, parsed) if _is_complete(parsed) else None


def _sample_labels(column: Column) -> list[str]:
    """Sample labels and rows, as either may be mostly invalid in a valid column."""
    if not len(column.labels):
        return []
    codes = column.values[:: max(1, len(column.values) // _SAMPLE_SIZE)].tolist()
    codes += range(0, len(column.labels), max(1, len(column.labels) // _SAMPLE_SIZE))
    labels = [column.labels[code] for code in codes if code >= 0]
    return [text for text in strip_labels(labels) if text not in MISSING_TEXT]


def _is_complete(parsed: Parsed) -> bool:
    """Return whether most labels parsed, and the others are few or else recur."""
    counts = np.array(list(parsed.count_invalid_cells().values()), np.intp)
    if not len(counts):
        return True
    is_level = is_recurring(counts, len(parsed.column.values))
    stray_count = int(counts[~is_level].sum())
    max_count = _MAX_INVALID_SHARE * (parsed.count_valid_rows() + stray_count)
    has_few_words = 2 * int(is_level.sum()) < len(parsed.column.labels)
    return has_few_words and stray_count <= max_count


def _loses_levels(parsed: Parsed) -> bool:
    """Return whether two labels that recur have the same value, or one has none."""
    column, row_count = parsed.column, len(parsed.column.values)
    if not len(column.labels):
        return False
    counts = count_labels(column)
    indices = np.flatnonzero(is_recurring(counts, row_count))
    labels = np.fromiter(column.labels, object)[indices]
    if parsed.ambiguity:  # "8-5-33" in many rows is as likely a code as a date.
        return len(labels) > 0 and all(map(_SHORT_FIELDS.fullmatch, map(str, labels)))
    values = np.array(parsed.values)[:, indices]
    is_invalid = np.isnan(values).all(axis=0)
    if words := set(map(normalize_label, labels[is_invalid])) - {""}:
        # Among many values, a single word such as "?" stands for a missing value.
        has_blanks = is_recurring(row_count - counts.sum(keepdims=True), row_count)[0]
        if len(words) > 1 or has_blanks or len(counts) <= MAX_CATEGORIES:
            return True
    value_count = sum(len(pd.unique(unit[~np.isnan(unit)])) for unit in values)
    valid = labels[~is_invalid].tolist()
    return value_count < len(valid) and value_count < len(set(strip_labels(valid)))


def _select_encoder(column: Column, is_for_trees: bool) -> type[ColumnEncoder]:
    values = column.values
    if column.storage in ("number", "date"):
        if values.dtype.kind not in "iu" or values.max() <= _MAX_EXACT_INTEGER:
            is_empty = pd.isna(values[0]) and pd.isna(values).all()
            return EmptyEncoder if is_empty else NumberEncoder
        column = factorize_column(column)
    if column.storage == "category" and is_for_trees and len(column.labels):
        return CategoryEncoder
    levels: set[str] = set()
    for label in column.labels:
        levels.add(normalize_label(label))
        if len(levels) - ("" in levels) > MAX_CATEGORIES:
            return TextEncoder
    return CategoryEncoder if levels - {""} else EmptyEncoder
