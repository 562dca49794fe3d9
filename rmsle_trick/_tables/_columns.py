"""Read the columns of any table as numbers, dates or factorized labels."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import timezone, tzinfo
from functools import partial
from threading import Lock
from typing import Literal, NamedTuple, cast

import narwhals.stable.v2 as nw
import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from .._core._typing import Features, IndexArray
from .._core._validation._arrays import is_arrow_backed, is_records

# The text that pandas.read_csv reads as missing, so that other readers agree with it.
MISSING_TEXT = frozenset(
    [
        "",
        "#N/A N/A",
        *"#N/A #NA -NaN -nan <NA> N/A NA NULL NaN None n/a nan null".split(),
    ]
)
# Below this, Python strings cost less than the queries that avoid them.
_MIN_NATIVE_FACTORIZATION_ROWS = 5000
_NUMERIC_OBJECTS = frozenset(
    "integer floating mixed-integer-float decimal boolean empty".split()
)


class Column(NamedTuple):
    """One column of a table.

    `values` holds numbers (NaN if missing), or datetime64 (in UTC if there is a
    `time_zone`), or indices into `labels` (-1 if missing), or "nested" cells
    such as lists.
    """

    name: Hashable
    storage: Literal["number", "date", "text", "category", "nested"]
    values: NDArray
    labels: Sequence[object] = ()
    time_zone: str | None = None


# Guards pandas' calls of catch_warnings, which corrupts the filters if threads overlap.
PANDAS_LOCK = Lock()
# Reading a column on demand keeps one column's temporaries in memory at a time.
ColumnReaders = dict[Hashable, Callable[[], Column]]


def has_duplicate_names(X: pd.DataFrame) -> bool:
    with PANDAS_LOCK:  # This also builds the lookup table that X[name] needs.
        return not X.columns.is_unique


def get_column_readers(X: Features) -> tuple[ColumnReaders, int]:
    """Return a reader per column, by name or else by index, and the row count.

    Of several columns with one name, only the first has a reader.
    """
    if is_records(X):
        records = cast(Sequence[Mapping[Hashable, object]], X)
        names = dict.fromkeys(name for record in records for name in record)
        return {n: partial(_read_records, n, records) for n in names}, len(records)
    if isinstance(X, pd.DataFrame):
        if has_duplicate_names(X):
            X = X.loc[:, ~X.columns.duplicated()]
        return {n: partial(_read_pandas, n, X) for n in X.columns}, len(X)
    if is_arrow_backed(X):
        frame = nw.from_native(cast(pd.DataFrame, X), eager_only=True)
        return {n: partial(_read_narwhals, n, frame) for n in frame.columns}, len(frame)
    array = _convert_to_array(X)
    return {i: partial(_read_array, i, v) for i, v in enumerate(array.T)}, len(array)


def factorize_column(column: Column) -> Column:
    """Return the column as indices into labels."""
    if column.storage in ("text", "category"):
        return column
    codes, labels = pd.factorize(column.values)
    return Column(column.name, "text", codes, pd.Index(labels).tolist())


def count_labels(column: Column) -> IndexArray:
    return np.bincount(column.values + 1, minlength=len(column.labels) + 1)[1:]


def sum_counts(keys: Iterable[str], counts: IndexArray) -> Counter[str]:
    totals: Counter[str] = Counter()
    for key, count in zip(keys, counts.tolist(), strict=True):
        totals[key] += count
    return totals


def _convert_to_array(X: Features) -> NDArray:
    if hasattr(X, "columns") or sparse.issparse(X):
        raise TypeError(
            "X must be an in-memory pandas, polars or Arrow table, a list of dicts or "
            f"a dense array, not sparse or lazy data; got {type(X).__name__}."
        )
    if isinstance(X, Mapping):
        raise TypeError(
            "X is a dict. Pass one record as [X], or columns as a DataFrame."
        )
    # A list of mixed rows would otherwise become an array of strings.
    array = np.asarray(X, dtype=object if isinstance(X, (list, tuple)) else None)
    if array.ndim != 2 or array.dtype.kind == "c" or not array.size:
        check_array(array, dtype=None, ensure_all_finite=False)  # Raises.
    return array


def _read_records(
    name: Hashable, records: Sequence[Mapping[Hashable, object]]
) -> Column:
    if len(records) == 1:
        # One record is the usual request to a service, and needs no type inference.
        cell = records[0].get(name)
        if type(cell) is str:
            return Column(name, "text", np.zeros(1, np.intp), [cell])
        if type(cell) in (float, int):
            return _read_array(name, np.array([cell]))
    cells = (record.get(name) for record in records)
    return _read_array(name, np.fromiter(cells, object, len(records)))


def _read_pandas(name: Hashable, frame: pd.DataFrame) -> Column:
    series = frame[name]
    dtype = series.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        codes = series.array.codes.astype(np.intp)
        return Column(name, "category", codes, dtype.categories.tolist())
    if isinstance(dtype, np.dtype):
        return _read_array(name, series.to_numpy())
    if isinstance(dtype, pd.PeriodDtype):
        return _read_array(name, series.dt.start_time.to_numpy())
    if dtype.kind in "iu" and not series.hasnans:
        return Column(name, "number", series.to_numpy(dtype.numpy_dtype))
    if dtype.kind in "fiub":
        return Column(name, "number", series.to_numpy(float, na_value=np.nan))
    if dtype.kind == "M" and (zone := getattr(series.dt, "tz", None)) is not None:
        zone_name = get_zone_name(zone)
        dates = series.dt.tz_convert("UTC" if zone_name else zone).dt.tz_localize(None)
        return Column(name, "date", dates.to_numpy("M8[ms]"), time_zone=zone_name)
    if isinstance(dtype, pd.StringDtype):
        codes, labels = series.array.factorize()
        return Column(name, "text", codes, labels.to_numpy(object))
    return _read_array(name, series.to_numpy(object, na_value=None))


def get_zone_name(zone: tzinfo) -> str | None:
    """Return the zone's IANA name or its fixed UTC offset, if it has either."""
    if name := getattr(zone, "key", None) or getattr(zone, "zone", None):
        return name
    offset = zone.utcoffset(None)
    return None if offset is None else str(timezone(offset))


