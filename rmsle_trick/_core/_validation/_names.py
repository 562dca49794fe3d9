"""Checks of the names and the order of columns."""

from collections.abc import Hashable, Iterable

from .._typing import ColumnNames
from ._arrays import get_column_names


def check_column_names(X: object, expected: ColumnNames, name: str = "X") -> None:
    """Refuse a table whose columns are not those of the fit. Arrays have no names."""
    actual = None if expected is None else get_column_names(X)
    if expected is not None and actual is not None and actual != expected:
        unseen, missing = set(actual) - set(expected), set(expected) - set(actual)
        remedy = f"Select the training columns of {name}, in their order."
        raise ValueError(format_column_mismatch(unseen, missing) + remedy)


def format_column_mismatch(unseen: set[Hashable], missing: set[Hashable]) -> str:
    # The wording is scikit-learn's, which its estimator checks require.
    message = "The feature names should match those that were passed during fit.\n"
    if unseen:
        message += "Feature names unseen at fit time:\n" + _format_list(unseen)
    if missing:
        message += "Feature names seen at fit time, yet now missing:\n"
        message += _format_list(missing)
    if not (unseen or missing):
        message += "Feature names must be in the same order as they were in fit.\n"
    return message


def check_output_order(reference: object, y: object, name: str) -> None:
    """Refuse two tables of targets that hold the same columns in another order."""
    expected, actual = get_column_names(reference), get_column_names(y)
    if expected and actual and expected != actual and set(expected) == set(actual):
        raise ValueError(
            f"{name} has its columns in another order: {actual}, against {expected}. "
            "Outputs are matched by position, so select them in the same order."
        )


def _format_list(names: Iterable[Hashable]) -> str:
    ordered = sorted(map(str, names))
    shown = ordered if len(ordered) <= 5 else [*ordered[:5], "..."]
    return "".join(f"- {name}\n" for name in shown)
