"""Choose the folds whose errors calibrate intervals, and those that calibrate means."""

from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.model_selection import KFold

from .._core._typing import CrossValidation, FloatArray, Seed, Split
from .._core._utils import warn_user
from .._cross_validation._splits import (
    Dataset,
    compute_splits,
    is_exchangeable,
    is_fold_count,
    make_splitter,
)
from ._held_out import HeldOut

# The order matters if a last block is worse than the same rows in shuffled folds, by
# this factor of RMSLE and by this many standard errors.
_ORDER_FACTOR, _ORDER_STANDARD_ERRORS = 1.05, 3
# Folds this many times worse than shuffled ones say nothing of the final model's means.
_MAX_MEAN_FACTOR = 3


def collect_held_out(
    predict_splits: Callable[[Sequence[Split]], HeldOut],
    data: Dataset,
    cv: CrossValidation,
    groups: ArrayLike | None,
    random_state: Seed,
) -> tuple[HeldOut, HeldOut]:
    """Return the held-out predictions for the intervals, and those for the means."""
    splitter = make_splitter(cv, groups is not None, True, random_state)
    splits = compute_splits(splitter, data.X, data.y, {"groups": groups})
    held_out = predict_splits(splits)
    rows = np.arange(np.shape(data.y)[0])
    if is_fold_count(cv):
        blocks = _split_contiguous(rows if groups is None else groups, len(splits))
        last_block = predict_splits(blocks[-1:])
        if not _depends_on_order(last_block, held_out):
            return held_out, held_out
        message = (
            "The errors depend on the order of the rows, so the intervals come from "
            "contiguous folds and are wider. If the order is time, pass "
            "cv=GroupTimeSeriesSplit() with groups; if new rows will be like a random "
            "sample of these, pass cv=KFold(shuffle=True)."
        )
        warn_user("row order", UserWarning(message))
        return predict_splits(blocks[:-1]).append(last_block), held_out
    if is_exchangeable(splitter) or len(rows) < 50:
        return held_out, held_out
    shuffled = list(KFold(shuffle=True, random_state=random_state or 0).split(rows))
    reference = predict_splits(shuffled[:1])
    if not _compute_loss(held_out) > _MAX_MEAN_FACTOR**2 * _compute_loss(reference):
        return held_out, held_out
    return held_out, predict_splits(shuffled[1:]).append(reference)


def _split_contiguous(groups: ArrayLike, fold_count: int) -> list[Split]:
    """Split the groups into runs, in the order of their first rows."""
    ranks, labels = pd.factorize(np.asarray(groups), use_na_sentinel=False)
    masks = (np.isin(ranks, test) for _, test in KFold(fold_count).split(labels))
    return [(np.flatnonzero(~mask), np.flatnonzero(mask)) for mask in masks]


def _depends_on_order(block: HeldOut, shuffled: HeldOut) -> bool:
    if len(block.rows) < 10:
        return False
    same_rows = shuffled.select(np.isin(shuffled.rows, block.rows))
    own, other = (
        _compute_losses(part)[np.argsort(part.rows)] for part in (block, same_rows)
    )
    standard_error = (own - other).std(ddof=1) / np.sqrt(len(own))
    is_significant = (own - other).mean() > _ORDER_STANDARD_ERRORS * standard_error
    return bool(is_significant and own.mean() > _ORDER_FACTOR**2 * other.mean())


def _compute_losses(held_out: HeldOut) -> FloatArray:
    """Return squared log errors, weighted so that their plain mean is the loss."""
    errors = np.log1p(held_out.y_pred) - np.log1p(held_out.y)
    return errors**2 * (held_out.weights / held_out.weights.mean())


def _compute_loss(held_out: HeldOut) -> float:
    return float(_compute_losses(held_out).mean()) if len(held_out.rows) else np.nan