def _read_narwhals(name: str, frame: nw.DataFrame) -> Column:
    series = frame.get_column(name)
    dtype = series.dtype
    if dtype.is_nested():
        return Column(name, "nested", np.fromiter(series.head(1).to_list(), object))
    if dtype == nw.Int128:  # NumPy has no such type.
        series = series.cast(nw.Float64)
    if isinstance(dtype, nw.Datetime):
        return Column(name, "date", series.to_numpy(), time_zone=dtype.time_zone)
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return _read_array(name, series.to_numpy())
    if dtype == nw.String and len(series) < _MIN_NATIVE_FACTORIZATION_ROWS:
        return _read_array(name, series.to_numpy())
    text = series.cast(nw.String)
    if isinstance(dtype, nw.Enum):
        labels = list(dtype.categories)
    else:
        labels = text.drop_nulls().unique().sort().to_list()
    codes = np.full(len(text), -1)
    if labels:
        mapped = text.replace_strict(labels, range(len(labels)), return_dtype=nw.Int64)
        codes = mapped.fill_null(-1).to_numpy()
    return Column(name, "text" if dtype == nw.String else "category", codes, labels)


def _read_array(name: Hashable, values: NDArray) -> Column:
    kind = values.dtype.kind
    if kind in "fiub":
        return Column(name, "number", values)
    if kind == "M":
        return Column(name, "date", values)
    if kind == "m":
        return Column(name, "number", values / np.timedelta64(1, "s"))
    values = values.astype(object, copy=False)
    content = pd.api.types.infer_dtype(values)
    if content == "integer":
        with suppress(TypeError, ValueError, OverflowError):  # Missing, or too large.
            return Column(name, "number", values.astype(np.int64))
    if content in _NUMERIC_OBJECTS:
        try:
            return Column(name, "number", values.astype(np.float64))
        except TypeError:  # pd.NA
            return Column(
                name, "number", pd.Series(values).fillna(np.nan).to_numpy(float)
            )
    if content.startswith("timedelta"):
        return _read_array(name, pd.to_timedelta(values).to_numpy())
    try:
        codes, labels = pd.factorize(values)
    except TypeError:
        return Column(name, "nested", values)
    return Column(name, "text", codes, labels)
