"""TableEncoder."""

from collections.abc import Hashable, Mapping, Sequence
from operator import length_hint
from typing import ClassVar, Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._core._typing import Features, FloatArray, Params
from .._core._utils import deduplicate_warnings
from .._core._validation._arrays import is_table
from .._core._validation._names import format_column_mismatch
from .._core._validation._targets import check_weights
from ._base import ColumnEncoder, Target
from ._columns import Column, ColumnReaders, get_column_readers, has_duplicate_names
from ._inference import ENCODERS, fit_column
from ._scaling import IndicatorEncoder, Standardizer

Kind = Literal["number", "date", "category", "text", "drop"]
_KINDS = [*ENCODERS, "drop"]

# Documented limits, far above real tables, that bound the time and memory of a column.
MAX_CELL_LENGTH = 10_000_000
MAX_ADDED_FEATURES = 50_000
# Enough labels to tell that they belong to another column.
_SWAP_SAMPLE_ROWS = 50


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turn a table with text, dates and invalid cells into numeric features.

    Each column's kind is inferred at `fit`. At `transform`, columns are matched by
    name and extra ones are ignored. Given `y`, `fit_transform` prepares the rows
    for training, so it differs from `fit` followed by `transform`: it cross-fits
    target means, and masks some labels and dates so that a model meets unseen ones.

    Parameters
    ----------
    output : {"linear", "tree"}, default="linear"
        "linear" suits any model: float64 that is imputed, standardized and one-hot
        encoded. "tree" gives float32 with NaN for missing values and one code per
        category.
    kinds : dict, default=None
        Maps a column's name to "number", "date", "category", "text" or "drop",
        instead of the inferred kind.

    Attributes
    ----------
    kinds_ : dict
        The kind of each column. "empty" means that it had no value.
    source_indices_ : ndarray of shape (n_features_out,)
        The index of the input column that each output comes from.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Only if all names are strings.

    Examples
    --------
    >>> rows = [{"day": "30/01/2024", "engine": "998 CC", "fuel": "Diesel"},
    ...         {"day": "07/02/2024", "engine": "1,582 CC", "fuel": "petrol "}]
    >>> encoder = TableEncoder("tree").fit(rows)
    >>> encoder.kinds_
    {'day': 'date', 'engine': 'number', 'fuel': 'category'}
    >>> encoder.get_feature_names_out().tolist()
    ['day', 'engine', 'fuel', 'day_weekday']
    >>> encoder.transform(rows[1:]).tolist()
    [[8.0, 1582.0, 1.0, 2.0]]
    """

    __metadata_request__fit: ClassVar[Params] = {"sample_weight": True}

    # Tells the wrapper that X may have other columns, or another order, after fit.
    selects_by_name: ClassVar[bool] = True
    _extrapolates_dates: ClassVar[bool] = True

    _encoders: dict[Hashable, ColumnEncoder]
    _scalers: list[Standardizer | IndicatorEncoder] | None
    _has_names: bool
    # The index, in column order, of each feature before scaling.
    _order: list[int]

    def __init__(
        self,
        output: Literal["linear", "tree"] = "linear",
        *,
        kinds: Mapping[Hashable, Kind] | None = None,
    ) -> None:
        self.output = output
        self.kinds = kinds

    def fit(
        self,
        X: Features,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> "TableEncoder":
        """Infer each column's kind and fit its encoder.

        `y` and `sample_weight` serve the means of "text" columns. A target of 0 or
        more that exceeds 30 cannot be a logarithm already, so its log1p is averaged.
        """
        self._fit_features(X, y, sample_weight)
        return self

    def fit_transform(
        self,
        X: Features,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> NDArray[np.floating]:
        """Fit, and return the features of shape (n_rows, n_features_out)."""
        features, row_count, _ = self._fit_features(X, y, sample_weight)
        return self._assemble_output(features, row_count)

    def transform(self, X: Features) -> NDArray[np.floating]:
        """Return the features, of shape (n_rows, n_features_out)."""
        if not hasattr(self, "kinds_"):
            check_is_fitted(self)
        readers, row_count = _get_checked_readers(X)
        readers = self._match_columns(readers, is_table(X))
        features, unseen = [], {}
        for name, encoder in self._encoders.items():
            if encoder.suffixes:
                column = self._check_column(readers[name]())
                features += self._narrow_features(encoder.transform(column))
                if encoder.kind in ("category", "text") and len(column.labels):
                    codes = set(column.values[:_SWAP_SAMPLE_ROWS].tolist()) - {-1}
                    labels = [column.labels[code] for code in codes]
                    if 2 * encoder.count_known(labels) < len(labels):
                        unseen[name] = labels
        self._check_not_swapped(unseen)
        return self._assemble_output(features, row_count)

    def get_feature_names_out(
        self, input_features: Sequence[str] | None = None
    ) -> NDArray[np.object_]:
        """Return the output's names: a column's name, with a suffix per feature."""
        check_is_fitted(self)
        columns = [str(n) if self._has_names else f"x{n}" for n in self._encoders]
        if input_features is not None:
            if len(input_features) != len(columns):
                raise ValueError(
                    f"input_features should have length equal to {len(columns)}; got "
                    f"{len(input_features)}."
                )
            if hasattr(self, "feature_names_in_") and list(input_features) != columns:
                raise ValueError("input_features is not equal to feature_names_in_.")
            columns = list(input_features)
        pairs = zip(columns, self._encoders.values(), strict=True)
        names = [
            name + suffix for name, encoder in pairs for suffix in encoder.suffixes
        ]
        names = [names[index] for index in self._order]
        if self._scalers is not None:
            scaled = zip(names, self._scalers, strict=True)
            names = [name + suffix for name, s in scaled for suffix in s.suffixes]
        return np.array(make_unique(names), object)

    def get_categories(self) -> dict[int, Sequence[object]]:
        """Return the levels that each output's codes stand for, by output index."""
        check_is_fitted(self)
        if self._scalers is not None:
            return {}
        used = [encoder for encoder in self._encoders.values() if encoder.suffixes]
        return {i: e.categories for i, e in enumerate(used) if e.categories is not None}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = tags.input_tags.string = True
        tags.transformer_tags.preserves_dtype = [
            "float32" if self.output == "tree" else "float64"
        ]
        return tags

    def _fit_features(
        self, X: Features, y: ArrayLike | None, sample_weight: ArrayLike | None
    ) -> tuple[list[NDArray], int, Target | None]:
        readers, row_count = _get_checked_readers(X)
        kinds = self._check_params(readers, row_count)
        weights = _normalize_weights(sample_weight, row_count)
        is_for_trees = self.output == "tree"
        masks_dates = is_for_trees or not self._extrapolates_dates
        target = None if y is None else Target(y, weights, masks_dates)
        encoders: dict[Hashable, ColumnEncoder] = {}
        features: list[NDArray] = []
        scalers: list[Standardizer | IndicatorEncoder] = []
        sources: list[int] = []
        with deduplicate_warnings():
            for index, (name, read) in enumerate(readers.items()):
                if kinds.get(name) == "drop":
                    encoders[name] = ColumnEncoder()
                    continue
                column = self._check_column(read())
                encoder, new = fit_column(column, kinds.get(name), target, is_for_trees)
                encoders[name], new = encoder, self._narrow_features(new)
                _check_finite(name, new)
                features += new
                width = len(new)
                if not is_for_trees:
                    scalers += _fit_scalers(encoder, new, weights)
                    width = sum(len(scaler.suffixes) for scaler in scalers[-len(new) :])
                sources += [index] * width
                _check_width(name, len(sources) - len(encoders))
        order = list(range(len(features)))
        if is_for_trees:
            # Each column keeps its index, which a booster's constraints refer to.
            order.sort(key=lambda i: i > 0 and sources[i] == sources[i - 1])
            sources = [sources[index] for index in order]
        self._encoders, self._order = encoders, order
        self._scalers = None if is_for_trees else scalers
        self._has_names = is_table(X)
        self.kinds_ = {name: encoder.kind for name, encoder in encoders.items()}
        self.source_indices_ = np.array(sources, np.intp)
        self.n_features_in_ = len(encoders)
        self.__dict__.pop("feature_names_in_", None)
        if all(isinstance(name, str) for name in encoders):
            self.feature_names_in_ = np.array(list(encoders), object)
        return features, row_count, target

    def _check_params(
        self, readers: ColumnReaders, row_count: int
    ) -> Mapping[Hashable, Kind]:
        if self.output not in ("linear", "tree"):
            raise ValueError(f'output must be "linear" or "tree"; got {self.output!r}.')
        if not (row_count and readers):
            raise ValueError(
                f"X needs a row and a column; got shape {(row_count, len(readers))}."
            )
        for name, kind in (self.kinds or {}).items():
            if name not in readers:
                raise ValueError(f"kinds names {name!r}, which is not a column of X.")
            if kind not in _KINDS:
                raise ValueError(
                    f"kinds[{name!r}] must be one of {_KINDS}; got {kind!r}."
                )
        return self.kinds or {}

    def _match_columns(self, readers: ColumnReaders, has_names: bool) -> ColumnReaders:
        if has_names and self._has_names:
            used = {
                name for name, encoder in self._encoders.items() if encoder.suffixes
            }
            if missing := used - readers.keys():
                remedy = "Add those columns to X, with None where a value is unknown."
                raise ValueError(format_column_mismatch(set(), missing) + remedy)
            return readers
        if len(readers) != self.n_features_in_:
            raise ValueError(
                f"X has {len(readers)} features, but TableEncoder is expecting "
                f"{self.n_features_in_} features as input."
            )
        return dict(zip(self._encoders, readers.values(), strict=True))

    def _check_column(self, column: Column) -> Column:
        if column.storage == "nested":
            types = ", ".join(sorted({type(value).__name__ for value in column.values}))
            raise TypeError(
                f"Column {column.name!r} has cells of type {types}, but each argument "
                "must be a string, a date or a number. Flatten it, or fit with "
                f'kinds={{{column.name!r}: "drop"}}.'
            )
        length = max(map(length_hint, column.labels), default=0)
        if length > MAX_CELL_LENGTH:
            raise ValueError(
                f"Column {column.name!r} has a cell of {length:,} characters; the "
                f"limit is {MAX_CELL_LENGTH:,}. Shorten it, or drop the column."
            )
        return self._mark_missing(column)

    def _mark_missing(self, column: Column) -> Column:
        """Overridden for a booster that has a placeholder for missing values."""
        return column

    def _check_not_swapped(self, unseen: dict[Hashable, list[object]]) -> None:
        """Refuse columns whose labels are mostly unseen, but known to each other."""
        misplaced = [
            name
            for name, labels in unseen.items()
            if any(
                2 * self._encoders[n].count_known(labels) > len(labels) for n in unseen
            )
        ]
        if len(misplaced) < len(unseen):  # The others cannot be part of an exchange.
            self._check_not_swapped({name: unseen[name] for name in misplaced})
        elif misplaced:
            raise ValueError(
                f"Columns {misplaced} hold labels that belonged to one another at fit, "
                f"such as {unseen[misplaced[0]][0]!r}. Check their names and order."
            )

    def _narrow_features(self, features: list[NDArray]) -> list[NDArray]:
        """Convert computed features to the output's dtype. Views of X stay views."""
        if self.output == "linear" or not features or len(features[0]) == 1:
            return features
        with np.errstate(over="ignore"):
            return [
                f.astype("f4", copy=False) if f.base is None else f for f in features
            ]

    def _assemble_output(self, features: list[NDArray], row_count: int) -> NDArray:
        dtype = np.float32 if self._scalers is None else np.float64
        output = np.empty((row_count, len(self.source_indices_)), dtype, order="F")
        with np.errstate(over="ignore"):
            if self._scalers is None:
                for position, index in enumerate(self._order):
                    output[:, position] = features[index]
            else:
                start = 0
                for values, scaler in zip(features, self._scalers, strict=True):
                    stop = start + len(scaler.suffixes)
                    scaler.write_columns(values, output[:, start:stop])
                    start = stop
        if (is_infinite := np.isinf(output).any(axis=0)).any():
            index = int(is_infinite.argmax())
            name = list(self._encoders)[self.source_indices_[index]]
            _check_finite(name, [output[:, index]])
        return output


