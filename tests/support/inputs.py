"""The ways people hold a column of numbers, good and bad."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa


def make_read_only(values):
    array = np.array(values, dtype=float)
    array.flags.writeable = False
    return array


DTYPES = ["uint8", "int8", "float16", "float32", "uint64", ">f8", "longdouble", object]

CONTAINERS = {
    **{str(t): lambda v, t=t: np.array(v, dtype=t) for t in DTYPES},
    "list": list,
    "tuple": tuple,
    "decimals": lambda v: [Decimal(x) for x in v],
    "numeric text": lambda v: [str(x) for x in v],
    "pandas": lambda v: pd.Series(v, index=range(len(v), 0, -1)),
    "nullable": lambda v: pd.Series(v, dtype="Int64"),
    "pandas arrow": lambda v: pd.Series(v, dtype="int16[pyarrow]"),
    "category": lambda v: pd.Series(v, dtype="category"),
    "arrow": pa.array,
    "chunked arrow": lambda v: pa.chunked_array([v[:1], v[1:]]),
    "polars": lambda v: pl.Series(v, dtype=pl.UInt8),
    "polars Int128": lambda v: pl.Series(v, dtype=pl.Int128),
    "polars decimal": lambda v: pl.Series([Decimal(x) for x in v]),
    "read-only": make_read_only,
    "strided": lambda v: np.repeat(np.array(v, dtype=float), 2)[::2],
    "unmasked": lambda v: np.ma.array(v, mask=False),
}

DAYS = [datetime.date(2020, 1, day) for day in (1, 2, 3)]
SPANS = [datetime.timedelta(hours=hours) for hours in (1, 2, 3)]
MISSING = "missing value .* in 1 row; the first is .* at position 1. Drop"

# Three rows each, and what the refusal says after the argument's name.
INVALID_TARGETS = {
    "-1": ([1, -1, 2], "negative value in 1 row; the first is -1.0 at position 1"),
    "-3": ([1, -3, -4], "negative value in 2 rows; the first is -3.0 .* clip them"),
    "nearly -1": ([1, 2, -0.999999], "first is -0.999999 at position 2"),
    "nan": ([1, np.nan, 2], MISSING),
    "inf": ([1, np.inf, 2], "infinity .* in 1 row"),
    "None": ([1, None, 2], MISSING),
    "pd.NA": ([1, pd.NA, 2], MISSING),
    "nullable": (pd.Series([1, None, 2], dtype="Int64"), MISSING),
    "nullable bool": (pd.Series([True, None, False], dtype="boolean"), MISSING),
    "polars null": (pl.Series([1, None, 2]), MISSING),
    "arrow null": (pa.array([1, None, 2]), MISSING),
    "masked": (np.ma.array([1, 5, 2], mask=[0, 1, 0]), MISSING),
    "durations": (pd.Series(SPANS), "durations.*total seconds"),
    "list of durations": (SPANS, "durations.*total seconds"),
    "polars durations": (pl.Series(SPANS), "durations.*total seconds"),
    "dates": (np.array(DAYS, dtype="M8[ns]"), "dates"),
    "zoned dates": (pd.Series(pd.to_datetime(DAYS, utc=True)), "dates"),
    "polars frame": (pl.DataFrame({"a": [1.0, 2, 3], "b": DAYS}), "dates"),
    "thousands": (["1", "1,234", "2"], "not a number .* '1,234' at position 1"),
    "currency": (pd.Series(["1", "2", "$12"]), r"not a number .* '\$12'"),
    "complex": ([1j, 2, 3], "must hold real numbers"),
    "ragged": ([[1], [2, 3], [4]], "rows of equal length"),
    "cube": (np.ones((3, 1, 1)), r"got ndarray of shape \(3, 1, 1\)"),
}
