"""Encode numbers, also when they are text with separators, a currency or a unit."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._core._typing import FloatArray
from ._base import (
    ParsingEncoder,
    Target,
    expand_labels,
    get_stripped_labels,
    is_mostly_parsed,
)
from ._columns import Column, count_labels

_CURRENCIES = "$£¥₹€₩₽₺"
_CURRENCY_CODES = r"usd|eur|gbp|chf|jpy|cny|inr|cad|aud|brl|rs\.?|r\$|us\$"
_DECIMAL_POINT_CURRENCIES = {*"$£¥₹"}
_MAX_UNITS = 4

_GROUP_SPACES = re.compile(r"[\s'\u2019]")
_QUANTITY = re.compile(
    rf"""(?P<sign>[-+\N{{MINUS SIGN}}(]?) \s*
    (?P<currency>(?:{_CURRENCY_CODES}|[{_CURRENCIES}])?) \s* (?P<inner_sign>-?)
    (?P<digits>[.,]?\d+ (?:[.,]\d+ | {_GROUP_SPACES.pattern}\d{{3}})* \.?)
    (?P<exponent>(?:e[-+]?\d+)?) (?P<space>\s*)
    (?P<unit>(?:[^\d\s.,:;_()/-][^\d,()]{{0,11}}[23]?)?) \)?""",
    re.VERBOSE,
)
# Valid digits for each decimal mark. Groups of two occur in Indian notation.
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?"),
}
_PLURAL = re.compile(r"(?<=[a-z]{2})s$")
_BOOLEANS = {"true": "1", "false": "0"}


class _Quantities(NamedTuple):
    """The value (NaN if invalid) and the unit of each label."""

    values: FloatArray
    units: NDArray[np.object_] | None
    decimal_mark: str | None


class NumberEncoder(ParsingEncoder):
    """Gives one feature per unit, since no conversion between units is known."""

    kind = "number"
    suffixes: Sequence[str] = ("",)
    units: Sequence[str] = ("",)
    decimal_mark: str | None = None

    def fit_transform(self, column: Column, target: Target | None) -> list[NDArray]:
        if column.storage in ("number", "date"):
            return self.transform(column)
        return self._fit_quantities(column, _parse_quantities(column, None))

    def fit_if_numeric(self, column: Column) -> list[NDArray] | None:
        """Fit and transform a text column, unless it does not hold quantities."""
        if not _resembles_quantities(column):
            return None
        quantities = _parse_quantities(column, None)
        self.units = _select_units(column, quantities)
        if not is_mostly_parsed(column, np.isfinite(self._split(quantities)).any(0)):
            return None
        return self._fit_quantities(column, quantities)

    def transform(self, column: Column) -> list[NDArray]:
        if column.storage == "date":
            raise ValueError(f"Column {column.name!r} must hold numbers; got dates.")
        if column.storage == "number":
            return self._transform_numbers(column)
        features = self._split(_parse_quantities(column, self.decimal_mark))
        self.check_invalid_cells(column, np.isfinite(features).any(axis=0))
        return [expand_labels(values, column, np.nan) for values in features]

    def _fit_quantities(self, column: Column, quantities: _Quantities) -> list[NDArray]:
        self.units = _select_units(column, quantities)
        self.decimal_mark = quantities.decimal_mark
        self.suffixes = ["", *(f"_{unit or 'no unit'}" for unit in self.units[1:])]
        features = self._split(quantities)
        self.record_invalid_cells(column, np.isfinite(features).any(axis=0))
        return [expand_labels(values, column, np.nan) for values in features]

    def _transform_numbers(self, column: Column) -> list[NDArray]:
        if len(self.units) == 1 and self.units[0] != "%":
            return [column.values]
        if "" not in self.units and not np.isnan(column.values).all():
            raise ValueError(
                f"Column {column.name!r} had the units {list(self.units)} at fit, so "
                "a number without a unit is ambiguous. Pass text, as at fit."
            )
        missing = np.full(len(column.values), np.nan)
        return [missing if unit else column.values for unit in self.units]

    def _split(self, quantities: _Quantities) -> FloatArray:
        """Return shape (n_units, n_labels), with NaN where a label has another unit."""
        values, units, _ = quantities
        if units is None:
            units = np.array("", object)
        elif len(self.units) == 1 and self.units[0] == "":
            units = _omit_single_currency(units)
        if len(self.units) == 1 and self.units[0] != "%":
            return np.where((units == "") | (units == self.units[0]), values, np.nan)[
                None
            ]
        return np.array([np.where(units == u, values, np.nan) for u in self.units])


def _resembles_quantities(column: Column) -> bool:
    """Rule out words, and codes such as "01234" or "12A", from a sample of labels."""
    step = max(1, len(column.labels) // 200)
    texts = [str(label).strip().casefold() for label in column.labels[::step]]
    matches = [m for t in texts if (m := _QUANTITY.fullmatch(_BOOLEANS.get(t, t)))]
    padded_count = sum(text[:1] == "0" and text[1:].isdigit() for text in texts)
    attached_units = {m["unit"] for m in matches if m["unit"] and not m["space"]}
    is_code = padded_count > len(texts) / 50 or (
        len(attached_units) > 1
        and sum(m["unit"] in attached_units for m in matches) > len(matches) / 2
    )
    return not is_code and len(matches) > len(texts) / 4


def _parse_quantities(column: Column, default_mark: str | None) -> _Quantities:
    if default_mark != ",":
        try:
            values = np.array(column.labels, object).astype(np.float64)
        except (TypeError, ValueError):
            pass
        else:
            return _Quantities(values, None, None)
    texts = (text.casefold() for text in get_stripped_labels(column))
    matches = [_QUANTITY.fullmatch(_BOOLEANS.get(text, text)) for text in texts]
    digits = [_GROUP_SPACES.sub("", m["digits"]) if m else "?" for m in matches]
    units = np.array(
        [m["currency"] + _PLURAL.sub("", m["unit"]) if m else "" for m in matches],
        object,
    )
    if _DECIMAL_POINT_CURRENCIES.intersection(units):
        default_mark = default_mark or "."
    mark = _infer_decimal_mark(column.name, digits, default_mark, any(units))
    is_valid, group_mark = _DIGITS[mark or "."].fullmatch, "." if mark == "," else ","
    values = np.full(len(matches), np.nan)
    for index, (match, text) in enumerate(zip(matches, digits, strict=True)):
        if match and is_valid(text):
            plain = text.replace(group_mark, "").replace(",", ".") + match["exponent"]
            is_negative = match["sign"] not in ("", "+") or match["inner_sign"]
            values[index] = -float(plain) if is_negative else float(plain)
    return _Quantities(values, units, mark)


def _infer_decimal_mark(
    name: Hashable, digits: list[str], default_mark: str | None, has_units: bool
) -> str | None:
    """Return the mark under which more labels are valid; None if none has a mark."""
    marked = [text for text in digits if not text.isdigit() and text != "?"]
    if not marked:
        return None
    point_count, comma_count = (
        sum(map(bool, map(_DIGITS[mark].fullmatch, marked))) for mark in ".,"
    )
    if point_count != comma_count:
        return "." if point_count > comma_count else ","
    if default_mark:
        return default_mark
    # Next to "987", "1,234" has a thousands separator: three decimals would have
    # given "987,000".
    has_whole_numbers = any(map(str.isdigit, digits))
    example = next((text for text in marked if "," in text), marked[0])
    if "," in example and has_whole_numbers:
        return "."
    # Without a unit, a point is a decimal mark, as it is for read_csv.
    if "," not in example and not (has_units and has_whole_numbers):
        return "."
    if "," not in example and any(text.endswith("0") for text in marked):
        return ","
    raise ValueError(
        f"Column {name!r} is ambiguous: the separator in {example!r} may mark decimals "
        "or thousands. Convert it to numbers, for example with "
        'read_csv(..., thousands=",") or decimal=",".'
    )


def _omit_single_currency(units: NDArray[np.object_]) -> NDArray[np.object_]:
    currencies = set(units) & set(_CURRENCIES)
    return (
        np.where(units == min(currencies), "", units) if len(currencies) == 1 else units
    )


def _select_units(column: Column, quantities: _Quantities) -> list[str]:
    """Return the units that recur, the most frequent first."""
    if quantities.units is None:
        return [""]
    is_valid = np.isfinite(quantities.values)
    counts: Counter[str] = Counter()
    units = quantities.units[is_valid]
    for unit, count in zip(units, count_labels(column)[is_valid].tolist(), strict=True):
        counts[unit] += count
    min_count = min(3, counts.total() / 10)
    ranked = sorted(counts, key=lambda unit: (-counts[unit], unit))
    selected = [unit for unit in ranked[:_MAX_UNITS] if counts[unit] >= min_count]
    if len(selected) == 2 and "" in selected and max(selected) in _CURRENCIES:
        return [max(selected)]
    return selected or [""]
