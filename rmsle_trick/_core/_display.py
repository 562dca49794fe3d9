"""Tables as text and as HTML, and new matplotlib Axes."""

from html import escape
from typing import TYPE_CHECKING

from ._utils import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Cells = list[list[str]]

# These keep notebooks from reading dollar signs as mathematics.
_PLAIN_TEXT_CLASSES = "tex2jax_ignore mathjax_ignore"


def format_text_table(rows: Cells, left_aligned: tuple[int, ...] = (0,)) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell.ljust(widths[i]) if i in left_aligned else cell.rjust(widths[i])
            for i, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )


def format_html_table(rows: Cells) -> str:
    def format_row(row: list[str], tag: str) -> str:
        return f"<tr>{''.join(f'<{tag}>{escape(c)}</{tag}>' for c in row)}</tr>"

    head = format_row(rows[0], "th")
    body = "".join(format_row(row, "td") for row in rows[1:])
    table = f'<table class="{_PLAIN_TEXT_CLASSES}">'
    return f"{table}<thead>{head}</thead><tbody>{body}</tbody></table>"


def create_axes(**options: object) -> "Axes":
    pyplot = import_extra("matplotlib.pyplot", "plot")
    return pyplot.subplots(layout="constrained", **options)[1]


def format_html_paragraph(text: str) -> str:
    return f'<p class="{_PLAIN_TEXT_CLASSES}">{escape(text)}</p>'
