"""The report, the curve and explanations in words."""

import math
from collections.abc import Hashable, Iterable
from html import escape
from textwrap import fill
from typing import TYPE_CHECKING

import numpy as np

from .._core._display import Cells, format_html_table, format_text_table
from ._statistics import SMALL_TARGET

if TYPE_CHECKING:
    from ._curve import ErrorCurve
    from ._errors import ErrorReport, SizeBand
    from ._explanation import Explanation
    from ._groups import GroupError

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


def format_report(report: "ErrorReport") -> str:
    parts = ["\n".join(fill(text, 79) for text in _format_paragraphs(report))]
    parts.append(format_text_table(_format_size_cells(report)))
    if report.by_group:
        caption, cells = _format_groups(report)
        parts.append(f"{fill(caption, 79)}\n{format_text_table(cells)}")
    return "\n\n".join(parts)


def format_report_html(report: "ErrorReport") -> str:
    html = "".join(f"<p>{escape(text)}</p>" for text in _format_paragraphs(report))
    html += format_html_table(_format_size_cells(report))
    if report.by_group:
        caption, cells = _format_groups(report)
        html += f"<p>{escape(caption)}</p>{format_html_table(cells)}"
    return html


def format_curve(curve: "ErrorCurve") -> str:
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
    table = format_text_table([["RMSLE", curve.metric.upper()], *rows], left_aligned=())
    return f"{fill(note, 79)}\n\n{table}"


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


def format_explanation(explanation: "Explanation") -> tuple[str, Cells]:
    typical = f"A typical prediction is {format_amount(explanation.baseline)}."
    row_count, column_count = explanation.factors.shape
    if row_count > 1:
        shown = explanation.importances.iloc[:MAX_SHOWN_COLUMNS]
        subset = (
            f", for the first {len(shown)} of {column_count:,}"
            if len(shown) < column_count
            else ""
        )
        sentence = (
            f"{typical} Over these {row_count:,} rows, each column typically moves it "
            f"up or down by this factor{subset}."
        )
        cells = [[format_label(name), format_times(f)] for name, f in shown.items()]
        return sentence, [["column", "factor"], *cells]
    steps = list_steps(explanation)
    parts = [f"{label} {format_times(f)}" for label, f, _ in steps[:_SENTENCE_COLUMNS]]
    if others := [factor for _, factor, _ in steps[_SENTENCE_COLUMNS:]]:
        parts.append(f"all else {format_times(math.prod(others))}")
    sentence = (
        f"{typical} This one: {', '.join(parts)}, so {format_amount(steps[-1][2])}."
    )
    cells = [
        [label, format_times(f), format_amount(total)] for label, f, total in steps
    ]
    return sentence, [["column", "factor", "prediction so far"], *cells]


def format_times(factor: float) -> str:
    return f"x{factor:.2f}" if factor >= 0.1 else f"x{factor:.2g}"


def _format_paragraphs(report: "ErrorReport") -> list[str]:
    rows = "1 row" if report.n_rows == 1 else f"{report.n_rows:,} rows"
    errors = (("WAPE", report.wape), ("MAPE", report.mape))
    known = "".join(
        f", {name} {format_percent(v)}" for name, v in errors if v is not None
    )
    lines = [f"RMSLE {report.rmsle:.3g}{known}, on {rows}."]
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
    return (
        f"The total runs {format_percent(abs(bias))} {'low' if bias < 0 else 'high'}."
    )


def _format_size_cells(report: "ErrorReport") -> Cells:
    bands = report.by_size
    names = (f"{format_amount(b.low)} to {format_amount(b.high)}" for b in bands)
    return _format_cells("prediction", names, bands)


def _format_groups(report: "ErrorReport") -> tuple[str, Cells]:
    groups, caption = report.by_group[:MAX_SHOWN_GROUPS], "By group, worst first."
    if len(groups) < len(report.by_group):
        share = format_percent(sum(group.error_share for group in groups))
        caption = (
            f"The worst {len(groups)} of {len(report.by_group):,} groups, with {share} "
            "of the error. to_frame() lists all."
        )
    return caption, _format_cells(
        "group", (format_label(g.label) for g in groups), groups
    )


def _format_cells(
    heading: str, names: Iterable[str], parts: "Iterable[SizeBand | GroupError]"
) -> Cells:
    return [[heading, "rows", "RMSLE", "share of error", "total"]] + [
        [
            name,
            format_percent(part.row_share),
            f"{part.rmsle:#.3g}",
            format_percent(part.error_share),
            _format_bias(part.total_bias),
        ]
        for name, part in zip(names, parts, strict=True)
    ]


def _format_bias(bias: float | None) -> str:
    if bias is None:
        return "-"
    size = round(abs(bias), 3)
    return ("" if not size else "-" if bias < 0 else "+") + format_percent(size)
