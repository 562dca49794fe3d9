"""Match the spellings of a label, and encode a column of few levels as codes."""

import unicodedata
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from .._core._typing import IndexArray
from ._base import MASKED_SHARE, ColumnEncoder, Target, expand_labels, is_recurring
from ._columns import MISSING_TEXT, Column, count_labels, factorize_column, sum_counts

# With more levels, codes and indicators overfit, and target means do better.
MAX_CATEGORIES = 50
# Fewer levels are a closed set, such as fuels, where masking costs more than it gains.
_MIN_LEVELS_TO_MASK = 10
# The weight of the overall mean in a level's, which keeps rare levels near the middle.
_PRIOR_ROWS = 10
_MISSING, _UNSEEN = -1, -2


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


def find_aliases(
    counts: Mapping[str, int], normalize: Callable[[str], str]
) -> dict[str, str]:
    """Return the keys of spellings that each recur, but that `normalize` would merge.

    Each is its own key, and their other variants get that of the most frequent.
    """
    variants = defaultdict(list)
    aliases: dict[str, str] = {}
    for text in counts:
        variants[normalize(text)].append(text)
    for key, texts in variants.items():
        if len(texts) > 1:
            texts.sort(key=lambda text: (-counts[text], text))
            sizes = np.array([counts[text] for text in texts])
            recurring = texts[: is_recurring(sizes, int(sizes.sum())).sum()]
            if len(recurring) > 1:
                aliases |= {key: key and recurring[0]} | {t: t for t in recurring}
    return aliases


class LabelEncoder(ColumnEncoder):
    """An encoder that gives the spellings of one level the same key."""

    aliases: Mapping[str, str] = {}

    def fit_aliases(self, column: Column) -> None:
        label_counts = count_labels(column)
        repeated = np.flatnonzero(label_counts > 1)
        texts = (" ".join(str(column.labels[i]).split()) for i in repeated.tolist())
        counts = sum_counts(texts, label_counts[repeated])
        counts[""] += len(column.values) - int(label_counts.sum())
        self.aliases = find_aliases(counts, normalize_label)

    def get_key(self, label: object) -> str:
        key = normalize_label(label)
        if not self.aliases:
            return key
        return self.aliases.get(
            " ".join(str(label).split()), self.aliases.get(key, key)
        )


