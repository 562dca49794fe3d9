"""Encode numbers, also when they are text with separators, a currency or a unit."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from .._core._typing import FloatArray
from ._base import MIN_LEVEL_ROWS, is_recurring, sort_sample
from ._categories import find_aliases
from ._columns import Column, count_labels, sum_counts
from ._parsing import Parsed, ParsingEncoder, format_kind_advice, strip_labels

_CURRENCIES = tuple("$£¥₹€₩₽₺")
_CURRENCY_CODES = r"usd|eur|gbp|chf|jpy|cny|inr|cad|aud|brl|rs\.?|r\$|us\$"
_DECIMAL_POINT_CURRENCIES = frozenset("$£¥₹")
# Text with more units than this is a list of names that start with a number.
_MAX_UNITS = 4
# float32 holds each whole number below this.
_FLOAT32_PERIOD = 2**24
# A smaller relative difference is the rounding error of float64.
_ROUNDING_ERROR = 1e-12

_GROUP_SPACES = re.compile(r"[\s'\u2019]")
_QUANTITY = re.compile(
    rf"""(?P<sign>[-+\N{{MINUS SIGN}}(]?) \s*
    (?P<currency>(?:{_CURRENCY_CODES}|[{"".join(_CURRENCIES)}])?) \s* (?P<minus>-?)
    (?P<digits>[.,]?\d+ (?:[.,]\d+ | {_GROUP_SPACES.pattern}\d{{3}}(?!\d))* \.?)
    (?P<exponent>(?:e[-+]?\d+)?) (?P<space>\s*)
    (?P<unit>(?:[^\d\s.,:;_()/-][^\d,()]{{0,11}}[23]?)?) \)?""",
    re.VERBOSE | re.IGNORECASE,
)
# Valid digits for each decimal mark. Groups of two occur in Indian notation.
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(,\d{2,3})*,\d{3})(\.\d*)?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?"),
}
_PLURAL = re.compile(r"(?<=[a-z]{2})s$")
_BOOLEANS = {"true": "1", "false": "0"}


class NumberEncoder(ParsingEncoder):
    """Gives one feature per unit, since no conversion between units is known.

    Beside a column's labels, it gives the number that each starts with.
    """

    kind = "number"
    suffixes: Sequence[str] = ("",)
    units: Sequence[str] = ("",)
    unit_aliases: Mapping[str, str] = {}
    decimal_mark: str | None = None
    # If float32 merges distinct values, a last feature holds their distance from this.
    origin: float | None = None

    def parse(self, column: Column, is_fit: bool) -> Parsed:
        if column.storage == "date":
            raise ValueError(f"Column {column.name!r} must hold numbers; got dates.")
        if column.storage == "number":
            return Parsed(column, self._split_numbers(column))
        values, units, ambiguity = self._parse_labels(column, is_fit)
        if is_fit and any(units):
            self._fit_units(units, count_labels(column) * np.isfinite(values))
        # The start of a hexadecimal id, such as "3e45", may overflow float32.
        limit = np.finfo(np.float32 if self.is_secondary else np.float64).max
        values[abs(values) > limit] = np.nan
        unit_indices = {unit: self._get_unit_index(unit) for unit in set(units)}
        indices = np.array([unit_indices[unit] for unit in units])
        split = [np.where(indices == i, values, np.nan) for i in range(len(self.units))]
        return Parsed(column, split, ambiguity)

    def fit_features(self, parsed: Parsed) -> list[NDArray]:
        self.suffixes = ["", *(f"_{unit or 'no unit'}" for unit in self.units[1:])]
        if self.is_for_trees:
            self.origin = _find_merged_value(parsed.expand(parsed.values[0]))
        if self.origin is not None:
            self.suffixes = [*self.suffixes, "_remainder"]
        return self.compute_features(parsed.values)

    def compute_features(self, values: Sequence[NDArray]) -> list[NDArray]:
        if self.origin is None:
            return list(values)
        distances = values[0].astype(np.float64) - self.origin
        with np.errstate(invalid="ignore"):  # TableEncoder refuses infinity.
            return [*values, np.fmod(distances, _FLOAT32_PERIOD)]

    def _split_numbers(self, column: Column) -> list[NDArray]:
        if len(self.units) == 1 and self.units[0] != "%":
            return [column.values]
        if "" not in self.units and not np.isnan(column.values).all():
            raise ValueError(
                f"Column {column.name!r} had the units {list(self.units)} at fit, so "
                "a number without a unit is ambiguous. Pass text, as at fit. "
                + format_kind_advice(column)
            )
        missing = np.full(len(column.values), np.nan)
        return [missing if unit else column.values for unit in self.units]

    def _parse_labels(
        self, column: Column, is_fit: bool
    ) -> tuple[FloatArray, list[str], str]:
        """Return each label's value and unit, and the error if they are ambiguous."""
        with suppress(TypeError, ValueError):  # Unless all are plain numbers in text.
            # Python also reads "1_2" as a number.
            if self.decimal_mark != "," and "_" not in "".join(column.labels):  # type: ignore[arg-type]
                return np.array(column.labels, object).astype(np.float64), [""], ""
        texts = strip_labels(column.labels)
        match_text = _QUANTITY.match if self.is_secondary else _QUANTITY.fullmatch
        matches = [match_text(_BOOLEANS.get(text.lower(), text)) for text in texts]
        digits = [_GROUP_SPACES.sub("", m["digits"]) if m else "?" for m in matches]
        units = [
            m["currency"] + _PLURAL.sub("", m["unit"]) if m else "" for m in matches
        ]
        ambiguity = self._select_mark(column, digits, set(units), is_fit)
        marks = ",." if self.decimal_mark == "," else ".,"
        values = np.full(len(matches), np.nan)
        for index, (match, text) in enumerate(zip(matches, digits, strict=True)):
            if isinstance(label := column.labels[index], float):
                values[index] = label  # Its point is a decimal mark in any notation.
            elif match and (plain := _remove_marks(text, marks)):
                sign = -1 if match["sign"] not in ("", "+") or match["minus"] else 1
                values[index] = sign * float(plain + match["exponent"])
        return values, [""] if self.is_secondary else units, ambiguity

    def _select_mark(
        self, column: Column, digits: list[str], units: set[str], is_fit: bool
    ) -> str:
        """At fit, store the decimal mark. Describe any doubt about it."""
        implied = "." if units & _DECIMAL_POINT_CURRENCIES else None
        counts = sum_counts(digits, count_labels(column))
        mark, example = _infer_decimal_mark(
            counts, self.decimal_mark or implied, any(units)
        )
        if is_fit:
            self.decimal_mark = mark
        if not example or mark == (self.decimal_mark or ".") or self.is_secondary:
            return ""
        return (
            f"Column {column.name!r} is ambiguous: the separator in {example!r} may "
            "mark decimals or thousands. Convert it to numbers, for example with "
            'read_csv(..., thousands=",") or decimal=",".'
        )

    def _fit_units(self, units: list[str], label_counts: NDArray) -> None:
        """Store the units that recur, the most frequent first."""
        self.unit_aliases = find_aliases(
            sum_counts(units, label_counts), _normalize_unit
        )
        counts = sum_counts(map(self._spell_unit, units), label_counts)
        # Unlike a level, a unit needs no repeat in a table of ten rows or fewer.
        is_kept = is_recurring(np.array(list(counts.values())) * 2, counts.total() * 2)
        kept = [unit for unit, keep in zip(counts, is_kept, strict=True) if keep]
        self.units = sorted(kept, key=lambda u: (-counts[u], u))[:_MAX_UNITS] or [""]
        if len(self.units) == 2 and "" in self.units and max(self.units) in _CURRENCIES:
            self.units = [max(self.units)]

    def _spell_unit(self, unit: str) -> str:
        key = _normalize_unit(unit)
        return self.unit_aliases.get(unit, self.unit_aliases.get(key, key))

    def _get_unit_index(self, unit: str) -> int:
        """Return the index of the unit's feature, or -1 if it has none."""
        unit = self._spell_unit(unit)
        if unit in self.units:
            return self.units.index(unit)
        if len(self.units) > 1 or self.units[0] == "%":
            return -1
        return 0 if not unit or (unit in _CURRENCIES and not self.units[0]) else -1


