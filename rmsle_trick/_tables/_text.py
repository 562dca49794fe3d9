"""Encode a column of many levels, such as identifiers or names, by target means."""

import re
from collections.abc import Iterator, Sequence
from hashlib import blake2b
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from .._core._typing import BoolArray, FloatArray, IndexArray
from ._base import MASKED_SHARE, MIN_LEVEL_ROWS, Target, expand_labels
from ._categories import LabelEncoder
from ._columns import Column, factorize_column

Hashes = NDArray[np.uint64]

# Each cross-fitted mean then lacks only a tenth of the rows.
_FOLD_COUNT = 10
# Cross-fitting blurs a level for trees. So a mean is used as it is from the first count
# if it is more signal than noise, and always from the second, where one row is little.
_EXACT_ROWS = 10, 50
# A prefix adds nothing unless it has at most this share of the next level's keys.
_MAX_KEY_RATIO = 0.8
# Bounds on the rows' worth of shrinkage, so that means are defined and stay distinct.
_MIN_PENALTY, _MAX_PENALTY = 1e-3, 1e3
# The parts of a value that have a mean. Saved models store indices into these.
_LEVEL_SUFFIXES = ("_first_word", "_first_two_words", "", "_last_word")
_WHOLE, _LAST_WORD = 2, 3
_FIRST_WORDS = re.compile(r"(\W*(?:[^\W\d]+|\d+)?)\W*(?:[^\W\d]+|\d+)?")


class TextEncoder(LabelEncoder):
    """Gives the mean target of a value, of its leading words and of its last word.

    The value's mean is shrunk towards that of its prefix. A value that is unseen, or
    has fewer than MIN_LEVEL_ROWS rows, gets the mean of its brand or model instead,
    and so do the masked training rows. Without a target, the feature is the value's
    frequency.
    """

    kind = "text"
    # Per level: its index, the sorted hashes of its keys, and their means.
    levels: list[tuple[int, Hashes, NDArray[np.float32]]]
    baseline = 0.0

    def fit_transform(self, column: Column, target: Target | None) -> list[NDArray]:
        column = factorize_column(column)
        self.fit_aliases(column)
        levels = list(_select_levels(self._hash_labels(column.labels), column))
        if target is None:
            index, keys, groups = levels[-1]
            counts = np.bincount(groups, minlength=len(keys))
            shares = _separate_ties(counts / len(groups), counts >= MIN_LEVEL_ROWS)
            self.levels, self.suffixes = [(index, keys, shares)], [""]
            return self.transform(column)
        self.baseline = target.mean
        self.suffixes = [_LEVEL_SUFFIXES[index] for index, _, _ in reversed(levels)]
        self.levels, features = [], []
        row_count = len(column.values)
        folds = np.random.default_rng(0).integers(_FOLD_COUNT, size=row_count)
        # Each row's mean at the previous level, as stored and as seen in training.
        means = feature = np.full(row_count, self.baseline)
        for index, keys, groups in levels:
            counts = np.bincount(groups[target.weights > 0], minlength=len(keys))
            is_stored = counts >= MIN_LEVEL_ROWS
            offsets, held_out, penalty = _fit_offsets(groups, folds, means, target)
            held_out += feature
            key_means = np.zeros(len(keys))
            key_means[groups] = means + offsets[groups]
            stored = _separate_ties(key_means, is_stored)
            means = np.where(is_stored[groups], stored[groups], means)
            is_exact = counts >= np.clip(penalty, *_EXACT_ROWS)
            held_out = np.where(is_exact[groups], means, held_out)
            is_known = is_stored[groups]
            # New prefixes are as much rarer than new values as known ones are, and
            # rows of rare values already show the model what an unknown one is like.
            share = MASKED_SHARE * len(keys) / len(levels[-1][1]) - np.mean(~is_known)
            is_known &= ~target.mask_labels(is_known, float(share), means)
            feature = np.where(is_known, held_out, feature)
            features.append(feature.astype(np.float32))
            self.levels.append((index, keys[is_stored], stored[is_stored]))
            if index == _LAST_WORD:  # It is no prefix of the next level.
                means = feature = np.full(row_count, self.baseline)
        return features[::-1]

    def transform(self, column: Column) -> list[NDArray]:
        column = factorize_column(column)
        hashes = self._hash_labels(column.labels)
        priors, features = np.full(hashes.shape[1], self.baseline, np.float32), []
        for index, keys, key_means in self.levels:
            means, found = priors.copy(), _find_keys(keys, hashes[index])
            means[found >= 0] = key_means[found[found >= 0]]
            features.append(expand_labels(means[:-1], column, means[-1]))
            priors = priors if index == _LAST_WORD else means
        return features[::-1]

    def count_known(self, labels: Sequence[object]) -> int:
        hashes = self._hash_labels(labels)[_WHOLE, :-1]
        return int((_find_keys(self.levels[-1][1], hashes) >= 0).sum())

    def _hash_labels(self, labels: Sequence[object]) -> Hashes:
        """Return shape (4, n_labels + 1); the last entry stands for a missing value.

        Stable 64-bit hashes take a tenth of the memory of the strings.
        """
        digests = bytearray()
        for key in map(self.get_key, chain(labels, [""])):
            text = key.lower() if key in self.aliases else key
            start, end = _FIRST_WORDS.match(text), _FIRST_WORDS.match(text[::-1])
            assert start is not None  # The pattern also matches the empty string.
            assert end is not None
            for part in (start[1], start[0], key, end[1]):
                digests += blake2b(
                    part.encode(errors="replace"), digest_size=8
                ).digest()
        return np.frombuffer(digests, "<u8").reshape(-1, len(_LEVEL_SUFFIXES)).T


