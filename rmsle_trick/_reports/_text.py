"""The report, the curve and explanations in words."""

import math
from collections.abc import Hashable
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np

from .._core._display import (
    Cells,
    format_html_paragraph,
    format_html_table,
    format_text_table,
)
from ._statistics import SMALL_TARGET

if TYPE_CHECKING:
    from ._curve import ErrorCurve
    from ._errors import ErrorReport, SizeBand
    from ._explanation import Explanation
    from ._groups import GroupError

# Paragraphs and tables, in reading order.
Document = list[str | Cells]

_HEADINGS = "rows", "RMSLE", "share of error", "total"
MAX_SHOWN_GROUPS = MAX_SHOWN_COLUMNS = 12
_SENTENCE_COLUMNS = 3
# From this share of small targets, the "1 +" visibly lowers the factors.
_MAX_SMALL_TARGET_SHARE = 0.25
NOISE_NAMES = {"normal": "normal noise", "lognormal": "mean-unbiased log-normal noise"}


def format_amount(value: float) -> str:
    """Format a value in the target's units, to about three digits."""
    return f"{value:,.0f}" if 100 <= value < 1e12 else f"{value:.3g}"


def format_factor(value: float) -> str:
    return f"{value:.4g}" if value < 1.01 else format_amount(value)


def format_percent(share: float) -> str:
    if 0 < share < 1e-4:
        return "under 0.01%"
    if 0 < share < 0.095:
        return f"{100 * share:.2g}%"
    return f"{share:,.0%}" if share < 1e6 else f"{100 * share:.2g}%"


def format_label(label: Hashable) -> str:
    text = "(missing)" if label is None else " ".join(str(label).split())
    text = text.removesuffix(" 00:00:00")
    return text if len(text) <= 30 else f"{text[:12]}...{text[-15:]}"


def format_times(factor: float) -> str:
    return f"x{factor:.2f}" if factor >= 0.1 else f"x{factor:.2g}"


def format_text(document: Document) -> str:
    return "\n".join(
        fill(part, 79) if isinstance(part, str) else f"\n{format_text_table(part)}\n"
        for part in document
    ).rstrip()


def format_html(document: Document) -> str:
    return "".join(
        format_html_paragraph(p) if isinstance(p, str) else format_html_table(p)
        for p in document
    )


def describe_report(report: "ErrorReport") -> Document:
    bands, groups = report.by_size, report.by_group[:MAX_SHOWN_GROUPS]
    names = (f"{format_amount(b.low)} to {format_amount(b.high)}" for b in bands)
    table = [["prediction", *_HEADINGS], *map(_format_row, names, bands)]
    document: Document = [*_summarize_report(report), table]
    if not groups:
        return document
    caption = "By group, worst first."
    if len(groups) < len(report.by_group):
        share = format_percent(sum(group.error_share for group in groups))
        caption = (
            f"The worst {len(groups)} of {len(report.by_group):,} groups, with {share} "
            "of the error. to_frame() lists all."
        )
    rows = [_format_row(format_label(group.label), group) for group in groups]
    return [*document, caption, [["group", *_HEADINGS], *rows]]


def describe_curve(curve: "ErrorCurve") -> Document:
    step = max(1, len(curve.levels) // 8)
    shown = sorted({*range(0, len(curve.levels), step), len(curve.levels) - 1})
    rows = [
        [f"{curve.rmsle[i]:.3g}", format_percent(curve.relative_error[i])]
        for i in shown
    ]
    note = (
        f"Simulated on your targets with {NOISE_NAMES[curve.noise]}. This is not a "
        "conversion: other errors give another percentage at the same RMSLE."
    )
    return [note, [["RMSLE", curve.metric.upper()], *rows]]


def list_steps(explanation: "Explanation") -> list[tuple[str, float, float]]:
    """Return each label, its factor and the prediction so far, for the first row."""
    factors = explanation.factors.iloc[0][explanation.importances.index]
    shown, others = factors.iloc[:MAX_SHOWN_COLUMNS], factors.iloc[MAX_SHOWN_COLUMNS:]
    labels, values = list(map(format_label, shown.index)), shown.tolist()
    if len(others):
        labels.append(f"{len(others):,} more")
        values.append(others.prod())
    amounts = (1 + explanation.baseline) * np.cumprod(values) - 1
    return list(zip(labels, values, amounts.round(9).clip(0), strict=True))


def describe_explanation(explanation: "Explanation") -> Document:
    text = f"A typical prediction is {format_amount(explanation.baseline)}. "
    row_count, column_count = explanation.factors.shape
    if row_count > 1:
        shown = explanation.importances.iloc[:MAX_SHOWN_COLUMNS]
        text += f"Over these {row_count:,} rows, each column typically moves it "
        text += "up or down by this factor"
        if len(shown) < column_count:
            text += f", for the first {len(shown)} of {column_count:,}"
        cells = [[format_label(name), format_times(f)] for name, f in shown.items()]
        return [f"{text}.", [["column", "factor"], *cells]]
    steps = list_steps(explanation)
    cells = [[name, format_times(f), format_amount(total)] for name, f, total in steps]
    parts = [f"{name} {factor}" for name, factor, _ in cells[:_SENTENCE_COLUMNS]]
    if others := [factor for _, factor, _ in steps[_SENTENCE_COLUMNS:]]:
        parts.append(f"all else {format_times(math.prod(others))}")
    text += f"This one: {', '.join(parts)}, so {format_amount(steps[-1][2])}."
    return [text, [["column", "factor", "prediction so far"], *cells]]


def _summarize_report(report: "ErrorReport") -> list[str]:
    rows = "1 row" if report.n_rows == 1 else f"{report.n_rows:,} rows"
    metrics = f"RMSLE {report.rmsle:.3g}"
    for name, value in ("WAPE", report.wape), ("MAPE", report.mape):
        metrics += "" if value is None else f", {name} {format_percent(value)}"
    lines = [f"{metrics}, on {rows}."]
    if not report.rmsle:
        return [*lines, "Every prediction is exact, counting negative ones as 0."]
    median, p90 = map(format_factor, (report.median_factor, report.p90_factor))
    lines.append(
        f"Half of the predictions are within a factor of {median} of the truth, and "
        f"nine in ten within {p90}. {_format_total(report.total_bias)}"
    )
    zeros = f" Zero targets alone account for {format_percent(report.zero_share)}."
    lines.append(
        f"Of the squared log error, {format_percent(report.under_share)} comes from "
        f"predicting too low and {format_percent(report.over_share)} from too high."
        + (zeros if report.zero_share else "")
    )
    if report.small_target_share >= _MAX_SMALL_TARGET_SHARE:
        lines.append(
            f"The factors flatter: they compare 1 + y, and "
            f"{format_percent(report.small_target_share)} of the non-zero targets are "
            f"below {SMALL_TARGET}, where adding 1 shrinks a ratio. "
            "WAPE does not have this problem."
        )
    return lines


def _format_total(bias: float | None) -> str:
    if bias is None:
        return "Every target is 0."
    if abs(bias) < 0.0005:
        return "The total is right."
    direction = "low" if bias < 0 else "high"
    return f"The total runs {format_percent(abs(bias))} {direction}."


def _format_row(name: str, subset: "SizeBand | GroupError") -> list[str]:
    total = "-"
    if subset.total_bias is not None:
        bias = round(subset.total_bias, 3)
        total = ("-" if bias < 0 else "+" if bias else "") + format_percent(abs(bias))
    rows, error = map(format_percent, (subset.row_share, subset.error_share))
    return [name, rows, f"{subset.rmsle:#.3g}", error, total]
