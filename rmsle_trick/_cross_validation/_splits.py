"""Split the rows, and take one fold out of X, y and the fit parameters."""

from numbers import Integral
from typing import NamedTuple

import numpy as np
import pandas as pd
from narwhals.dependencies import is_polars_series
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    RepeatedKFold,
    ShuffleSplit,
    check_cv,
)
from sklearn.utils import check_consistent_length, get_tags

from .._core._adapters import Role
from .._core._estimators import iter_nested_params
from .._core._fitting import FitInputs, fit_estimator
from .._core._holdout import RowGroups, use_row_groups
from .._core._routing import get_params_by_role
from .._core._typing import (
    CrossValidation,
    Features,
    FloatArray,
    IndexArray,
    Params,
    Seed,
    Split,
    Splitter,
)
from .._core._validation._arrays import check_not_dask, is_table, raise_for_invalid_rows
from .._core._validation._rows import take_rows
from .._core._validation._targets import check_target
from .._tables import compute_time_order
from ._time_series import GroupTimeSeriesSplit


class Dataset(NamedTuple):
    """All the rows that the folds are taken from."""

    X: Features
    y: ArrayLike
    fit_params: Params
    groups: RowGroups | None = None

    def fit_all_rows(self, estimator: BaseEstimator) -> None:
        with use_row_groups(self.groups):
            fit_estimator(estimator, FitInputs(self.X, self.y, self.fit_params))


def read_row_groups(groups: ArrayLike | None, cv: CrossValidation) -> RowGroups | None:
    """Describe the splitter's groups, for a booster's own hold-out."""
    if groups is None:
        return None
    if isinstance(cv, GroupTimeSeriesSplit):
        return RowGroups(compute_time_order(groups, "groups"), are_periods=True)
    labels = np.ravel(groups)
    remedy = "Give those rows a label."
    raise_for_invalid_rows(pd.isna(labels), labels, "groups", "a missing value", remedy)
    return RowGroups(pd.factorize(labels)[0], are_periods=False)


def check_data(
    X: Features, y: ArrayLike, params: Params
) -> tuple[Features, FloatArray]:
    """Return X in a form that can be split, and the valid targets."""
    for name, value in (("X", X), *iter_nested_params(params)):
        check_not_dask(value, name)
    if isinstance(params.get("groups"), str):
        raise TypeError(
            f"groups must hold one label per row; got {params['groups']!r}. Pass "
            "that column."
        )
    targets = check_target(y)
    if sparse.issparse(X):
        X = X.tocsr()  # type: ignore[union-attr]
    elif hasattr(X, "__array__") and not hasattr(X, "__getitem__"):
        X = np.asarray(X)
    check_consistent_length(X, targets)
    return X, targets


def is_fold_count(cv: CrossValidation) -> bool:
    return cv is None or isinstance(cv, Integral)


def make_splitter(
    cv: CrossValidation, has_groups: bool, shuffle: bool, random_state: Seed = None
) -> Splitter:
    """Turn a number of folds into a splitter, which keeps any groups whole."""
    if is_fold_count(cv):
        splitter_class = GroupKFold if has_groups else KFold
        fold_count = 5 if cv is None else cv
        return splitter_class(fold_count, shuffle=shuffle, random_state=random_state)
    return check_cv(cv)


def is_exchangeable(cv: Splitter) -> bool:
    """Return whether every test set is a random sample of the rows."""
    is_shuffled = type(cv) is KFold and vars(cv)["shuffle"]
    return is_shuffled or type(cv) in (ShuffleSplit, RepeatedKFold)


def compute_splits(
    cv: Splitter, X: Features, y: ArrayLike, params: Params
) -> list[Split]:
    """Return the indices of each split's training and test rows."""
    splits = [(_get_indices(a), _get_indices(b)) for a, b in cv.split(X, y, **params)]
    if not splits or not all(len(train) and len(test) for train, test in splits):
        raise ValueError(
            "cv must give at least one split, each with training and test rows. A "
            "generator can be used only once: pass the splitter or a list."
        )
    return splits


def take_features(
    estimator: BaseEstimator, X: Features, rows: IndexArray, train: IndexArray
) -> Features:
    """Return these rows of X, and of a precomputed kernel the training columns."""
    has_tags = hasattr(estimator, "__sklearn_tags__")
    if not (has_tags and get_tags(estimator).input_tags.pairwise):
        return take_rows(X, rows)
    kernel: sparse.csr_matrix = X if sparse.issparse(X) else np.asarray(X)
    if kernel.ndim != 2 or kernel.shape[0] != kernel.shape[1]:
        raise ValueError(f"X must be a square kernel matrix; got shape {kernel.shape}.")
    return kernel[np.ix_(rows, train)]


def get_predict_params(estimator: BaseEstimator, fit_params: Params) -> Params:
    """Return the fit parameters that predict needs too, under their own names."""
    return get_params_by_role(estimator, fit_params, Role.MARGIN)


def get_fit_targets(y: ArrayLike, targets: FloatArray) -> ArrayLike:
    """Keep a Series or a table, whose index or names a Pipeline's step may use."""
    is_labelled = isinstance(y, pd.Series) or is_polars_series(y) or is_table(y)
    return y if is_labelled else targets


def _get_indices(rows: ArrayLike) -> IndexArray:
    array = np.asarray(rows)
    return np.flatnonzero(array) if array.dtype == bool else array