class BoundedEncoder(TableEncoder):
    """Masks and bounds dates in either output, for models that cannot extrapolate."""

    _extrapolates_dates = False


def _get_checked_readers(X: Features) -> tuple[ColumnReaders, int]:
    if isinstance(X, pd.DataFrame) and has_duplicate_names(X):
        name = X.columns[X.columns.duplicated()][0]
        raise ValueError(f"X has several columns named {name!r}. Rename them.")
    return get_column_readers(X)


def _normalize_weights(sample_weight: ArrayLike | None, row_count: int) -> FloatArray:
    """Return weights in units of rows: the non-zero ones have a mean of 1."""
    weights = check_weights(sample_weight, row_count)
    if weights is None:
        return np.broadcast_to(1.0, row_count)
    return weights / weights[weights > 0].mean()


def _fit_scalers(
    encoder: ColumnEncoder, features: list[NDArray], weights: FloatArray
) -> list[Standardizer | IndicatorEncoder]:
    return [
        Standardizer(values, weights, is_date=encoder.kind == "date")
        if index or encoder.categories is None
        else IndicatorEncoder(values, encoder.categories)
        for index, values in enumerate(features)
    ]


def _check_width(name: Hashable, added_count: int) -> None:
    if added_count > MAX_ADDED_FEATURES:
        raise ValueError(
            f"With column {name!r}, encoding adds {added_count:,} features; the limit "
            f'is {MAX_ADDED_FEATURES:,}. Fit with kinds={{{name!r}: "text"}}, which '
            'adds at most three, or with output="tree".'
        )


def _check_finite(name: Hashable, features: list[NDArray]) -> None:
    if any(np.isinf(values).any() for values in features):
        raise ValueError(
            f"X has infinity in column {name!r}, or a number too large for the "
            "output's dtype. Replace it with NaN or a smaller number."
        )


def make_unique(names: list[str]) -> list[str]:
    unique: dict[str, None] = {}
    for name in names:
        while name in unique:
            name += "_"
        unique[name] = None
    return list(unique)
