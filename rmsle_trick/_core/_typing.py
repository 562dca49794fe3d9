"""Type aliases and protocols."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import sparray, spmatrix

FloatArray: TypeAlias = NDArray[np.float64]
IndexArray: TypeAlias = NDArray[np.intp]
BoolArray: TypeAlias = NDArray[np.bool_]

# Keyword arguments for another library, which defines the type of each.
Params: TypeAlias = dict[str, Any]
# A Dask array, Series or DataFrame. They have no common base class.
DaskCollection: TypeAlias = Any
ColumnNames: TypeAlias = list[Hashable] | None
# The upper limit of predictions, for all outputs or for each.
Bound: TypeAlias = float | FloatArray
Seed: TypeAlias = int | np.random.RandomState | None
Split: TypeAlias = tuple[IndexArray, IndexArray]


class Table(Protocol):
    """A pandas, polars, Arrow or Dask table."""

    @property
    def columns(self) -> Iterable[object]: ...


Features: TypeAlias = (
    ArrayLike
    | pd.DataFrame
    | Table
    | sparray
    | spmatrix
    | Sequence[Mapping[str, object]]
)


class Regressor(Protocol):
    """An estimator with scikit-learn's interface. Each library adds arguments."""

    def fit(self, *args: Any, **kwargs: Any) -> object: ...

    def predict(self, *args: Any, **kwargs: Any) -> ArrayLike: ...

    def get_params(self, deep: bool = True) -> Params: ...

    def set_params(self, **params: Any) -> "Regressor": ...


class Scorer(Protocol):
    def __call__(self, estimator: Regressor, X: Features, y: ArrayLike, /) -> float: ...


class Splitter(Protocol):
    def split(self, *args: Any, **kwargs: Any) -> Iterator[Split]: ...


CrossValidation: TypeAlias = (
    int | Splitter | Iterable[tuple[ArrayLike, ArrayLike]] | None
)