class CategoryEncoder(LabelEncoder):
    """Gives each level's index. A category dtype keeps its own levels and order.

    An unseen label gets a level of its own if training rows were masked with it, and
    otherwise the level nearest to the mean target.
    """

    kind = "category"
    suffixes = ("",)
    categories: Sequence[object]
    # Of the levels that have training rows, by key and by exact spelling.
    codes: dict[str, int]
    missing_code = unseen_code = np.nan

    def fit_levels(self, column: Column) -> "CategoryEncoder":
        """Fit only what `find_codes` needs."""
        column = factorize_column(column)
        self.fit_aliases(column)
        if column.storage == "category":
            is_integer = all(type(label) is int for label in column.labels)
            self.categories = [c if is_integer else str(c) for c in column.labels]
            used = np.flatnonzero(count_labels(column)).tolist()
        else:
            self.categories = sorted(set(map(self.get_key, column.labels)) - {""})
            used = list(range(len(self.categories)))
        self.codes = {self.get_key(self.categories[i]): i for i in reversed(used)}
        self.codes.pop("", None)
        self.codes.update({str(self.categories[index]): index for index in used})
        return self

    def find_codes(self, column: Column) -> IndexArray:
        """Return each row's level, which is negative if missing or unseen."""
        column = factorize_column(column)
        codes = np.array([self._get_code(label) for label in column.labels], np.intp)
        return expand_labels(codes, column, _MISSING)

    def fit_transform(self, column: Column, target: Target | None) -> list[NDArray]:
        codes = self.fit_levels(column).find_codes(column)
        level_count = len(self.categories)
        if not level_count:
            return [self._fill_codes(codes)]
        counts = np.bincount(codes + 1, minlength=level_count + 1)[1:]
        # Indicators stand for a typical level by their means, under a code of no level.
        unseen = int(counts.argmax()) if self.is_for_trees else _UNSEEN
        if target is not None:
            # The last entries stand for a missing value, and for a masked one.
            is_level = np.append(is_recurring(counts, len(codes)), False)
            offsets = _compute_offsets(codes, target, level_count + 1)
            if is_level.sum() >= _MIN_LEVELS_TO_MASK and target.can_mask:
                unseen = level_count
                means = offsets[codes]
                codes[target.mask_labels(is_level[codes], MASKED_SHARE, means)] = unseen
                self.categories = [*self.categories, _create_label(self.categories)]
            elif self.is_for_trees and is_level.any():
                unseen = int(np.where(is_level, abs(offsets), np.inf).argmin())
            if self.is_for_trees and column.storage != "category":
                # A tree that reads codes as numbers then needs far fewer splits.
                ranks = self._sort_levels(offsets[: len(self.categories)])
                codes, unseen = ranks[codes], int(ranks[unseen])
        self.unseen_code = unseen
        self.missing_code = np.nan if counts.sum() < len(codes) else unseen
        return [self._fill_codes(codes)]

    def transform(self, column: Column) -> list[NDArray]:
        codes = self.find_codes(column)
        if column.storage == "number" and codes.max(initial=_MISSING) < 0:
            self._check_numbers_are_plausible(column, codes)
        return [self._fill_codes(codes)]

    def count_known(self, labels: Sequence[object]) -> int:
        return sum(self._get_code(label) >= 0 for label in labels)

    def _sort_levels(self, offsets: NDArray) -> IndexArray:
        """Renumber the levels by offset, and return the new code of each old one."""
        order = np.argsort(offsets, kind="stable")
        ranks = np.append(np.argsort(order), _MISSING)
        self.categories = [self.categories[index] for index in order]
        self.codes = {key: int(ranks[code]) for key, code in self.codes.items()}
        return ranks

    def _fill_codes(self, codes: IndexArray) -> NDArray[np.float32]:
        values = np.arange(len(self.categories) + 2, dtype=np.float32)
        values[_MISSING], values[_UNSEEN] = self.missing_code, self.unseen_code
        return values[codes]

    def _get_code(self, label: object) -> int:
        code = self.codes.get(str(label))
        if code is None:
            key = self.get_key(label)
            code = self.codes.get(key) if key else _MISSING
        if code is None and label in (0, 1):  # Booleans in a numeric array.
            code = self.codes.get(str(bool(label)).lower())
        if code is None and isinstance(label, float) and label % 1 > 0:
            narrow = np.float32(label)  # Either this or the level was a float32.
            code = self.codes.get(str(narrow), self.codes.get(str(float(narrow))))
        return _UNSEEN if code is None else code

    def _check_numbers_are_plausible(self, column: Column, codes: IndexArray) -> None:
        has_numeric_level = any(key.lstrip("-")[:1].isdigit() for key in self.codes)
        if self.codes and not has_numeric_level and _UNSEEN in codes:
            raise ValueError(
                f"Column {column.name!r} held labels such as {min(self.codes)!r} at "
                "fit, but now holds numbers. Pass the labels, not their codes."
            )


def _create_label(categories: Sequence[object]) -> object:
    """Return a label of the same type that is none of `categories`."""
    if integers := [label for label in categories if type(label) is int]:
        return max(integers) + 1
    label = "(unseen)"
    while label in categories:
        label += "_"
    return label


def _compute_offsets(codes: IndexArray, target: Target, level_count: int) -> NDArray:
    """Return each level's shrunken difference from the mean target."""
    residuals = target.values - target.mean
    sums, sizes = (
        np.bincount(codes + 1, target.weights * values, level_count + 1)[1:]
        for values in (residuals, 1)
    )
    return sums / (sizes + _PRIOR_ROWS)