def _find_keys(keys: Hashes, hashes: Hashes) -> IndexArray:
    """Return the index of each hash among the sorted keys, or -1."""
    indices = keys.searchsorted(hashes)
    return np.where(keys.searchsorted(hashes, "right") > indices, indices, -1)


def _select_levels(
    hashes: Hashes, column: Column
) -> Iterator[tuple[int, Hashes, IndexArray]]:
    """Yield the whole value's level, after the words that group its values."""
    key_counts = [len(np.unique(level_hashes)) for level_hashes in hashes]
    for index in (_LAST_WORD, 0, 1, _WHOLE):
        finer_count = key_counts[min(index + 1, _WHOLE)]
        # One of the keys stands for a missing value.
        if index == _WHOLE or 2 < key_counts[index] < _MAX_KEY_RATIO * finer_count:
            keys, key_indices = np.unique(hashes[index], return_inverse=True)
            yield index, keys, key_indices[column.values]


def _separate_ties(values: FloatArray, is_level: BoolArray) -> NDArray[np.float32]:
    """Raise equal values by the smallest steps, so that levels stay distinct."""
    order = np.flatnonzero(is_level)[np.argsort(values[is_level], kind="stable")]
    step = 2 * float(np.spacing(np.float32(abs(values).max() or 1)))
    offsets = step * np.arange(len(order))
    separated = values.astype(np.float32)
    separated[order] = np.maximum.accumulate(values[order] - offsets) + offsets
    return separated


def _fit_offsets(
    groups: IndexArray, folds: IndexArray, priors: FloatArray, target: Target
) -> tuple[FloatArray, FloatArray, float]:
    """Return shrunken mean residuals per group, and per row without its fold.

    The last value is the penalty that shrinks them, in rows.
    """
    residuals = target.values - priors
    sizes = np.bincount(groups, target.weights)
    weighted = target.weights * residuals
    sums = np.bincount(groups, weighted)
    penalty = _estimate_penalty(sizes, sums, float(weighted @ residuals))
    cells = pd.factorize(groups * _FOLD_COUNT + folds)[0]
    other_sizes = sizes[groups] - np.bincount(cells, target.weights)[cells]
    other_sums = sums[groups] - np.bincount(cells, weighted)[cells]
    return sums / (sizes + penalty), other_sums / (other_sizes + penalty), penalty


def _estimate_penalty(sizes: FloatArray, sums: FloatArray, squares: float) -> float:
    """Return the variance within groups over that between them, by one-way ANOVA."""
    sizes, sums = sizes[sizes > 0], sums[sizes > 0]
    between_squares = (sums**2 / sizes).sum()
    degrees_of_freedom = sizes.sum() - len(sizes)
    if degrees_of_freedom < 1:
        return _MAX_PENALTY
    within = max(squares - between_squares, 0) / degrees_of_freedom
    between = (between_squares - len(sizes) * within) / sizes.sum()
    penalty = within / between if between > 0 else np.inf
    return float(np.clip(penalty, _MIN_PENALTY, _MAX_PENALTY))
