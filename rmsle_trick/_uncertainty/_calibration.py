"""CalibratedLogRegressor."""

from collections.abc import Hashable, Iterator, Sequence
from math import ceil
from numbers import Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray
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
    IndexArray,
    Params,
    Regressor,
    Seed,
)
from .._core._utils import deduplicate_warnings, warn_user
from .._core._validation._arrays import check_not_dask, check_single_output
from .._core._validation._targets import check_weights
from .._cross_validation import _splits
from .._cross_validation._params import omit_param
from ._columns import GroupColumn, TimeColumn
from ._folds import FoldPredictor
from ._held_out import check_new_rows, check_original_units, make_held_out
from ._residuals import compute_error_spread
from ._state import Calibration, fit_calibration
from ._totals import compute_total_bounds


class CalibratedLogRegressor(LogScaleRegressor):
    """Add means, totals, intervals and quantiles to a model that was fitted on logs.

    All come from the held-out errors of predictions of a similar size.

    Parameters
    ----------
    estimator : estimator, default=None
        A `LogTargetRegressor` or `LogBlendRegressor`, or a Pipeline or search that
        ends in one. None means `LogTargetRegressor()`. A `FrozenEstimator` is not
        fitted again, and all rows calibrate it, so they must be new to it.
    cv : int, splitter or iterable of splits, default=5
        A number means shuffled folds, and forward folds for new rows at or after the
        last training value of `time_column_`. A splitter serves all rows.
    by : str or int, default=None
        A column of X, such as a store. Each of its labels gets its own widths and
        means, shrunk towards those of all rows, which unseen labels get.
    n_jobs : int, default=None
        Number of folds to fit at once.
    random_state : int or RandomState, default=None
        Seeds the shuffle.

    Attributes
    ----------
    estimator_ : estimator
        The estimator, fitted on all rows.
    time_column_ : str, int or None
        The date column of X, or else a numeric one that never falls in row order.
        None if there is none, or if no forward folds were made.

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

    __metadata_request__fit: ClassVar[Params] = {"sample_weight": True, "groups": True}

    estimator_: Regressor
    # From `cv` and, if there is a time column, from forward folds.
    _calibrations: list[Calibration]
    _group_column: GroupColumn | None = None
    _time_column: TimeColumn | None = None
    n_features_in_ = delegate_attribute("estimator_", "n_features_in_")
    feature_names_in_ = delegate_attribute("estimator_", "feature_names_in_")

    def __init__(
        self,
        estimator: Regressor | None = None,
        *,
        cv: CrossValidation = 5,
        by: Hashable | None = None,
        n_jobs: int | None = None,
        random_state: Seed = None,
    ) -> None:
        self.estimator = estimator
        self.cv = cv
        self.by = by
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
        X, targets = _splits.check_data(X, y, {**fit_params, "groups": groups})
        check_single_output(targets, "y")
        if targets.ndim == 2:
            y = targets = column_or_1d(targets, warn=True)
        y = _splits.get_fit_targets(y, targets)
        weights = check_weights(sample_weight, len(targets))
        params = omit_none({**fit_params, "sample_weight": weights, "groups": groups})
        for key, value in params.items():
            if weights is None and strip_prefix(key) == "sample_weight":
                weights = check_weights(value, len(targets), key)
        group_column = None if self.by is None else GroupColumn(X, self.by)
        labels = _read_groups(group_column, X, len(targets))
        all_rows = make_held_out(targets, weights, labels)
        time_column = None
        with deduplicate_warnings():
            if isinstance(estimator, FrozenEstimator):
                remedy = "Calibrate on other rows, or leave out FrozenEstimator."
                check_new_rows(wrapper, targets, remedy)
                predict_params = _splits.get_predict_params(estimator, params)
                y_pred = _predict_column(estimator, X, predict_params)
                held_out = all_rows.add_predictions(y_pred)
                parts = [(held_out, held_out)]
            else:
                routed = self._route_params(estimator, params)
                row_groups = _splits.read_row_groups(groups, self.cv)
                data = _splits.Dataset(X, y, routed, row_groups)
                predictor = FoldPredictor(estimator, data, all_rows, self.n_jobs)
                parts, time_column = predictor.collect_held_out(
                    self.cv, groups, self.random_state
                )
                data.fit_all_rows(estimator)
        group_count = len(group_column.encoder.categories) if group_column else 0
        self._calibrations = [fit_calibration(*part, group_count) for part in parts]
        self.estimator_, self._group_column = estimator, group_column
        self._time_column = time_column
        return self

    @property
    def time_column_(self) -> Hashable | None:
        check_is_fitted(self)
        return self._time_column.name if self._time_column else None

    def update(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: object,
    ) -> "CalibratedLogRegressor":
        """Adapt the calibration, and each group of `by`, to the newest outcomes.

        Call it once per period, in time order, with rows that the estimator was not
        fitted on. The estimator and `predict` stay as they are, and `params` go to its
        `predict`. `sample_weight` weights rows within this call. A failed update
        changes nothing.
        """
        check_is_fitted(self)
        X, targets = _splits.check_data(X, y, {})
        targets = check_single_output(targets, "y")
        weights = check_weights(sample_weight, len(targets))
        remedy = "Pass only the newest period."
        check_new_rows(_find_wrapper(self.estimator_), targets, remedy)
        groups = _read_groups(self._group_column, X, len(targets))
        y_pred = _predict_column(self, X, params)
        batch = make_held_out(targets, weights, groups).add_predictions(y_pred)
        calibrations = list(self._calibrations)
        check_original_units(batch, compute_error_spread(calibrations[0].tables))
        indices = self._select_calibrations(X, len(targets))[batch.rows]
        for i in np.unique(indices):
            calibrations[i] = calibrations[i].update(batch.select(indices == i))
        self._calibrations = calibrations
        return self

    def predict(self, X: Features, **params: object) -> ArrayLike:
        """Return the estimator's own prediction: the best answer for RMSLE."""
        check_is_fitted(self)
        check_not_dask(X, "X")
        return self.estimator_.predict(X, **params)

    def predict_mean(self, X: Features, **params: object) -> FloatArray:
        """Return expected values, of shape (n_rows,): the ones to add up."""
        p = _predict_column(self, X, params)
        means = np.empty(len(p))
        for calibration, rows, groups in self._split_rows(X, len(p)):
            means[rows] = calibration.compute_means(p[rows], groups)
        self._warn_of_dominant_rows()
        return means

    def predict_total(
        self, X: Features, confidence_level: float = 0.9, **params: object
    ) -> tuple[float, float, float]:
        """Return the expected total of the rows of X, its lower and its upper bound.

        The bounds allow for the rows' noise, for the uncertainty of the calibration
        and, after folds by period or `update`, for an error that all the rows share.
        """
        tail = (1 - _check_level(confidence_level, "confidence_level")) / 2
        p = _predict_column(self, X, params)
        total = deviation = 0.0
        for calibration, rows, groups in self._split_rows(X, len(p)):
            if "variances" not in calibration.tables:
                raise ValueError(
                    "predict_total needs statistics that releases 0.1 and 0.2 did not "
                    "save. Fit this model again."
                )
            _check_row_count(calibration, tail, f"confidence_level={confidence_level}")
            part, part_deviation = calibration.compute_total(p[rows], groups)
            total, deviation = total + part, np.hypot(deviation, part_deviation)
        self._warn_of_dominant_rows()
        lower, upper = compute_total_bounds(total, deviation, tail)
        return float(total), float(lower), float(upper)

    def predict_interval(
        self, X: Features, confidence_level: float = 0.9, **params: object
    ) -> FloatArray:
        """Return lower and upper bounds, of shape (n_rows, 2), never negative."""
        tail = (1 - _check_level(confidence_level, "confidence_level")) / 2
        request = f"confidence_level={confidence_level}"
        return self._predict_bounds(X, [(tail, False), (tail, True)], request, params)

    def predict_quantile(
        self, X: Features, quantile: float | Sequence[float], **params: object
    ) -> FloatArray:
        """Return the value that covers this share of outcomes, of shape (n_rows,).

        A list of levels gives shape (n_rows, n_levels).
        """
        levels = np.array(quantile, object)
        values = levels.tolist() if levels.ndim == 1 and levels.size else [quantile]
        shares = [_check_level(value, "quantile") for value in values]
        sides = [(min(share, 1 - share), share >= 0.5) for share in shares]
        bounds = self._predict_bounds(X, sides, f"quantile={quantile}", params)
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

    def __setstate__(self, state: Params) -> None:
        if "_tables" in state:  # Releases 0.1 and 0.2 had one calibration.
            state = dict(state)
            tables, drift = state.pop("_tables"), state.pop("_drift", None)
            tables["dominant_rows"] = tables.pop("capped_rows", np.empty(0))
            state["_calibrations"] = [Calibration(tables, drift)]
        super().__setstate__(state)

    def _get_estimator(self) -> BaseEstimator:
        return LogTargetRegressor() if self.estimator is None else self.estimator

    def _route_params(self, estimator: BaseEstimator, params: Params) -> Params:
        # Only a search splits the rows again.
        unrouted = params if hasattr(estimator, "cv") else omit_param(params, "groups")
        children = {"estimator": prefix_sample_weight(estimator, unrouted)}
        return route_params(self, "fit", params, children)["estimator"]

    def _select_calibrations(self, X: Features, row_count: int) -> NDArray[np.uint8]:
        """Return each row's index into `_calibrations`."""
        if self._time_column is None:
            return np.zeros(row_count, np.uint8)
        times = self._time_column.read_times(X)
        return (times >= self._time_column.last_time).view(np.uint8)

    def _split_rows(
        self, X: Features, row_count: int
    ) -> Iterator[tuple[Calibration, IndexArray | slice, IndexArray]]:
        """Yield each calibration that serves rows of X, those rows and their groups."""
        groups = _read_groups(self._group_column, X, row_count)
        indices = self._select_calibrations(X, row_count)
        for index, calibration in enumerate(self._calibrations):
            if (is_served := indices == index).any():
                rows = slice(None) if is_served.all() else np.flatnonzero(is_served)
                yield calibration, rows, groups[rows]

    def _predict_bounds(
        self, X: Features, sides: list[tuple[float, bool]], request: str, params: Params
    ) -> FloatArray:
        p = _predict_column(self, X, params)
        bounds = np.empty((len(p), len(sides)), order="F")
        for calibration, rows, groups in self._split_rows(X, len(p)):
            _check_row_count(calibration, min(sides)[0], request)
            part = calibration.compute_bounds(p[rows], groups, sides)
            if len(part) == len(p):
                return part
            bounds[rows] = part
        return bounds

    def _warn_of_dominant_rows(self) -> None:
        if len(rows := self._calibrations[0].tables["dominant_rows"]):
            message = (
                f"Most of the calibration's total is in {len(rows)} rows that the "
                f"estimator did not predict, such as indices {rows[:10].tolist()}. "
                "Means and totals rest on them, so check that their targets are real."
            )
            warn_user("dominant rows", UserWarning(message))


def _read_groups(column: GroupColumn | None, X: Features, row_count: int) -> IndexArray:
    return column.read_groups(X) if column else np.broadcast_to(-1, row_count)


def _check_row_count(calibration: Calibration, tail: float, request: str) -> None:
    # The fewest rows whose most extreme one leaves at most `tail` outside.
    min_row_count = ceil(1 / tail - 1 - 1e-6)
    row_count = int(calibration.tables["rows"] + 1e-6)
    if row_count < min_row_count:
        raise ValueError(
            f"{request} needs at least {min_row_count} calibration rows, but the fit "
            f"had {row_count} (uneven weights count as fewer). Ask for a less extreme "
            "level, or calibrate on more rows."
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
