"""Encode a column of many levels, such as identifiers or names, by target means."""

import re
from collections.abc import Iterator
from hashlib import blake2b
from itertools import chain

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.utils import check_consistent_length

from .._core._typing import FloatArray, IndexArray
from .._core._validation._arrays import check_finite, convert_to_floats
from .._core._validation._targets import check_weights
from ._base import ColumnEncoder, Target, expand_labels
from ._categories import normalize_label
from ._columns import Column, factorize_column

Hashes = NDArray[np.uint64]

_FOLD_COUNT, _MIN_CLIPPED_ROWS = 10, 4
# log1p of any realistic amount is smaller, so a larger target is in original units.
_MAX_LOG_TARGET = 30
# Levels are the first word, the first two words, and the whole value.
_LEVEL_SUFFIXES = ("_first_word", "_first_two_words", "")
_FIRST_WORDS = re.compile(r"(\W*(?:[^\W\d]+|\d+)?)\W*(?:[^\W\d]+|\d+)?")


class TextEncoder(ColumnEncoder):
    """Gives the mean target of a value's leading words and of the whole value.

    Each mean is shrunk towards that of the shorter prefix, so an unseen name gets the
    mean of its brand or model. A training row's own target never enters its features.
    Without a target, the feature is the value's frequency.
    """

    kind = "text"
    # Per level: its index, the sorted hashes of its keys, and their means.
    levels: list[tuple[int, Hashes, NDArray[np.float32]]]
    baseline = 0.0

    def fit_transform(self, column: Column, target: Target | None) -> list[NDArray]:
        column = factorize_column(column)
        hashes = _hash_labels(column)
        self.levels = []
        if target is None:
            keys, groups = _group_rows(hashes[-1], column)
            frequencies = np.bincount(groups, minlength=len(keys)) / len(groups)
            self.levels = [(len(hashes) - 1, keys, frequencies.astype(np.float32))]
            self.suffixes = [""]
            return self.transform(column)
        self.baseline = float(np.average(target.values, weights=target.weights))
        row_count = len(column.values)
        folds = np.random.default_rng(0).integers(
            _FOLD_COUNT, size=row_count, dtype="u1"
        )
        levels = list(_select_levels(hashes, column))
        del hashes
        groups_by_level = [groups for _, _, groups in levels]
        full_offsets, penalties = _fit_offsets(groups_by_level, target, self.baseline)
        self.suffixes = [_LEVEL_SUFFIXES[index] for index, _, _ in reversed(levels)]
        features = np.empty((len(levels), row_count), np.float32)
        for fold in range(_FOLD_COUNT):
            is_held_out = folds == fold
            training = Target(target.values, np.where(is_held_out, 0, target.weights))
            offsets, _ = _fit_offsets(
                groups_by_level, training, self.baseline, penalties
            )
            held_out = [
                offset[groups[is_held_out]]
                for offset, groups in zip(offsets, groups_by_level, strict=True)
            ]
            features[:, is_held_out] = self.baseline + np.cumsum(held_out, axis=0)
        row_means = np.full(row_count, self.baseline)
        for (index, keys, groups), offset, feature in zip(
            levels, full_offsets, features, strict=True
        ):
            row_means += offset[groups]
            self.levels.append(
                (index, *_tabulate_means(keys, groups, row_means, feature))
            )
        return list(features[::-1])

    def transform(self, column: Column) -> list[NDArray]:
        column = factorize_column(column)
        hashes = _hash_labels(column)
        means, features = np.full(1, self.baseline, np.float32), []
        for index, keys, key_means in self.levels:
            positions = np.minimum(keys.searchsorted(hashes[index]), len(keys) - 1)
            means = np.where(
                keys[positions] == hashes[index], key_means[positions], means
            )
            features.append(expand_labels(means[:-1], column, means[-1]))
        return features[::-1]


def normalize_weights(sample_weight: ArrayLike | None, row_count: int) -> FloatArray:
    """Return weights in units of rows: the non-zero ones have a mean of 1."""
    weights = check_weights(sample_weight, row_count)
    if weights is None:
        return np.broadcast_to(1.0, row_count)
    return weights / weights[weights > 0].mean()


