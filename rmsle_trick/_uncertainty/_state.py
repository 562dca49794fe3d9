"""Combine the errors by size of prediction with their groups and their drift."""

from typing import NamedTuple

import numpy as np

from .._core._reduction import compute_bin_indices
from .._core._typing import FloatArray, IndexArray
from .._core._validation._targets import check_has_weight
from . import _drift, _groups, _residuals, _totals
from ._held_out import HeldOut
from ._residuals import Tables, select_side


class Calibration(NamedTuple):
    """What one set of folds and the updates since then say about the errors.

    The prediction `p` selects a bin, whose residuals move with the drift. A group's
    level moves them further, and its scales stretch them about their median.
    """

    tables: Tables
    drift: Tables | None = None

    def compute_means(self, p: FloatArray, groups: IndexArray) -> FloatArray:
        p, (_, _, _, ratios) = self._apply_shifts(p, groups)
        means = _residuals.compute_means(self.tables, p)
        if self.drift is None:
            return means * ratios
        adjustment = _drift.compute_adjustment(self.drift)
        levels = adjustment.levels[compute_bin_indices(p, self.tables["edges"])]
        return adjustment.ratio * ratios * _add_to_logs(means, levels)

    def compute_bounds(
        self, p: FloatArray, groups: IndexArray, sides: list[tuple[float, bool]]
    ) -> FloatArray:
        """Return one column per (tail, is_upper), with at most `tail` outside it."""
        tables, tails = self.tables, self.tables["tails"]
        residuals = np.array([_residuals.get_bound_residuals(tails, *s) for s in sides])
        if self.drift is not None:
            adjustment = _drift.compute_adjustment(self.drift)
            residuals = adjustment.adjust_residuals(tables, residuals)
        if "group_sums" not in tables:
            bins = compute_bin_indices(p, tables["edges"])
            return _residuals.apply_factors(p, np.exp(residuals).take(bins, axis=1))
        p, (_, levels, scales, _) = self._apply_shifts(p, groups)
        forecast = _drift.compute_forecast(tables, self.drift, p)
        distances = residuals[:, forecast.bins] - forecast.medians
        distances *= select_side(distances, scales)
        residuals = forecast.medians + levels + distances
        return _residuals.apply_factors(p, np.exp(residuals))

    def compute_total(self, p: FloatArray, groups: IndexArray) -> tuple[float, float]:
        """Return the total and its standard deviation."""
        means = self.compute_means(p, groups)
        p, (_, _, scales, _) = self._apply_shifts(p, groups)
        forecast = _drift.compute_forecast(self.tables, self.drift, p)
        scales = forecast.adjustment.factors @ scales / 2
        return means.sum(), _totals.compute_total_deviation(
            self.tables, means, scales, forecast.bins, groups
        )

    def update(self, batch: HeldOut) -> "Calibration":
        """Return the calibration that has also seen this batch."""
        tables = dict(self.tables)
        means = self.compute_means(batch.y_pred, batch.groups)
        p, effects = self._apply_shifts(batch.y_pred, batch.groups)
        forecast = _drift.compute_forecast(tables, self.drift, p)
        errors = np.log1p(batch.y) - np.log1p(p) - forecast.medians - effects.levels
        scales, shift = select_side(errors, effects.scales), _drift.find_shift(errors)
        # An error above all earlier ones counts as their largest, until it recurs.
        max_error = max(forecast.baseline.max_error, forecast.adjustment.max_errors[1])
        excesses = (errors - max(shift, 0) - scales * max_error).clip(0)
        batch = batch._replace(y=_add_to_logs(batch.y, -excesses))
        drift, has_counted = _drift.update_state(
            self.drift, forecast, batch, errors / scales, means
        )
        if not has_counted:
            return Calibration(tables, drift)
        if "pair_sums" in tables:  # Releases 0.1 and 0.2 saved none.
            sums = tables["pair_sums"]
            tables["pair_sums"] = _totals.update_pair_sums(sums, batch, means)
        if "group_sums" in tables:
            limits = _groups.MAX_DEVIATION * forecast.widths * effects.scales
            clipped = shift + (errors - shift).clip(-limits[0], limits[1])
            deviations = errors / select_side(errors, forecast.widths)
            tables |= _groups.update_groups(
                tables, batch, clipped, deviations, means / effects.ratios
            )
        return Calibration(tables, drift)

    def _apply_shifts(
        self, p: FloatArray, groups: IndexArray
    ) -> tuple[FloatArray, _groups.GroupEffects]:
        effects = _groups.compute_effects(self.tables, groups)
        return _add_to_logs(p, effects.shifts) if effects.shifts.any() else p, effects


def fit_calibration(
    held_out: HeldOut, for_means: HeldOut, group_count: int
) -> Calibration:
    """Learn the intervals from `held_out` and the means from `for_means`."""
    check_has_weight(len(held_out.rows), "sample_weight's held-out rows")
    tables = _residuals.fit_mean_tables(for_means)
    tables |= _residuals.fit_interval_tables(held_out, held_out.compute_residuals())
    if group_count:
        tables |= _fit_group_errors(tables, held_out, group_count)
        means = _residuals.compute_means(tables, for_means.y_pred)
        tables |= _groups.fit_ratios(tables, for_means, means)
    means = Calibration(tables).compute_means(held_out.y_pred, held_out.groups)
    scales = _groups.compute_effects(tables, held_out.groups).scales.mean(axis=0)
    bins = compute_bin_indices(held_out.y_pred, tables["edges"])
    tables["variances"] = _totals.fit_variances(held_out, means, scales, bins)
    tables["pair_sums"] = _totals.update_pair_sums(None, held_out, means)
    return Calibration(tables)


def _fit_group_errors(pooled: Tables, held_out: HeldOut, group_count: int) -> Tables:
    """Return the groups' levels and scales, and tables of the errors that remain."""
    rows, p = _groups.GroupedRows(held_out, group_count), held_out.y_pred
    tables, row_levels = _groups.fit_levels(rows, held_out.compute_residuals())
    residuals = held_out.compute_residuals() - row_levels
    unscaled = _residuals.fit_interval_tables(held_out, residuals)
    _, medians, widths, _, _ = _drift.compute_forecast(unscaled, None, p)
    errors = residuals - medians
    sums, scales = _groups.fit_scales(rows, errors / select_side(errors, widths))
    residuals = medians + errors / select_side(errors, scales)
    tables |= _residuals.fit_interval_tables(held_out, residuals)
    before, after = (
        _drift.compute_forecast(t, None, p).widths.sum(axis=1) for t in (pooled, tables)
    )
    return tables | {"group_sums": sums, "unseen_scales": (before / after).clip(1)}


def _add_to_logs(values: FloatArray, shifts: FloatArray) -> FloatArray:
    return np.maximum(values * np.exp(shifts) + np.expm1(shifts), 0)
