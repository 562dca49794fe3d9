"""Learn how each label of `by` differs from all rows, in tables of fixed size.

The last column of each table is the neutral entry for the rows of group -1.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from .._core._typing import FloatArray, IndexArray
from .._tables._base import MIN_LEVEL_ROWS
from ._held_out import HeldOut
from ._residuals import Tables

# A group of this many rows has its scales shrunk halfway towards all rows.
_PRIOR_ROWS = 30
# The same count for levels and means is fitted, between these bounds.
_LEVEL_PRIOR_RANGE = 0.01, _PRIOR_ROWS
# An error beyond this many widths counts as that many, so that no row decides a group.
MAX_DEVIATION = 3
# Candidates for the number of rows that a level is worth against those of an update.
_LEVEL_ROWS = np.array([np.inf, 300, 100, 30, 10, 3, 1, 0.3])
# Each update multiplies the weight of a group's earlier rows by this.
_DISCOUNT = 0.9

Term = FloatArray | float


class GroupEffects(NamedTuple):
    """The corrections for each row. Without `by`, one entry that changes nothing."""

    shifts: FloatArray  # The change in level since fit, added to the log prediction.
    levels: FloatArray  # At fit, added to the median of the log errors.
    scales: FloatArray  # Factors of the distance to that median: below and above it.
    ratios: FloatArray  # Factors of the mean.


class GroupedRows:
    """Sums by group, with weights that add up to its effective number of rows."""

    def __init__(
        self, held_out: HeldOut, group_count: int, min_rows: int = MIN_LEVEL_ROWS
    ) -> None:
        self.size, self.folds = group_count + 1, held_out.folds
        self.groups = held_out.groups % self.size
        self.weights = held_out.weights / held_out.weights.max()
        sums, squares = self.compute_sums([1, self.weights])[:, self.groups]
        repeat_counts = np.bincount(held_out.rows)[held_out.rows]
        self.weights *= sums / squares.clip(np.finfo(float).tiny) / repeat_counts
        row_counts = self.compute_sums([1])[0, self.groups].round()
        self.weights *= (held_out.groups >= 0) & (row_counts >= min_rows)

    def compute_sums(self, terms: Iterable[Term]) -> FloatArray:
        """Return shape (n_terms, n_groups + 1)."""
        weighted = (self.weights * term for term in terms)
        return np.array([np.bincount(self.groups, v, self.size) for v in weighted])

    def sum_other_folds(self, terms: Sequence[Term]) -> FloatArray:
        """Return shape (n_terms, n_rows): sums that leave each row held out."""
        _, cells = np.unique(self.folds * self.size + self.groups, return_inverse=True)
        own_sums = [np.bincount(cells, self.weights * term)[cells] for term in terms]
        return self.compute_sums(terms)[:, self.groups] - own_sums


def compute_effects(tables: Tables, groups: IndexArray) -> GroupEffects:
    if "group_sums" not in tables:
        return GroupEffects(np.zeros(1), np.zeros(1), np.ones((2, 1)), np.ones(1))
    sums = tables["group_sums"]
    counts, (actual, predicted) = sums[0], tables["group_totals"]
    expected = predicted * (actual.sum() / (predicted.sum() or 1))
    ratios = np.divide(actual, expected, out=np.ones(len(counts)), where=expected > 0)
    levels = tables["group_levels"]
    # The fewer rows a group has, the more of the differences between groups remains.
    remainders = 1 / (1 + counts / tables["level_prior_rows"]) ** 2
    margins = 1 + np.outer(tables["unseen_scales"] - 1, remainders)
    return GroupEffects(
        (levels[tables["group_losses"].argmin()] - levels[0])[groups],
        levels[0, groups],
        (margins * _compute_scales(sums, sums))[:, groups],
        (1 + (ratios - 1) * counts / (counts + tables["ratio_prior_rows"]))[groups],
    )


def fit_levels(rows: GroupedRows, residuals: FloatArray) -> tuple[Tables, FloatArray]:
    """Return the tables of the levels, and each row's level from the other folds."""
    errors = residuals - rows.weights @ residuals / (rows.weights.sum() or 1)
    counts, sums, squares = rows.compute_sums([1, errors, errors**2])
    # By the analysis of variance, levels that stand out from the noise shrink less.
    between, group_count = (sums**2 / counts.clip(1)).sum(), np.count_nonzero(counts)
    noise = (squares.sum() - between) / max(counts.sum() - group_count, 1)
    signal = (between - group_count * noise) / max(counts.sum(), 1)
    prior_rows = np.clip(noise / signal if signal > 0 else np.inf, *_LEVEL_PRIOR_RANGE)
    tables = {
        "group_levels": np.tile(sums / (counts + prior_rows), (len(_LEVEL_ROWS), 1)),
        "group_losses": np.zeros(len(_LEVEL_ROWS)),
        "level_prior_rows": np.array(prior_rows),
    }
    counts, sums = rows.sum_other_folds([1, errors])
    return tables, sums / (counts + prior_rows)