def prepare_target(y: ArrayLike, weights: FloatArray) -> Target:
    values = convert_to_floats(y, "y")
    check_finite(values, "y")
    check_consistent_length(weights, values)
    if values.min() >= 0 and values.max() > _MAX_LOG_TARGET:
        values = np.log1p(values)
    return Target(values if values.ndim == 1 else values.mean(axis=1), weights)


def _hash_labels(column: Column) -> Hashes:
    """Return shape (3, n_labels + 1); the last entry stands for a missing value.

    Stable 64-bit hashes take a tenth of the memory of the strings.
    """
    digests = bytearray()
    for label in chain(column.labels, [""]):
        key = normalize_label(label)
        match = _FIRST_WORDS.match(key)
        assert match is not None  # The pattern also matches the empty string.
        for prefix in (match[1], match[0], key):
            digests += blake2b(prefix.encode(errors="replace"), digest_size=8).digest()
    return np.frombuffer(digests, "<u8").reshape(-1, len(_LEVEL_SUFFIXES)).T


def _group_rows(label_hashes: Hashes, column: Column) -> tuple[Hashes, IndexArray]:
    keys, key_indices = np.unique(label_hashes, return_inverse=True)
    return keys, key_indices[column.values]


def _select_levels(
    hashes: Hashes, column: Column
) -> Iterator[tuple[int, Hashes, IndexArray]]:
    """Yield the whole value's level, after the prefixes that group its values."""
    key_counts = [len(np.unique(level_hashes)) for level_hashes in hashes]
    for index, key_count in enumerate(key_counts):
        is_last = index == len(key_counts) - 1
        # One of the keys stands for a missing value.
        if is_last or 2 < key_count < 0.8 * key_counts[index + 1]:
            yield index, *_group_rows(hashes[index], column)


def _tabulate_means(
    keys: Hashes,
    groups: IndexArray,
    row_means: FloatArray,
    feature: NDArray[np.float32],
) -> tuple[Hashes, NDArray[np.float32]]:
    """Return the keys that occur and their means, given each row's two estimates.

    A frequent key's cross-fitted values lie close together, and the mean of all its
    rows may lie just outside them, where a tree would take it for another key. So it
    is clipped to their range.
    """
    means, low, high = np.full((3, len(keys)), [[0], [np.inf], [-np.inf]], np.float32)
    means[groups] = row_means
    np.minimum.at(low, groups, feature)
    np.maximum.at(high, groups, feature)
    counts = np.bincount(groups, minlength=len(keys))
    means = np.where(counts >= _MIN_CLIPPED_ROWS, means.clip(low, high), means)
    return keys[counts > 0], means[counts > 0]


def _fit_offsets(
    groups_by_level: list[IndexArray],
    target: Target,
    baseline: float,
    penalties: list[float] | None = None,
) -> tuple[list[FloatArray], list[float]]:
    """Return each group's shrunken mean residual, and each level's penalty."""
    residuals = target.values - baseline
    offsets, used_penalties = [], []
    for level, groups in enumerate(groups_by_level):
        sizes = np.bincount(groups, target.weights)
        sums = np.bincount(groups, target.weights * residuals)
        if penalties is None:
            squares = float(target.weights @ residuals**2)
            used_penalties.append(_estimate_penalty(sizes, sums, squares))
        offsets.append(sums / (sizes + (penalties or used_penalties)[level]))
        residuals -= offsets[-1][groups]
    return offsets, used_penalties


def _estimate_penalty(sizes: FloatArray, sums: FloatArray, squares: float) -> float:
    """Return the variance within groups over that between them, by one-way ANOVA."""
    sizes, sums = sizes[sizes > 0], sums[sizes > 0]
    between_squares, degrees_of_freedom = (
        (sums**2 / sizes).sum(),
        sizes.sum() - len(sizes),
    )
    if degrees_of_freedom < 1:
        return np.inf
    within = max(squares - between_squares, 0) / degrees_of_freedom
    between = (between_squares - len(sizes) * within) / sizes.sum()
    return max(within / between, 1e-3) if between > 0 else np.inf