def are_codes(texts: Sequence[str]) -> bool:
    """Return whether labels are codes such as "01234" or "12A", not quantities."""
    if any(text[:1] == "0" and text[1:].isdigit() for text in texts):
        return True
    matches = filter(None, map(_QUANTITY.fullmatch, texts))
    attached = [m["unit"].casefold() for m in matches if m["unit"] and not m["space"]]
    return len(set(attached)) > 1 and len(attached) > len(texts) / 2


def has_leading_number(text: str) -> bool:
    return bool(_QUANTITY.match(_BOOLEANS.get(text.lower(), text)))


def _normalize_unit(unit: str) -> str:
    return _PLURAL.sub("", unit.casefold())


def _remove_marks(digits: str, marks: str) -> str | None:
    """Return digits that `float` reads, under the first of `marks` that fits."""
    for mark in marks:
        if _DIGITS[mark].fullmatch(digits):
            return digits.replace("." if mark == "," else ",", "").replace(",", ".")
    return None


def _infer_decimal_mark(
    counts: Counter[str], default_mark: str | None, has_units: bool
) -> tuple[str | None, str]:
    """Return the mark (None if unknown), and a label whose value depends on it."""
    marked = [text for text in counts if not text.isdigit()]
    point, comma = (set(filter(_DIGITS[mark].fullmatch, marked)) for mark in ".,")
    ambiguous = sorted(point & comma, key=lambda text: ("," not in text, text))
    example = ambiguous[0] if ambiguous else ""
    comma_lead = sum(counts[t] for t in comma) - sum(counts[t] for t in point)
    # A few stray cells must not decide how many others are read.
    if comma_lead**2 > sum(counts[text] for text in ambiguous):
        return "," if comma_lead > 0 else ".", example
    if default_mark or not example:
        return default_mark, example
    # Next to "987", "1,234" has a thousands separator: three decimals would have
    # given "987,000".
    has_whole_numbers = len(marked) < len(counts)
    if "," in example:
        return "." if has_whole_numbers or comma_lead < 0 else None, example
    # Without a unit, a point is a decimal mark, as it is for read_csv.
    if comma_lead < 0 or not (comma_lead > 1 or (has_units and has_whole_numbers)):
        return ".", example
    return "," if any(text.endswith("0") for text in ambiguous) else None, example


def _find_merged_value(values: NDArray) -> float | None:
    """Return a whole number or a recurring value that float32 merges with another."""
    sample = sort_sample(values)
    step = MIN_LEVEL_ROWS - 1
    candidates = [sample[step:][sample[step:] == sample[:-step]]]
    if abs(sample).max(initial=0) > _FLOAT32_PERIOD:
        candidates.append(np.sort(values[np.isfinite(values)]).astype(float).round())
    for ordered in candidates:
        with np.errstate(over="ignore"):
            narrow = ordered.astype(np.float32)
        is_distinct = np.diff(ordered) > _ROUNDING_ERROR * abs(ordered[1:])
        if len(merged := ordered[1:][is_distinct & (narrow[1:] == narrow[:-1])]):
            return float(merged[0])
    return None
