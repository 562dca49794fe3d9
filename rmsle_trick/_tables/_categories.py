"""Encode a column of few levels as category codes."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ._base import ColumnEncoder, Target, expand_labels
from ._columns import MISSING_TEXT, Column, count_labels, factorize_column

_PRIOR_ROWS = 10


def normalize_label(label: object) -> str:
    """Return a key that ignores case, spacing and Unicode form; "" if missing.

    A reader may turn "01" into 1, and a missing value turns that into 1.0, so those
    have the same key.
    """
    text = " ".join(str(label).split())
    if text in MISSING_TEXT:
        return ""
    digits = text.removesuffix(".0")
    if digits.isdigit():
        return digits.lstrip("0") or "0"
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())


class CategoryEncoder(ColumnEncoder):
    """Gives each level's index. A category dtype keeps its own levels and order."""

    kind = "category"
    suffixes = ("",)
    categories: Sequence[object]
    codes: dict[str, int]

    def __init__(self, orders_by_target: bool = False) -> None:
        # A tree that reads codes as numbers then needs far fewer splits.
        self.orders_by_target = orders_by_target

    def fit_transform(self, column: Column, target: Target | None) -> list[NDArray]:
        factorized = factorize_column(column)
        if column.storage == "category":
            is_integer = all(type(label) is int for label in column.labels)
            self.categories = [c if is_integer else str(c) for c in column.labels]
        else:
            self.categories = sorted(
                set(map(normalize_label, factorized.labels)) - {""}
            )
        self._index_categories()
        (codes,) = self.transform(factorized)
        if target is None or not self.orders_by_target or column.storage == "category":
            return [codes]
        self.categories = [
            self.categories[i]
            for i in _rank_by_target(codes, target, len(self.categories))
        ]
        self._index_categories()
        return self.transform(factorized)

    def _index_categories(self) -> None:
        indexed = list(enumerate(self.categories))
        self.codes = {normalize_label(c): index for index, c in reversed(indexed)}
        self.codes.pop("", None)
        self.codes.update({str(category): index for index, category in indexed})

    def transform(self, column: Column) -> list[NDArray]:
        factorized = factorize_column(column)
        codes = np.array([self._get_code(c) for c in factorized.labels], np.float32)
        if column.storage == "number" and len(codes) and np.isnan(codes).all():
            self._check_numbers_are_plausible(factorized)
        return [expand_labels(codes, factorized, np.nan)]

    def _get_code(self, label: object) -> float:
        code = self.codes.get(str(label))
        if code is None:
            code = self.codes.get(normalize_label(label))
        if code is None and label in (0, 1):  # Booleans in a numeric array.
            code = self.codes.get(str(bool(label)).lower())
        return np.nan if code is None else code

    def _check_numbers_are_plausible(self, column: Column) -> None:
        has_numeric_level = any(key.lstrip("-")[:1].isdigit() for key in self.codes)
        if self.codes and not has_numeric_level and count_labels(column).any():
            raise ValueError(
                f"Column {column.name!r} held labels such as {self.categories[0]!r} at "
                "fit, but now holds numbers. Pass the labels, not their codes."
            )


def _rank_by_target(codes: NDArray, target: Target, category_count: int) -> list[int]:
    """Return the codes by rising mean target, with rare ones near the middle."""
    indices = np.nan_to_num(codes, nan=category_count).astype(np.intp)
    residuals = target.values - np.average(target.values, weights=target.weights)
    sums, sizes = (
        np.bincount(indices, target.weights * v, category_count + 1)[:-1]
        for v in (residuals, 1)
    )
    return np.argsort(sums / (sizes + _PRIOR_ROWS), kind="stable").tolist()
