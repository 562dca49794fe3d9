"""What the encoders of numbers and of dates share: invalid cells and blanks."""

import re
import unicodedata
from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from .._core._typing import BoolArray, FloatArray, Params
from .._core._utils import warn_user
from ._base import MIN_LEVEL_ROWS, ColumnEncoder, Target, expand_labels, sort_sample
from ._columns import MISSING_TEXT, Column, count_labels, sum_counts

# No number or date is longer. Patterns see only this much, so their time is bounded.
_MAX_PARSED_LENGTH = 100
_TRUNCATED = re.compile(rf"^(.{{{_MAX_PARSED_LENGTH}}}).+", re.DOTALL)
# So many cells share each checksum that it cannot identify the text of one.
_CHECKSUM_COUNT = 2**16
_QUOTED_CELL_COUNT, _QUOTED_CELL_LENGTH = 5, 40


class Parsed(NamedTuple):
    """The values of a column's labels, or of its rows if it has no labels."""

    column: Column
    # One array per unit, with NaN for an invalid cell or one of another unit.
    values: Sequence[NDArray]
    # The error to raise if the values rest on a guess about the notation.
    ambiguity: str = ""

    def expand(self, values: NDArray) -> NDArray:
        """Return one value per row."""
        has_labels = self.column.storage in ("text", "category")
        return expand_labels(values, self.column, None) if has_labels else values

    def count_invalid_cells(self) -> dict[str, int]:
        """Return the row count of each invalid cell, the most frequent first."""
        if not len(self.column.labels):
            return {}
        if not np.count_nonzero(is_nan := _find_missing(self.values)):
            return {}
        counts = count_labels(self.column)
        indices = np.flatnonzero(is_nan & (counts > 0))
        texts = (str(self.column.labels[index]).strip() for index in indices.tolist())
        cells = sum_counts(texts, counts[indices]).most_common()
        return {text: count for text, count in cells if text not in MISSING_TEXT}

    def count_valid_rows(self) -> int:
        return int(count_labels(self.column)[~_find_missing(self.values)].sum())


class ParsingEncoder(ColumnEncoder):
    """An encoder that parses text, and treats the cells that fail as missing.

    The notation is fixed at fit, so the other rows never change a cell's value.
    """

    # Whether the column's labels are encoded too, so that no cell is invalid.
    is_secondary = False
    # Of the invalid cells that fit reported, which transform accepts as missing.
    invalid_checksums: Sequence[int] = ()
    # Per feature, the value that replaces a missing one, if fit saw none.
    fill_values: Sequence[float] = ()

    def parse(self, column: Column, is_fit: bool) -> Parsed:
        """Parse the column. If `is_fit`, infer and store its notation first."""
        raise NotImplementedError

    def fit_features(self, parsed: Parsed) -> list[NDArray]:
        """Select the features, and return what `compute_features` would."""
        raise NotImplementedError

    def compute_features(self, values: Sequence[NDArray]) -> list[NDArray]:
        raise NotImplementedError

    def fit_transform(self, column: Column, target: Target | None) -> list[NDArray]:
        return self.fit_parsed(self.parse(column, is_fit=True), target)

    def fit_parsed(self, parsed: Parsed, target: Target | None) -> list[NDArray]:
        cells = self._find_new_invalid_cells(parsed)
        if cells and not parsed.count_valid_rows():
            raise ValueError(
                f"Column {parsed.column.name!r} must hold {self.kind}s, but none of "
                f"its {_format_cells(cells)} can be read as one. Convert it first."
            )
        if cells:
            self.invalid_checksums = sorted(set(map(_compute_checksum, cells)))
            self._warn_of_cells(parsed.column, cells)
        features = list(map(parsed.expand, self.fit_features(parsed)))
        if not _find_missing(features).any():
            # Of several units, only the first is filled in.
            self.fill_values = [
                np.nan if index and np.isnan(values).any() else _compute_median(values)
                for index, values in enumerate(features)
            ]
        return features

    def transform(self, column: Column) -> list[NDArray]:
        parsed = self.parse(column, is_fit=False)
        if cells := self._find_new_invalid_cells(parsed):
            invalid_count = sum(cells.values())
            # A column that is mostly missing may hold a few invalid cells and no other.
            min_count = min(MIN_LEVEL_ROWS, len(column.values) / 2)
            if min_count <= invalid_count > parsed.count_valid_rows():
                raise ValueError(
                    f"Column {column.name!r} held {self.kind}s at fit, but now has "
                    f"{_format_cells(cells)} that cannot be read as at fit. Correct "
                    f"those cells, or set them to None. {format_kind_advice(column)}"
                )
            self._warn_of_cells(column, cells)
        features = list(map(parsed.expand, self.compute_features(parsed.values)))
        if self.fill_values and np.count_nonzero(is_missing := _find_missing(features)):
            pairs = zip(self.fill_values, features, strict=True)
            return [np.where(is_missing, fill, values) for fill, values in pairs]
        return features

    def __setstate__(self, state: Params) -> None:
        vars(self).update(state)
        if cells := vars(self).pop("invalid_cells", None):  # Release 0.2 stored them.
            self.invalid_checksums = list(map(_compute_checksum, cells))

    def _find_new_invalid_cells(self, parsed: Parsed) -> dict[str, int]:
        if parsed.ambiguity:
            raise ValueError(f"{parsed.ambiguity} {format_kind_advice(parsed.column)}")
        if self.is_secondary or not (cells := parsed.count_invalid_cells()):
            return {}
        accepted = set(self.invalid_checksums)
        return {c: n for c, n in cells.items() if _compute_checksum(c) not in accepted}

    def _warn_of_cells(self, column: Column, cells: dict[str, int]) -> None:
        message = (
            f"Column {column.name!r} holds {self.kind}s, except for "
            f"{_format_cells(cells)}. Those count as missing {self.kind}s."
        )
        warn_user(f"invalid cells in {column.name!r}", UserWarning(message))


def format_kind_advice(column: Column) -> str:
    return f'If it holds labels, fit with kinds={{{column.name!r}: "category"}}.'


def strip_labels(labels: Sequence[object]) -> list[str]:
    """Return the start of each label, with ASCII in place of full-width characters."""
    texts = [str(label).strip() for label in labels]
    if max(map(len, texts), default=0) > _MAX_PARSED_LENGTH:
        # The mark keeps the start of a long label from passing for a whole number.
        texts = [_TRUNCATED.sub(r"\1 (...)", text) for text in texts]
    if "".join(texts).isascii():
        return texts
    return [unicodedata.normalize("NFKC", text) for text in texts]


def _find_missing(features: Sequence[NDArray]) -> BoolArray:
    is_missing = np.isnan(features[0])
    for values in features[1:]:
        is_missing &= np.isnan(values)
    return is_missing


def _compute_median(values: FloatArray) -> float:
    sample = sort_sample(values)
    middle = sample[(len(sample) - 1) // 2 : len(sample) // 2 + 1].tolist()
    return sum(middle) / len(middle) if middle else np.nan


def _compute_checksum(cell: str) -> int:
    return crc32(cell.encode(errors="replace")) % _CHECKSUM_COUNT


def _format_cells(cells: dict[str, int]) -> str:
    count = sum(cells.values())
    quoted = list(cells)[:_QUOTED_CELL_COUNT]
    examples = ", ".join(repr(text[:_QUOTED_CELL_LENGTH]) for text in quoted)
    ellipsis = ", ..." if len(cells) > len(quoted) else ""
    return f"{count:,} {'cell' if count == 1 else 'cells'} ({examples}{ellipsis})"
