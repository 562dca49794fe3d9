"""Put a TableEncoder in front of XGBoost, so that each column stays one column."""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from copy import deepcopy

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator

from .._core._adapters import get_adapter
from .._core._fit_params import map_validation_inputs
from .._core._fitting import FitInputs
from .._core._typing import Features, Params
from .._core._validation._arrays import is_records
from ._base import expand_labels
from ._columns import Column, get_column_readers
from ._table import Kind, TableEncoder, make_unique


class BoosterEncoder(TableEncoder, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """The wrapper's `encoder_`, whose `transform` gives the frame for its booster.

    `missing` and `enable_categorical` are the booster's parameters of those names.
    """

    output = "tree"

    def __init__(
        self,
        kinds: Mapping[Hashable, Kind] | None = None,
        missing: float = np.nan,
        enable_categorical: bool = True,
    ) -> None:
        self.kinds = kinds
        self.missing = missing
        self.enable_categorical = enable_categorical

    def transform(self, X: Features) -> pd.DataFrame:
        """Return the features under the names and dtypes that the booster expects."""
        return _build_frame(self, encode_array(self, X), self.enable_categorical)

    def fit_weighted(
        self, X: Features, y: ArrayLike, weights: ArrayLike | None
    ) -> tuple[NDArray, ArrayLike | None]:
        """Fit, and return the training features and the weights to fit them with."""
        features, row_count, target = self._fit_features(X, y, weights)
        values = self._assemble_output(features, row_count)
        if target is None or (factors := target.precisions).min() == 1:
            return values, weights
        return values, factors if weights is None else factors * np.asarray(weights)

    def _mark_missing(self, column: Column) -> Column:
        if pd.isna(self.missing) or column.storage not in ("number", "text"):
            return column
        if column.storage == "number":
            is_missing = np.float32(column.values) == np.float32(self.missing)
            return column._replace(values=np.where(is_missing, np.nan, column.values))
        numbers = pd.to_numeric(pd.Series(column.labels, dtype=object), errors="coerce")
        is_missing = expand_labels(numbers.to_numpy() == self.missing, column, False)
        return column._replace(values=np.where(is_missing, -1, column.values))


def fit_table_encoder(
    model: BaseEstimator,
    inputs: FitInputs,
    kinds: Mapping[Hashable, Kind] | None,
    initial_encoder: TableEncoder | None,
) -> tuple[TableEncoder | None, FitInputs]:
    """Return the encoder and the encoded inputs, and adapt `model` to its features.

    `initial_encoder` belongs to the model in `xgb_model`, whose trees depend on it.
    """
    X, params = inputs.X, dict(inputs.params)
    has_categories = get_adapter(model).enable_categories(model)
    if initial_encoder is not None:
        encoder = deepcopy(initial_encoder)
        values = encode_array(encoder, X)
    elif params.get("xgb_model") is not None:
        _check_needs_no_encoder(X, kinds)
        return None, inputs
    else:
        encoder = BoosterEncoder(kinds, model.missing, has_categories)
        values, weights = encoder.fit_weighted(X, inputs.y, params.get("sample_weight"))
        # XGBoost refuses weights for a custom objective that does not take them.
        if weights is not None and not callable(model.objective):
            params["sample_weight"] = weights
    model.missing = np.nan
    _expand_column_params(encoder, model, params)
    if model.monotone_constraints:
        _expand_monotone_constraints(encoder, model, X, values)
    encoded = _build_frame(encoder, values, has_categories)

    def encode_validation(X_val: Features, key: str) -> Features:
        # A booster recognises its training set among validation sets by identity.
        return encoded if X_val is X else encode_frame(encoder, model, X_val)

    inputs = inputs._replace(X=encoded, params=params)
    return encoder, map_validation_inputs(encode_validation, model, inputs)


def encode_array(encoder: TableEncoder, X: Features) -> NDArray:
    """Encode new rows without building a frame, which would triple a row's latency."""
    return TableEncoder.transform(encoder, X)


def encode_frame(
    encoder: TableEncoder, model: BaseEstimator, X: Features
) -> pd.DataFrame:
    """Encode new rows in the format of the booster's training rows."""
    return _build_frame(encoder, encode_array(encoder, X), model.enable_categorical)


def combine_importances(encoder: TableEncoder, model: BaseEstimator) -> NDArray:
    """Return the importances that XGBoost would give if each column were a feature."""
    sources, column_count = encoder.source_indices_, encoder.n_features_in_
    if np.array_equal(sources, range(column_count)):
        return model.feature_importances_
    booster, kind = model.get_booster(), model.importance_type or "gain"

    def sum_scores(importance_type: str) -> NDArray:
        scores = booster.get_score(importance_type=importance_type)
        values = [scores.get(name, 0) for name in booster.feature_names]
        return np.bincount(sources, values, column_count)

    if kind in ("gain", "cover"):  # These are means over the splits.
        sums = sum_scores(f"total_{kind}") / np.maximum(sum_scores("weight"), 1)
    else:
        sums = sum_scores(kind)
    return (sums / (sums.sum() or 1)).astype(np.float32)


def _build_frame(
    encoder: TableEncoder, values: NDArray, has_categories: bool
) -> pd.DataFrame:
    columns = dict(enumerate(values.T))
    for index, levels in encoder.get_categories().items() if has_categories else ():
        codes = np.nan_to_num(columns[index], nan=-1).astype(np.int32)
        columns[index] = pd.Categorical.from_codes(codes, levels)
    frame = pd.DataFrame(columns, copy=False)
    # Boosters reject these characters in feature names.
    names = [re.sub(r"[\[\]<]", "_", name) for name in encoder.get_feature_names_out()]
    frame.columns = make_unique(names)
    return frame


def _check_needs_no_encoder(X: Features, kinds: object) -> None:
    columns = (read() for read in get_column_readers(X)[0].values())
    names = [c.name for c in columns if c.storage not in ("number", "category")]
    if names or kinds or is_records(X):
        raise ValueError(
            f"xgb_model is a bare booster, but X needs an encoder (columns {names}), "
            "and a new one would change what its trees mean. Pass the fitted "
            "LogTargetRegressor itself as xgb_model."
        )


def _find_columns(encoder: TableEncoder, keys: Sequence, param: str) -> list[int]:
    """Return the indices of the columns that `param` gives by name or by index."""
    indices: dict[Hashable, int] = dict(enumerate(range(encoder.n_features_in_)))
    indices |= {str(name): index for index, name in enumerate(encoder.kinds_)}
    if unknown := [key for key in keys if key not in indices]:
        raise ValueError(
            f"{param} refers to {unknown[0]!r}, which is not a column of X."
        )
    return [indices[key] for key in keys]


def _expand_column_params(
    encoder: TableEncoder, model: BaseEstimator, params: Params
) -> None:
    """Repeat each column's weight and interaction groups for its features."""
    sources = encoder.source_indices_
    for holder in (vars(model), params):
        if (weights := holder.get("feature_weights")) is not None:
            if len(weights) != encoder.n_features_in_:
                raise ValueError(
                    f"feature_weights has {len(weights)} values, but X has "
                    f"{encoder.n_features_in_} columns."
                )
            holder["feature_weights"] = np.asarray(weights)[sources]
    if groups := model.interaction_constraints:
        groups = json.loads(groups) if isinstance(groups, str) else groups
        groups = [_find_columns(encoder, g, "interaction_constraints") for g in groups]
        # The features of one column interact, even if it is in no group.
        groups += [[index] for index in np.flatnonzero(np.bincount(sources) > 1)]
        features = [np.flatnonzero(np.isin(sources, g)).tolist() for g in groups]
        model.interaction_constraints = json.dumps(features)


def _expand_monotone_constraints(
    encoder: TableEncoder, model: BaseEstimator, X: Features, values: NDArray
) -> None:
    """Constrain each column's first feature, and blank its others in `values`."""
    signs = model.monotone_constraints
    if isinstance(signs, str):
        signs = [int(sign) for sign in re.findall(r"-?\d", signs)]
    signs = signs if isinstance(signs, Mapping) else dict(enumerate(signs))
    column_signs = np.zeros(encoder.n_features_in_, int)
    column_signs[_find_columns(encoder, list(signs), "monotone_constraints")] = list(
        signs.values()
    )
    sources = encoder.source_indices_
    model.monotone_constraints = tuple(column_signs[sources].tolist())
    for index in np.intersect1d(np.flatnonzero(column_signs), sources):
        first, *others = np.flatnonzero(sources == index)
        name, kind = list(encoder.kinds_.items())[index]
        if others or kind == "date":
            values[:, first] = encode_array(encoder, X)[:, first]  # Without masks.
        is_lost = np.isnan(values[:, first]) & ~np.isnan(values[:, others]).all(axis=1)
        if kind in ("category", "text") or is_lost.any():
            raise ValueError(
                f"monotone_constraints needs one order for column {name!r}, but it has "
                "labels or several units. Convert it to numbers, or fit with "
                f'kinds={{{name!r}: "number"}}.'
            )
        values[:, others] = np.nan
