"""CalibratedLogRegressor."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted, column_or_1d

from .._core._delegation import LogScaleRegressor, copy_input_tags, delegate_attribute
from .._core._estimators import (
    clone_estimator,
    get_final_estimator,
    omit_none,
    strip_prefix,
)
from .._core._regressor import LogTargetRegressor
from .._core._routing import prefix_sample_weight, route_params
from .._core._typing import (
    CrossValidation,
    Features,
    FloatArray,
    Params,
    Regressor,
    Seed,
    Split,
)
from .._core._utils import deduplicate_warnings, warn_user
from .._core._validation._arrays import check_not_dask, check_single_output
from .._core._validation._targets import check_has_weight, check_weights
from .._cross_validation._executor import FoldOutput, evaluate_folds
from .._cross_validation._params import omit_param
from .._cross_validation._splits import (
    Dataset,
    check_data,
    get_fit_targets,
    get_predict_params,
    read_row_groups,
)
from ._drift import compute_adjustment, update_state
from ._folds import collect_held_out
from ._held_out import (
    HeldOut,
    check_original_units,
    make_held_out,
    matches_training_targets,
)
from ._residuals import (
    Tables,
    compute_bounds,
    compute_error_spread,
    compute_means,
    fit_interval_tables,
    fit_mean_tables,
    get_bound_residuals,
    get_min_row_count,
)


class CalibratedLogRegressor(LogScaleRegressor):
    """Add means, intervals and quantiles to a model that was fitted on logs.

    All three come from the held-out errors of predictions of a similar size.

    Parameters
    ----------
    estimator : estimator, default=None
        A `LogTargetRegressor` or `LogBlendRegressor`, or a Pipeline or search that
        ends in one. None means `LogTargetRegressor()`. A `FrozenEstimator` is not
        fitted again, and all rows calibrate it, so they must be new to it.
    cv : int, splitter or iterable of splits, default=5
        A number means shuffled folds or, if the errors depend on the order of the
        rows, contiguous ones for the intervals. For time, see `GroupTimeSeriesSplit`.
    n_jobs : int, default=None
        Number of folds to fit at once.
    random_state : int or RandomState, default=None
        Seeds the shuffle.

    Attributes
    ----------
    estimator_ : estimator
        The estimator, fitted on all rows.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> from sklearn.model_selection import KFold
    >>> y = np.tile([0, 3, 15], 100)
    >>> X = np.zeros((300, 1))
    >>> typical = LogTargetRegressor(DummyRegressor())
    >>> model = CalibratedLogRegressor(typical, cv=KFold())
    >>> model.fit(X, y).predict(X[:1]).round(), model.predict_mean(X[:1]).round()
    (array([3.]), array([6.]))
    >>> model.predict_interval(X[:1]).round()
    array([[ 0., 15.]])
    """

    __metadata_request__fit: ClassVar[Params] = {
        "sample_weight": True,
        "groups": True,
    }

    estimator_: Regressor
    _tables: Tables
    _drift: Tables | None = None  # Also the default for a model that 0.1 saved.
    n_features_in_ = delegate_attribute("estimator_", "n_features_in_")
    feature_names_in_ = delegate_attribute("estimator_", "feature_names_in_")

    def __init__(
        self,
        estimator: Regressor | None = None,
        *,
        cv: CrossValidation = 5,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        **fit_params: object,
    ) -> "CalibratedLogRegressor":
        """Fit the estimator and learn its held-out errors, for one target.

        `sample_weight` weights both. `groups` goes to the splitter, and other
        parameters to the estimator. A failed fit changes nothing.
        """
        estimator = clone_estimator(self._get_estimator())
        wrapper = _find_wrapper(estimator)
        X, targets = check_data(X, y, {**fit_params, "groups": groups})
        check_single_output(targets, "y")
        y = (
            get_fit_targets(y, targets)
            if targets.ndim == 1
            else column_or_1d(targets, warn=True)
        )
        targets = targets.ravel()
        weights = check_weights(sample_weight, len(targets))
        params = omit_none({**fit_params, "sample_weight": weights, "groups": groups})
        for key, value in params.items():
            if weights is None and strip_prefix(key) == "sample_weight":
                weights = check_weights(value, len(targets), key)
        with deduplicate_warnings():
            if isinstance(estimator, FrozenEstimator):
                remedy = "Calibrate on other rows, or leave out FrozenEstimator."
                _check_new_rows(wrapper, targets, remedy)
                y_pred = _predict_column(
                    estimator, X, get_predict_params(estimator, params)
                )
                for_intervals = for_means = make_held_out(
                    np.arange(len(y_pred)), y_pred, targets, weights
                )
            else:
                data = Dataset(
                    X,
                    y,
                    self._route_params(estimator, params),
                    read_row_groups(groups, self.cv),
                )
                predict_splits = partial(
                    self._predict_splits, estimator, data, targets, weights
                )
                for_intervals, for_means = collect_held_out(
                    predict_splits, data, self.cv, groups, self.random_state
                )
                data.fit_all_rows(estimator)
            check_has_weight(len(for_intervals.rows), "sample_weight's held-out rows")
            tables = {
                **fit_interval_tables(for_intervals),
                **fit_mean_tables(for_means),
            }
        self.estimator_, self._tables, self._drift = estimator, tables, None
        return self

    def update(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> "CalibratedLogRegressor":
        """Adapt means, intervals and quantiles to the newest outcomes.

        Call it once per period, in time order, with rows that the estimator was not
        fitted on. The estimator and `predict` stay as they are, and `params` go to its
        `predict`. `sample_weight` weights rows within this call. A failed update
        changes nothing.
        """
        check_is_fitted(self)
        X, targets = check_data(X, y, {})
        targets = check_single_output(targets, "y")
        weights = check_weights(sample_weight, len(targets))
        remedy = "Pass only the newest period."
        _check_new_rows(_find_wrapper(self.estimator_), targets, remedy)
        y_pred = _predict_column(self, X, params)
        batch = make_held_out(np.arange(len(targets)), y_pred, targets, weights)
        check_original_units(batch, compute_error_spread(self._tables))
        self._drift = update_state(self._tables, self._drift, batch)
        return self

    def predict(self, X: Features, **params: object) -> ArrayLike:
        """Return the estimator's own prediction: the best answer for RMSLE."""
        check_is_fitted(self)
        check_not_dask(X, "X")
        return self.estimator_.predict(X, **params)

    def predict_mean(self, X: Features, **params: object) -> FloatArray:
        """Return expected values, of shape (n_rows,): the ones to add up."""
        predictions = _predict_column(self, X, params)
        if len(rows := self._tables.get("capped_rows", np.empty(0))):
            message = (
                f"The calibration rows at positions {rows[:10].tolist()} have targets "
                "over ten times all others, so these means count them as the largest "
                "other target. If such values are real, add them to a total separately."
            )
            warn_user("capped targets", UserWarning(message))
        if self._drift is None:
            return compute_means(self._tables, predictions)
        return compute_adjustment(self._drift).adjust_means(self._tables, predictions)

    def predict_interval(
        self, X: Features, confidence_level: float = 0.9, **params: object
    ) -> FloatArray:
        """Return lower and upper bounds, of shape (n_rows, 2), never negative."""
        tail = (1 - _check_level(confidence_level, "confidence_level")) / 2
        self._check_row_count(tail, f"confidence_level={confidence_level}")
        return self._predict_bounds(X, [(tail, False), (tail, True)], params)

    def predict_quantile(
        self, X: Features, quantile: float | Sequence[float], **params: object
    ) -> FloatArray:
        """Return the value that covers this share of outcomes, of shape (n_rows,).

        A list of levels gives shape (n_rows, n_levels).
        """
        levels = np.array(quantile, object)
        sides = []
        for value in (
            levels.tolist() if levels.ndim == 1 and levels.size else [quantile]
        ):
            level = _check_level(value, "quantile")
            sides.append((min(level, 1 - level), level >= 0.5))
            self._check_row_count(sides[-1][0], f"quantile={value}")
        bounds = self._predict_bounds(X, sides, params)
        return bounds if levels.ndim else bounds[:, 0]

    def get_metadata_routing(self) -> MetadataRouter:
        """Route `fit` metadata to the estimator."""
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        if isinstance(self.estimator, FrozenEstimator):
            return router
        mapping = MethodMapping().add(caller="fit", callee="fit")
        return router.add(estimator=self._get_estimator(), method_mapping=mapping)

    def __sklearn_tags__(self) -> Tags:
        tags = copy_input_tags(super().__sklearn_tags__(), self._get_estimator())
        tags.target_tags.multi_output = False
        return tags

    def _get_estimator(self) -> BaseEstimator:
        return LogTargetRegressor() if self.estimator is None else self.estimator

    def _route_params(self, estimator: BaseEstimator, params: Params) -> Params:
        # Only a search splits the rows again.
        unrouted = params if hasattr(estimator, "cv") else omit_param(params, "groups")
        children = {"estimator": prefix_sample_weight(estimator, unrouted)}
        return route_params(self, "fit", params, children)["estimator"]

    def _predict_splits(
        self,
        estimator: BaseEstimator,
        data: Dataset,
        targets: FloatArray,
        weights: FloatArray | None,
        splits: Sequence[Split],
    ) -> HeldOut:
        results = evaluate_folds(
            estimator,
            [{}],
            data,
            splits,
            reduce=_get_column,
            n_jobs=self.n_jobs,
            raise_errors=True,
        )
        y_pred = np.concatenate([results[0, i].values[0] for i in range(len(splits))])
        rows = np.concatenate([test for _, test in splits])
        return make_held_out(rows, y_pred, targets, weights)

    def _predict_bounds(
        self, X: Features, sides: list[tuple[float, bool]], params: Params
    ) -> FloatArray:
        """Return one column per (tail, is_upper), with at most `tail` beyond it."""
        tables = self._tables
        residuals = np.array([get_bound_residuals(tables["tails"], *s) for s in sides])
        if self._drift is not None:
            residuals = compute_adjustment(self._drift).adjust_residuals(
                tables, residuals
            )
        return compute_bounds(tables, _predict_column(self, X, params), residuals)

    def _check_row_count(self, tail: float, request: str) -> None:
        check_is_fitted(self)
        needed, rows = (
            get_min_row_count(tail),
            int(self._tables["rows"] + 1e-6),
        )
        if rows < needed:
            raise ValueError(
                f"{request} needs at least {needed} calibration rows, but the fit had "
                f"{rows} (uneven weights count as fewer). Ask for a less extreme "
                "level, or calibrate on more rows."
            )


