"""TableEncoder, with one small encoder per kind of column."""

from ._boosters import encode_frame, fit_table_encoder
from ._columns import get_column_readers
from ._series import compute_time_order
from ._table import TableEncoder

__all__ = [
    "TableEncoder",
    "compute_time_order",
    "encode_frame",
    "fit_table_encoder",
    "get_column_readers",
]
