"""Find validation features, and refuse those on the wrong side of a Pipeline."""

from collections.abc import Callable
from functools import partial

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
# Values that never recur must lie within the wrong table's spread, this many times
# closer to it, and with this share of that spread. A later period may drift nearby.
_MIN_DISTANCE_RATIO, _MIN_SPREAD_RATIO = 5, 1 / 3


def map_pairs(function: Callable[[object], object], value: object) -> object:
    """Apply `function` to an eval_set's only pair or to each, keeping the container."""
    if isinstance(value, list):
        return list(map(function, value))
    if isinstance(value, tuple) and all(isinstance(pair, tuple) for pair in value):
        return tuple(map(function, value))
    return function(value)


def map_validation_features(
    function: Callable[[Features, str], object], params: Params
) -> Params:
    """Apply `function(X, key)` to each validation X among a model's own parameters."""

    def map_pair(key: str, pair: object) -> object:
        if not isinstance(pair, (list, tuple)):  # Such as a CatBoost Pool.
            return pair
        return function(pair[0], key), pair[1]

    mapped = dict(params)
    for key, value in omit_none(params).items():
        role = PARAM_ROLES.get(strip_prefix(key))
        if role is Role.VALIDATION_PAIRS:
            mapped[key] = map_pairs(partial(map_pair, key), value)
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
    samples = [_sample_numbers(table) for table in (X_val, expected, other)]
    if len({len(sample) for sample in samples}) > 1:
        return False
    return sum(map(_compare_column, *samples)) > 0


def _compare_column(values: FloatArray, expected: FloatArray, other: FloatArray) -> int:
    """Return 1 if `values` are like `other`, -1 if not, and 0 if nothing can tell."""
    if min(map(len, (values, expected, other))) < _MIN_ROWS:
        return 0
    quantiles = np.array([np.quantile(c, _LEVELS) for c in (values, expected, other)])
    spreads = np.ptp(quantiles, axis=1)
    if abs(quantiles[1] - quantiles[2]).sum() <= spreads[1:].min() / 2:
        return 0
    # A value that recurs exactly has had the same preprocessing.
    in_expected, in_other = (np.isin(values, c).mean() for c in (expected, other))
    is_discrete = 2 * len(np.unique(other)) < len(other)
    if in_expected or is_discrete:
        return 1 if in_other > in_expected else -1
    to_expected, to_other = abs(quantiles[1:] - quantiles[0]).mean(axis=1)
    is_closer = to_other < min(spreads[2], to_expected / _MIN_DISTANCE_RATIO)
    return 1 if is_closer and spreads[0] >= _MIN_SPREAD_RATIO * spreads[2] else -1


def _sample_numbers(X: Features) -> list[FloatArray]:
    """Return the finite numbers in each column of a sample of the rows."""
    sample = sample_rows(X, _SAMPLE_SIZE)
    if sparse.issparse(sample):
        sample = sample[:, :_MAX_COLUMNS].toarray()
    cells = np.asarray(sample, None if isinstance(sample, np.ndarray) else object)
    if cells.ndim != 2:
        return []
    numbers = (pd.to_numeric(c, "coerce").astype(float) for c in cells.T[:_MAX_COLUMNS])
    return [values[np.isfinite(values)] for values in numbers]
