"""Apply the NumPy checks and arithmetic to each partition of a Dask collection.

Dask is imported on use, and only for a caller who holds a Dask collection.
"""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ._reduction import LossFunction, LossSums, sum_losses
from ._typing import DaskCollection, FloatArray
from ._validation._arrays import (
    InvalidValuesError,
    convert_to_floats,
    convert_to_numbers,
    is_dask_collection,
)
from ._validation._targets import (
    TARGET_REMEDY,
    WEIGHT_REMEDY,
    check_has_rows,
    check_non_negative,
    rescale_weights,
)

T = TypeVar("T")
# The length of each argument's partition, and the result if the lengths agree.
PartitionResult = tuple[list[int], T | InvalidValuesError | None]


def sum_partitions(loss: LossFunction, *arguments: object) -> LossSums:
    """Like `sum_losses`, in one pass on the workers."""
    named = dict(zip(("y_true", "y_pred", "sample_weight"), arguments, strict=True))
    if named["sample_weight"] is None:
        del named["sample_weight"]
    _, parts = _map_reduce(partial(sum_losses, loss), named)
    return reduce(LossSums.merge, parts)


def read_targets(y: DaskCollection, name: str) -> tuple[DaskCollection, FloatArray]:
    """Check `y` now. Return it as lazy float64, and each output's maximum."""
    get_maxima = partial(_get_maxima, name, TARGET_REMEDY)
    row_count, maxima = _map_reduce(get_maxima, {name: y})
    check_has_rows(row_count, name)
    return map_rows(partial(convert_to_floats, name=name), y), np.max(maxima, axis=0)


def check_weights(weights: DaskCollection, name: str) -> DaskCollection:
    _, maxima = _map_reduce(partial(_get_maxima, name, WEIGHT_REMEDY), {name: weights})
    return rescale_weights(weights, float(np.max(maxima)), name)


def map_rows(
    function: Callable[[NDArray], FloatArray], collection: DaskCollection
) -> DaskCollection:
    """Lazily map a function that keeps the shape, keeping the kind of collection."""
    if hasattr(collection, "map_blocks"):
        return collection.map_blocks(function, meta=np.empty((0,) * collection.ndim))
    if collection.ndim == 1:
        meta = pd.Series(name=collection.name, dtype=float)
    else:
        meta = pd.DataFrame(columns=collection.columns, dtype=float)
    return collection.map_partitions(partial(_map_with_labels, function), meta=meta)


def _map_with_labels(
    function: Callable[[NDArray], FloatArray], part: pd.Series | pd.DataFrame
) -> pd.Series | pd.DataFrame:
    labels = {"name": part.name} if part.ndim == 1 else {"columns": part.columns}
    return type(part)(function(part), index=part.index, **labels)


def _get_maxima(name: str, remedy: str, part: NDArray) -> FloatArray:
    return check_non_negative(convert_to_floats(part, name), name, remedy)


def _map_reduce(
    function: Callable[..., T], arguments: dict[str, object]
) -> tuple[int, list[T]]:
    """Return the row count and the function's result for each partition."""
    import dask.array as da

    arrays = [convert_to_array(values, name) for name, values in arguments.items()]
    lazy = [array for array in arrays if is_dask_collection(array)]
    is_paired = len(lazy) == len(arrays) and len({a.numblocks[0] for a in lazy}) == 1
    if is_paired and any(np.isnan(array.shape[0]) for array in lazy):
        # Partitions of unknown length nearly always match, so counting them first
        # would waste a pass.
        results = _compute_partitions(function, arrays)
        if all(len(set(lengths)) == 1 for lengths, _ in results):
            return _collect_results(results)
    for array in lazy:
        if np.isnan(array.shape[0]):
            array.compute_chunk_sizes()
    if len({len(array) for array in arrays}) > 1:
        pairs = zip(arguments, arrays, strict=True)
        lengths = ", ".join(f"{name}: {len(array)}" for name, array in pairs)
        raise ValueError(f"The number of rows must be the same; got {lengths}.")
    aligned = [da.asarray(a).rechunk({0: lazy[0].chunks[0]}) for a in arrays]
    return _collect_results(_compute_partitions(function, aligned))


def convert_to_array(values: DaskCollection, name: str) -> DaskCollection:
    """Return a Dask array that is chunked by rows only, or else a NumPy array."""
    if not is_dask_collection(values):
        return convert_to_numbers(values, name)
    if hasattr(values, "map_partitions"):
        # to_dask_array would turn nullable and Arrow numbers into objects.
        meta = np.empty((0, *values.shape[1:]))
        array = values.map_partitions(np.asarray, meta=meta, enforce_metadata=False)
    else:
        array = values.copy()  # compute_chunk_sizes works in place.
    if array.ndim not in (1, 2):
        raise ValueError(f"{name} must have 1 or 2 dimensions; got {array.ndim}.")
    return array if array.numblocks[1:] in ((), (1,)) else array.rechunk({1: -1})


def _compute_partitions(
    function: Callable[..., T], arrays: list[DaskCollection]
) -> Sequence[PartitionResult[T]]:
    import dask

    # Optimising each array alone would repeat the work that they have in common.
    parts = [array.to_delayed(optimize_graph=False).ravel() for array in arrays]
    call = dask.delayed(partial(_call_on_partition, function))
    return dask.compute(*(call(*rows) for rows in zip(*parts, strict=True)))


def _call_on_partition(
    function: Callable[..., T], *parts: NDArray
) -> PartitionResult[T]:
    lengths = [len(part) for part in parts]
    try:
        return lengths, function(*parts) if len(set(lengths)) == 1 else None
    except InvalidValuesError as error:
        return lengths, error


def _collect_results(partitions: Sequence[PartitionResult]) -> tuple[int, list]:
    """Return the row count and results, or raise the first error for all the rows."""
    starts = np.cumsum([0] + [lengths[0] for lengths, _ in partitions]).tolist()
    results = [result for _, result in partitions]
    errors = {i: r for i, r in enumerate(results) if isinstance(r, InvalidValuesError)}
    for index, first in errors.items():
        kind = (first.name, first.problem, first.remedy)
        count = sum(error.count for error in errors.values() if error.args[:3] == kind)
        raise InvalidValuesError(*kind, count, starts[index] + first.row, first.value)
    return starts[-1], results
