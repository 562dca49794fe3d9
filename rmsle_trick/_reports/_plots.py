"""The report, the curve and explanations as plots."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from .._core._display import create_axes
from ._text import (
    MAX_SHOWN_COLUMNS,
    MAX_SHOWN_GROUPS,
    NOISE_NAMES,
    format_amount,
    format_factor,
    format_label,
    format_percent,
    format_times,
    list_steps,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from ._curve import ErrorCurve
    from ._errors import ErrorReport
    from ._explanation import Explanation

    AxesOrPair: TypeAlias = Axes | Sequence[Axes]


# More labels than this would overlap.
_MAX_TICK_COUNT = 14


def plot_report(report: "ErrorReport", ax: "AxesOrPair | None") -> "AxesOrPair":
    if ax is None:
        ax = create_axes(ncols=2, figsize=(11, 4.6), width_ratios=(6, 5))
    panels = _draw_rows, _draw_groups if report.by_group else _draw_bands
    for draw, axes in zip(panels, np.array(ax, object).ravel(), strict=False):
        draw(report, axes)
    return ax


def plot_curve(curve: "ErrorCurve", ax: "Axes | None") -> "Axes":
    ax = create_axes() if ax is None else ax
    ax.plot(curve.rmsle, curve.relative_error, label=NOISE_NAMES[curve.noise])
    ax.yaxis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
    ax.set_xlabel("RMSLE (log units)")
    ax.set_ylabel(f"{curve.metric.upper()} (% of the target)")
    ax.set_title("A simulation on these targets, not a conversion")
    ax.grid(True, alpha=0.3)
    ax.legend()
    return ax


def plot_explanation(explanation: "Explanation", ax: "Axes | None") -> "Axes":
    row_count, column_count = explanation.factors.shape
    shown = explanation.importances.iloc[:MAX_SHOWN_COLUMNS]
    ax = create_axes(figsize=(7, 1.8 + 0.3 * len(shown))) if ax is None else ax
    ax.use_sticky_edges = False
    if row_count == 1:
        labels, factors, ends = zip(*list_steps(explanation), strict=True)
        starts = np.append(explanation.baseline, ends[:-1])
        typical, final = format_amount(starts[0]), format_amount(ends[-1])
        ax.axvline(starts[0], color="gray", linestyle="--", label=f"typical: {typical}")
        ax.axvline(ends[-1], color="black", linewidth=1, label=f"this row: {final}")
        ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=2, frameon=False)
        ax.xaxis.set_major_formatter(lambda value, _: f"{value:,.10g}")
        ax.set_xlabel("Prediction (original units)")
    else:
        labels, factors = tuple(map(format_label, shown.index)), tuple(shown)
        starts, ends = np.ones(len(shown)), factors
        title = f"{len(shown)} of {column_count:,} columns, over {row_count:,} rows"
        ax.set(title=title, xlabel="Typical factor, up or down")
    colors = ["tab:blue" if factor >= 1 else "tab:orange" for factor in factors]
    bars = ax.barh(range(len(labels)), ends - starts, 0.7, starts, color=colors)
    box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
    texts = list(map(format_times, factors))
    ax.bar_label(bars, texts, padding=4, fontsize="small", bbox=box)
    ax.set_yticks(range(len(labels)), labels, parse_math=False)
    ax.margins(x=0.15)
    ax.set(ylim=(len(labels) - 0.5, -0.5), xlim=(None if row_count == 1 else 1, None))
    return ax


def _draw_rows(report: "ErrorReport", ax: "Axes") -> None:
    """Draw on plain axes in log units, labelled in original units."""
    low, high = report._log_range
    # Markers, unlike a mesh of the cells, stay visible when there are few rows.
    actual, predicted = np.nonzero(report._cells)
    counts = report._cells[actual, predicted]
    cell_size = (high - low) / len(report._cells)
    x, y = low + cell_size * (np.array([actual, predicted]) + 0.5)
    points = ax.scatter(x, y, s=8, c=counts, marker="s", linewidths=0, norm="log")
    points.set_clim(1, max(10, counts.max()))
    ax.figure.colorbar(points, ax=ax, label="Rows")
    margin = 0.03 * (high - low)
    span = np.array([low - margin, high + margin])
    ax.plot(span, span, color="black", linewidth=0.8, label="exact")
    bands = (("half", report.median_factor, "--"), ("9 in 10", report.p90_factor, ":"))
    for share, size, style in bands:
        label = f"{share} within a factor of {format_factor(size)}"
        ax.plot(span, span + np.log(size), style, color="tab:red", label=label)
        ax.plot(span, span - np.log(size), style, color="tab:red")
    ticks = _compute_ticks(low, high)
    labels = [_abbreviate_amount(tick) for tick in ticks]
    ax.set_xticks(np.log1p(ticks), labels)
    ax.set_yticks(np.log1p(ticks), labels)
    ax.set(xlim=span, ylim=span, title=f"RMSLE {report.rmsle:.3g}")
    ax.set_xlabel("Actual (original units, log1p scale)")
    ax.set_ylabel("Predicted (original units, log1p scale)")
    ax.legend(loc="upper left", fontsize="small")


def _draw_bands(report: "ErrorReport", ax: "Axes") -> None:
    bands = report.by_size
    bars = ax.bar(range(len(bands)), [band.rmsle for band in bands], 0.7)
    shares = [f"{format_percent(band.error_share)} of\nthe error" for band in bands]
    ax.bar_label(bars, shares, padding=2, fontsize="small")
    ranges = [" to\n".join(map(_abbreviate_amount, (b.low, b.high))) for b in bands]
    ax.set_xticks(range(len(bands)), ranges)
    ax.set_ylim(0, 1.2 * max(band.rmsle for band in bands) or 1)
    ax.set(xlabel="Prediction (original units)", ylabel="RMSLE (log units)")
    ax.set_title("Error by size of prediction")


def _draw_groups(report: "ErrorReport", ax: "Axes") -> None:
    groups = report.by_group[:MAX_SHOWN_GROUPS]
    bars = ax.barh(range(len(groups)), [group.rmsle for group in groups], 0.7)
    shares = [f"{format_percent(group.error_share)} of the error" for group in groups]
    ax.bar_label(bars, shares, padding=3, fontsize="small")
    labels = [format_label(group.label) for group in groups]
    ax.set_yticks(range(len(groups)), labels, parse_math=False)
    ax.set(xlim=(0, 1.5 * groups[0].rmsle or 1), ylim=(len(groups) - 0.5, -0.5))
    title = "Error by group"
    if len(groups) < len(report.by_group):
        title = f"Worst {len(groups)} of {len(report.by_group):,} groups"
    ax.set(xlabel="RMSLE (log units)", title=title)


def _compute_ticks(low: float, high: float) -> list[float]:
    """Return round values in original units, spread out between two log values."""
    from matplotlib.ticker import MaxNLocator

    first, last = np.expm1([low, high])
    if high - low < 2:
        ticks = list(MaxNLocator(6).tick_values(first, last))
    else:
        steps = (1, 3) if high - low < 6 else (1,)
        ticks = [0] + [step * 10.0**power for power in range(308) for step in steps]
    kept, min_log = [], -np.inf
    for tick in ticks:
        if first * (1 - 1e-9) <= tick <= last and np.log1p(tick) > min_log:
            kept.append(tick)
            min_log = np.log1p(tick) + (high - low) / _MAX_TICK_COUNT
    return kept


def _abbreviate_amount(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if size <= value < 1e12:
            return f"{format_amount(value / size)}{suffix}"
    return format_amount(value)