def _get_column(output: FoldOutput) -> FloatArray:
    return check_single_output(
        np.asarray(output.y_pred[0]), "The estimator's prediction"
    )


def _predict_column(model: Regressor, X: Features, params: Params) -> FloatArray:
    y_pred = np.asarray(model.predict(X, **params))
    return check_single_output(y_pred, "The estimator's prediction")


def _check_level(level: object, name: str) -> float:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise ValueError(f"{name} must be a number between 0 and 1; got {level!r}.")
    return float(level)


def _find_wrapper(estimator: BaseEstimator) -> BaseEstimator:
    model = get_final_estimator(estimator)
    if not getattr(model, "refit", True):
        raise ValueError("A search needs refit=True to predict, and so to calibrate.")
    if isinstance(model, FrozenEstimator):
        return _find_wrapper(model.estimator)
    if hasattr(model, "refit"):
        return _find_wrapper(getattr(model, "best_estimator_", model.estimator))
    if not isinstance(model, LogScaleRegressor):
        raise TypeError(
            "estimator must be a LogTargetRegressor or a LogBlendRegressor, or a "
            "Pipeline or search that ends in one; it ends in "
            f"{type(model).__name__}. Wrap that model first."
        )
    return model


def _check_new_rows(wrapper: BaseEstimator, y: FloatArray, remedy: str) -> None:
    digest = getattr(wrapper, "target_digest_", None)
    if digest is not None and matches_training_targets(digest, y):
        raise ValueError(
            "y holds the estimator's own training rows, whose small errors would make "
            f"the intervals far too narrow. {remedy}"
        )
