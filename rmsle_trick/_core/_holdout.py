"""Hold out a validation set for a booster that asks for early stopping."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import NamedTuple

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.model_selection import GroupShuffleSplit, train_test_split
from sklearn.utils.metadata_routing import get_routing_for_object

from ._adapters import PARAM_ROLES, Role, ValidationSet, get_adapter
from ._estimators import get_final_estimator, get_final_step
from ._fit_params import take_params
from ._fitting import FitInputs
from ._routing import is_routing_enabled, resolve_param_names
from ._typing import IndexArray, Params, Seed, Split
from ._validation._arrays import is_dask_collection
from ._validation._rows import take_rows
from ._validation_features import find_validation_features


class RowGroups(NamedTuple):
    """Each row's group as an integer, which for periods rises with time."""

    codes: IndexArray
    are_periods: bool


_active_groups: ContextVar[RowGroups | None] = ContextVar("row_groups", default=None)


@contextmanager
def use_row_groups(groups: RowGroups | None) -> Iterator[None]:
    """Make the hold-outs of the fits in this block keep `groups` whole.

    A fit parameter would have to pass through any estimator around the wrapper.
    """
    token = _active_groups.set(groups)
    try:
        yield
    finally:
        _active_groups.reset(token)


def hold_out_validation_set(
    regressor: BaseEstimator, inputs: FitInputs, fraction: float | None
) -> FitInputs:
    """Split the rows if the final estimator needs a validation set and has none."""
    model = get_final_estimator(regressor)
    params = _get_model_params(regressor, inputs.params)
    adapter = get_adapter(model)
    if (
        fraction is None
        or inputs.validation is not None
        or find_validation_features(params)
        or not adapter.get_early_stopping_rounds(model, params)
        or is_dask_collection(inputs.X)
    ):
        return inputs
    y = np.asarray(inputs.y)
    train, held_out = _split_rows(len(y), fraction, adapter.get_seed(model))
    params = take_params(params, len(y), held_out)
    by_role = {PARAM_ROLES.get(name): value for name, value in params.items()}
    weights, margin = by_role.get(Role.WEIGHTS), by_role.get(Role.MARGIN)
    X_val = take_rows(inputs.X, held_out)
    return inputs._replace(
        X=take_rows(inputs.X, train),
        y=take_rows(inputs.y, train),
        params=take_params(inputs.params, len(y), train),
        validation=ValidationSet(X_val, y[held_out], weights, margin, is_held_out=True),
    )


def _get_model_params(regressor: BaseEstimator, params: Params) -> Params:
    """Return the parameters that reach the final estimator, under its own names."""
    prefix, model = get_final_step(regressor)
    keys = [key for key in params if key.startswith(prefix)]
    if prefix and params and is_routing_enabled():
        keys = get_routing_for_object(model).consumes("fit", params)
    names = resolve_param_names(model, "fit", params)
    return {names[key]: params[key] for key in keys}


def _split_rows(row_count: int, fraction: float, seed: Seed) -> Split:
    """Hold out the last periods, whole groups or, without either, random rows."""
    rows, groups = np.arange(row_count), _active_groups.get()
    if isinstance(seed, np.random.Generator):
        seed = np.random.RandomState(seed.bit_generator)
    elif isinstance(seed, Integral):
        seed %= 2**32
    # A sampler around the wrapper may have changed the rows.
    if groups is None or len(groups.codes) != row_count or not np.ptp(groups.codes):
        train, held_out = train_test_split(rows, test_size=fraction, random_state=seed)
        return np.sort(train), np.sort(held_out)
    if groups.are_periods:
        start = np.quantile(groups.codes, 1 - fraction, method="higher")
        is_held_out = groups.codes >= max(start, groups.codes.min() + 1)
        return rows[~is_held_out], rows[is_held_out]
    splitter = GroupShuffleSplit(1, test_size=fraction, random_state=seed)
    return next(splitter.split(rows, groups=groups.codes))
