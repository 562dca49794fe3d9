"""Loads the encoder that `compare_models` of release 0.1 stored in its winner."""

from collections.abc import Hashable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin

from .. import _tables
from .._core._typing import Features, FloatArray
from .._core._validation._arrays import is_table
from .._core._validation._names import check_column_names


class TableEncoder(TransformerMixin, BaseEstimator):
    """Transforms as release 0.1 did. Fitting it again fits the public encoder."""

    columns_: list[Hashable] | None
    is_text_: list[bool]
    encoders_: list[TransformerMixin | None]

    def fit(self, X: Features, y: ArrayLike | None = None) -> "TableEncoder":
        self.encoder_ = _tables.TableEncoder().fit(X)
        return self

    def transform(self, X: Features) -> NDArray:
        if hasattr(self, "encoder_"):
            return self.encoder_.transform(X)
        check_column_names(X, self.columns_)
        if self.columns_ is None or not is_table(X):
            columns = list(np.asarray(X, None if hasattr(X, "dtype") else object).T)
        else:
            columns = [np.asarray(X[name]) for name in self.columns_]  # type: ignore
        pairs = list(zip(columns, self.is_text_, strict=True))
        numbers = [_convert_to_floats(c) for c, is_text in pairs if not is_text]
        labels = [
            list(map(_format_label, c.tolist())) for c, is_text in pairs if is_text
        ]
        parts = np.array(numbers).T, np.array(labels, object).T
        encoded = zip(self.encoders_, parts, strict=True)
        return np.hstack(
            [encoder.transform(part) for encoder, part in encoded if encoder]
        )


def _convert_to_floats(values: NDArray) -> FloatArray:
    """Return numbers as they are, and dates and durations in seconds."""
    if values.dtype.kind in "mM":
        return (values - np.zeros((), values.dtype)) / np.timedelta64(1, "s")
    cells = (getattr(value, "start_time", value) for value in values.tolist())
    return np.array(
        [
            np.nan
            if pd.isna(cell)
            else pd.Timestamp(cell).timestamp()
            if hasattr(cell, "year")
            else float(cell)
            for cell in cells
        ]
    )


def _format_label(value: object) -> str:
    if type(value) is str:
        return value
    return "" if pd.isna(value) else str(value).removesuffix(".0")