def fit_ratios(tables: Tables, held_out: HeldOut, means: FloatArray) -> Tables:
    """Return the tables that compare each group's total with that of `means`."""
    rows = GroupedRows(held_out, tables["group_sums"].shape[1] - 1)
    totals = rows.compute_sums([held_out.y, means])
    group_means = means * ((totals[0] + 1) / (totals[1] + 1))[rows.groups]
    errors = (held_out.y - group_means) / (1 + group_means)
    # Where the noise exceeds the mean, a total needs more rows to be as reliable.
    variance = np.average(errors**2, weights=held_out.weights)
    prior_rows = tables["level_prior_rows"] * max(1, variance)
    return {"group_totals": totals, "ratio_prior_rows": np.array(prior_rows)}


def fit_scales(
    rows: GroupedRows, deviations: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return "group_sums", and each row's scales from the other folds."""
    terms = _square_sides(deviations)
    sums = rows.compute_sums(terms)
    return sums, _compute_scales(rows.sum_other_folds(terms), sums)


def update_groups(
    tables: Tables,
    batch: HeldOut,
    errors: FloatArray,
    deviations: FloatArray,
    means: FloatArray,
) -> Tables:
    """Return new tables, after scoring each candidate level on this batch.

    Levels follow the log `errors`, scales the `deviations`, which are in widths, and
    ratios the targets over `means`.
    """
    groups, counts = batch.groups, tables["group_sums"][0]
    rows = GroupedRows(batch, len(counts) - 1, min_rows=0)
    rows.weights *= counts[groups] > 0
    levels, losses = tables["group_levels"], tables["group_losses"]
    errors = errors + levels[losses.argmin(), groups] - levels[:, groups]
    sums = rows.compute_sums(_square_sides(deviations))
    totals = rows.compute_sums([batch.y, means])
    levels = levels + rows.compute_sums(errors) / (sums[0] + _LEVEL_ROWS[:, None])
    # What all groups share is left to the drift of all rows.
    levels -= np.outer(levels @ counts / (counts.sum() or 1), counts > 0)
    discounts = np.where(sums[0], _DISCOUNT, 1)
    return {
        "group_levels": levels,
        "group_losses": _DISCOUNT * losses + errors**2 @ rows.weights,
        "group_sums": discounts * tables["group_sums"] + sums,
        "group_totals": discounts * tables["group_totals"] + totals,
    }


def _square_sides(deviations: FloatArray) -> Sequence[Term]:
    """Return the terms of a count, of the squares below 0 and of those above it."""
    clipped = deviations.clip(-MAX_DEVIATION, MAX_DEVIATION)
    return 1, clipped.clip(max=0) ** 2, clipped.clip(min=0) ** 2


def _compute_scales(sums: FloatArray, all_sums: FloatArray) -> FloatArray:
    """Return each side's root mean square, relative to that of all groups."""
    totals = all_sums.sum(axis=1, keepdims=True)
    pooled = totals[1:] / np.maximum(totals[0], 1)
    relative = np.divide(sums[1:], pooled, out=sums[[0, 0]], where=pooled > 0)
    return np.sqrt((relative + _PRIOR_ROWS) / (sums[0] + _PRIOR_ROWS))
