"""The default models of compare_models, adapted to the table's shape."""

from typing import Literal, cast

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.linear_model import Ridge

from .._core._adapters import create_default_regressor
from .._core._typing import Features, FloatArray, IndexArray, Params, Seed
from .._tables import BoundedEncoder, TableEncoder, get_column_readers
from ._boosted_ridge import BoostedRidge
from ._models import Kinds, ModelCandidate, apply_log_target
from ._ridge import MAX_ROWS, ExpandedRidge

# From this many rows, one fold ranks the models, and a leaf-wise booster dominates.
LARGE_ROW_COUNT = 30_000
# A booster stops once its rounds without a gain, times its learning rate, reach this.
_STOPPING_BUDGET = 2.5
# Bounds the time on a target with almost no noise.
MAX_TREES = 2000
# With fewer columns, a tree on a sample of them could miss their interaction.
_MIN_SAMPLED_COLUMNS = 5
# A split costs time per bin, so a wide table gets no more bins than its rows can fill.
_MAX_TOTAL_BINS, _ROWS_PER_BIN, _MIN_BINS, _MAX_BINS = 10_000, 10, 8, 256
# The best of more columns gains more by chance, so the rows that a leaf needs grow with
# the log of the column count. Further leaves cost time, and fit noise.
_ROWS_PER_LEAF_FACTOR, _MIN_LEAVES = 8, 4
# A long table gets more leaves, or its booster would still underfit at MAX_TREES.
_AMPLE_LEAF_ROWS, _MAX_LEAVES = 300, 127
# A booster that is scored on four fifths of a large table gains from more trees on all.
_LARGE_REFIT_FACTOR = 1.25
_BOOSTER_PARAMS: dict[str, Params] = {
    "fast": {"learning_rate": 0.2, "max_depth": 6, "colsample_bylevel": 0.5},
    "shallow": {
        "learning_rate": 0.05,
        "max_depth": 5,
        "colsample_bylevel": 0.3,
        "reg_lambda": 10,
        "subsample": 0.9,
    },
    "deep": {
        "learning_rate": 0.06,
        "grow_policy": "lossguide",
        "max_depth": 0,
        "max_leaves": 24,
        "colsample_bytree": 0.7,
        "colsample_bynode": 0.5,
        "max_bin": 128,
        "reg_lambda": 5,
    },
    "leaf-wise": {
        "learning_rate": 0.05,
        "grow_policy": "lossguide",
        "max_depth": 0,
        "max_leaves": _MAX_LEAVES,
        "colsample_bytree": 0.7,
        "min_child_weight": 3,
        "reg_lambda": 10,
    },
}


def create_default_models(
    X: Features, weights: FloatArray, kinds: Kinds, time_limit: float, seed: Seed
) -> list[ModelCandidate]:
    """Return models whose errors differ, by falling value per second."""
    if isinstance(seed, np.random.RandomState):
        seed = seed.randint(2**31 - 1)  # A booster can pause only with an integer seed.
    row_count, is_sparse = len(weights), sparse.issparse(X)
    # Penalties are sums of weights, so small weights would stop a model from learning.
    # They are never scaled up, which would do that to a later fit without weights.
    penalty_scale = min(float(weights[weights > 0].mean()), 1)
    encoder, tree_encoder = (
        None
        if is_sparse
        else BoundedEncoder(output, kinds=kinds).set_output(transform="default")
        for output in ("linear", "tree")
    )
    column_count = X.shape[1] if is_sparse else len(get_column_readers(X)[0])  # type: ignore[union-attr]

    def create_booster(style: str) -> ModelCandidate:
        params = _adapt_params(_BOOSTER_PARAMS[style], row_count, column_count or 1)
        for name in ("min_child_weight", "reg_lambda"):
            params[name] = params.get(name, 1) * penalty_scale
        model = create_default_regressor().set_params(
            n_estimators=MAX_TREES, random_state=seed, **params
        )
        rounds = round(_STOPPING_BUDGET / params["learning_rate"])
        step = tree_encoder
        if style == "shallow" and not is_sparse:
            model, step = BoostedRidge(ExpandedRidge("splines", seed), model), encoder
        candidate = ModelCandidate(f"xgboost, {style}", "raw", model, step, rounds)
        if style == "leaf-wise" and time_limit == np.inf:
            return candidate._replace(refit_factor=_LARGE_REFIT_FACTOR)
        return candidate

    def create_ridge(basis: Literal["splines", "kernel"]) -> ModelCandidate:
        note = f"samples {MAX_ROWS:,} rows" if row_count > MAX_ROWS else ""
        model = ExpandedRidge(basis, seed)
        return ModelCandidate(f"ridge, {basis}", "raw", model, encoder, note=note)

    is_large = row_count >= LARGE_ROW_COUNT
    styles = ["fast"] if time_limit < np.inf else []
    styles += ["leaf-wise"] if is_large else ["deep", "shallow"]
    models = list(map(create_booster, styles))
    if is_sparse:
        models = [ModelCandidate("ridge", "raw", Ridge(penalty_scale)), *models]
    else:
        kernel = create_ridge("kernel")
        if is_large:  # Even on a sample, its raw target costs too much time.
            kernel = apply_log_target(kernel)
        models = [create_ridge("splines"), *models, kernel]
    return [m._replace(is_sampled=is_large and m.target == "raw") for m in models]


def _adapt_params(params: Params, row_count: int, column_count: int) -> Params:
    """Return a booster's parameters for a table of this shape."""
    params = dict(params)
    bin_count = max(_MAX_TOTAL_BINS // column_count, row_count // _ROWS_PER_BIN)
    params["max_bin"] = min(params.get("max_bin", _MAX_BINS), max(bin_count, _MIN_BINS))
    if "max_leaves" in params:
        leaf_count = int(row_count / (_ROWS_PER_LEAF_FACTOR * np.log1p(column_count)))
        leaf_count = min(params["max_leaves"], max(leaf_count, _MIN_LEAVES))
        ample_count = min(row_count // _AMPLE_LEAF_ROWS, _MAX_LEAVES)
        params["max_leaves"] = max(leaf_count, ample_count)
    if column_count < _MIN_SAMPLED_COLUMNS:
        params["colsample_bytree"] = 1
    return params


def create_reduced_models(
    defaults: list[ModelCandidate], X: Features, train: IndexArray, test: IndexArray
) -> list[ModelCandidate]:
    """Repeat two default models without the columns whose test labels are all new.

    Only the few masked rows teach a model about a new store or a later date. One that
    lacks the column learns from all rows, and the folds show which does better.
    """
    kinds = dict(cast(TableEncoder, defaults[-1].encoder).kinds or {})
    pairs = get_column_readers(X)[0].items()
    readers = [read for name, read in pairs if kinds.get(name) != "drop"]
    dropped = [
        column.name
        for column in (read() for read in readers)
        if column.storage not in ("number", "nested")
        and not np.isin(column.values[test], column.values[train]).any()
    ]
    models = []
    for model in defaults[-2:] if 0 < len(dropped) < len(readers) else ():
        encoder = clone(model.encoder)
        encoder.set_params(kinds=kinds | dict.fromkeys(dropped, "drop"))
        name, note = f"{model.name}, reduced", f"without {dropped}"
        model = apply_log_target(model)
        models.append(model._replace(name=name, encoder=encoder, note=note))
    return models
