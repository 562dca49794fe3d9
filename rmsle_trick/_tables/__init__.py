"""TableEncoder, with one small encoder per kind of column."""

from ._boosters import (
    combine_importances,
    encode_array,
    encode_frame,
    fit_table_encoder,
)
from ._categories import CategoryEncoder
from ._columns import get_column_readers
from ._inference import find_date_readers
from ._series import compute_time_order
from ._table import BoundedEncoder, Kind, TableEncoder

__all__ = [
    "BoundedEncoder",
    "CategoryEncoder",
    "Kind",
    "TableEncoder",
    "combine_importances",
    "compute_time_order",
    "encode_array",
    "encode_frame",
    "find_date_readers",
    "fit_table_encoder",
    "get_column_readers",
]
