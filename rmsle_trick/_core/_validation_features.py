"""Find validation features, and refuse those on the wrong side of a Pipeline."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import sparse

from ._adapters import PARAM_ROLES, Role
from ._estimators import omit_none, strip_prefix
from ._typing import Features, FloatArray, Params
from ._validation._rows import sample_rows

# These bound the time of the comparison, and keep it from judging a few rows.
_SAMPLE_SIZE, _MAX_COLUMNS, _MIN_ROWS = 1000, 200, 10
# Columns are compared by these quantiles, which ignore a few extreme values.
_LEVELS = 0.1, 0.5, 0.9
# How many times closer to one table than to the other a column must be, to count.
_MIN_DISTANCE_RATIO = 2
# A decaying trend may pass through the other range, but with less of its spread.
_MIN_SPREAD_RATIO = 1 / 3


def map_validation_features(
    function: Callable[[Features, str], object], params: Params
) -> Params:
    """Apply `function(X, key)` to each validation X among a model's own parameters."""
    mapped = dict(params)
    for key, value in omit_none(params).items():
        role = PARAM_ROLES.get(strip_prefix(key))
        if role is Role.VALIDATION_PAIRS and is_single_pair(value):
            mapped[key] = function(value[0], key), value[1]
        elif role is Role.VALIDATION_PAIRS and isinstance(value, (list, tuple)):
            mapped[key] = type(value)(
                (function(p[0], key), p[1]) if isinstance(p, (list, tuple)) else p
                for p in value
            )
        elif role is Role.VALIDATION_FEATURES and isinstance(value, tuple):
            mapped[key] = tuple(function(X, key) for X in value)
        elif role is Role.VALIDATION_FEATURES:
            mapped[key] = function(value, key)
    return mapped


def find_validation_features(params: Params) -> list[tuple[str, Features]]:
    """Return the key and the value of each validation X among fit parameters."""
    features: list[tuple[str, Features]] = []
    map_validation_features(lambda X, key: features.append((key, X)), params)
    return features


def is_single_pair(value: object) -> bool:
    return isinstance(value, tuple) and not all(isinstance(v, tuple) for v in value)


def check_validation_transformed(
    X_raw: Features, X: Features, X_val: Features, name: str
) -> None:
    """Refuse validation features that resemble a Pipeline's input, not its output."""
    if _resembles_other(X_val, expected=X, other=X_raw):
        raise ValueError(
            f"The features in {name} are on another scale than those that the model "
            "trains on, so they seem to have skipped a preprocessing step. Pass X_val "
            "and y_val as they are, or transform the features yourself."
        )


def check_validation_raw(X_raw: Features, X: Features, X_val: Features) -> None:
    """Refuse an X_val that resembles a Pipeline's output, not its input."""
    if _resembles_other(X_val, expected=X_raw, other=X):
        raise ValueError(
            "X_val seems to be transformed already, and the Pipeline would transform "
            "it again. Pass it in the same form as X."
        )


def _resembles_other(X_val: Features, expected: Features, other: Features) -> bool:
    """Return whether most columns that tell the two tables apart point to `other`."""
    quantiles = [_compute_quantiles(table) for table in (X_val, expected, other)]
    if len({q.shape for q in quantiles}) > 1:
        return False
    validation, *references = quantiles
    spreads = np.ptp(references, axis=1)
    is_changed = abs(references[0] - references[1]).sum(axis=0) > spreads.min(0) / 2
    to_expected, to_other = abs(references - validation).sum(axis=1)
    is_other = _MIN_DISTANCE_RATIO * to_other < to_expected
    is_other &= np.ptp(validation, axis=0) >= _MIN_SPREAD_RATIO * spreads[1]
    return bool(2 * is_other[is_changed].sum() > is_changed.sum())


def _compute_quantiles(X: Features) -> FloatArray:
    """Return shape (n_levels, n_columns), with NaN for a column without numbers."""
    sample = sample_rows(X, _SAMPLE_SIZE)
    if sparse.issparse(sample):
        sample = sample[:, :_MAX_COLUMNS].toarray()
    cells = np.asarray(sample, None if isinstance(sample, np.ndarray) else object)
    if cells.ndim != 2 or len(cells) < _MIN_ROWS:
        return np.empty((len(_LEVELS), 0))
    frame = pd.DataFrame(cells[:, :_MAX_COLUMNS], dtype=object)
    numbers = frame.apply(pd.to_numeric, errors="coerce").astype(float)
    return numbers.where(np.isfinite(numbers)).quantile(list(_LEVELS)).to_numpy()
