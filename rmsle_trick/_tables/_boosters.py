"""Put a TableEncoder in front of the wrapper's booster."""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from .._core._adapters import get_adapter
from .._core._fit_params import map_validation_inputs
from .._core._fitting import FitInputs
from .._core._typing import Features
from ._table import TableEncoder, make_unique


def fit_table_encoder(
    model: BaseEstimator, inputs: FitInputs
) -> tuple[TableEncoder, FitInputs]:
    """Return a fitted encoder, and the inputs with X and each validation X encoded."""
    encoder = TableEncoder("tree").set_output(transform="default")
    values = encoder.fit_transform(
        inputs.X, inputs.y, inputs.params.get("sample_weight")
    )
    if encoder.get_categories():
        get_adapter(model).enable_categories(model)
    encoded = _build_frame(encoder, model, values)

    def encode_validation(X_val: Features, key: str) -> Features:
        # A booster recognises its training set among validation sets by identity.
        return encoded if X_val is inputs.X else encode_frame(encoder, model, X_val)

    return encoder, map_validation_inputs(encode_validation, model, inputs)._replace(
        X=encoded
    )


def encode_frame(
    encoder: TableEncoder, model: BaseEstimator, X: Features
) -> pd.DataFrame:
    """Encode new rows in the format of the booster's training rows."""
    return _build_frame(encoder, model, encoder.transform(X))


def _build_frame(
    encoder: TableEncoder, model: BaseEstimator, values: NDArray
) -> pd.DataFrame:
    columns = dict(enumerate(values.T))
    categories = encoder.get_categories() if model.enable_categorical else {}
    for index, levels in categories.items():
        codes = np.nan_to_num(columns[index], nan=-1).astype(np.int32)
        columns[index] = pd.Categorical.from_codes(codes, levels)
    frame = pd.DataFrame(columns, copy=False)
    # Boosters reject these characters in feature names.
    names = [re.sub(r"[\[\]<]", "_", name) for name in encoder.get_feature_names_out()]
    frame.columns = make_unique(names)
    return frame
