"""LogTargetRegressor: check, log1p, fit; predict, expm1, clip."""

import math
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from numbers import Real
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from . import _dask
from ._adapters import Role, create_default_regressor, get_adapter
from ._delegation import LogScaleRegressor, copy_input_tags, hide_unsupported_weights
from ._estimators import (
    clone_estimator,
    get_final_estimator,
    iter_nested_params,
    iter_preprocessors,
)
from ._features import (
    check_numeric_columns,
    match_sparsity,
    match_training_features,
    trace_columns,
)
from ._fit_params import (
    VALIDATION_PARAMS,
    check_predict_params,
    map_validation_inputs,
    route_regressor_params,
    transform_fit_params,
)
from ._fitting import FitInputs, check_dask_support, check_fit_data, fit_estimator
from ._holdout import hold_out_validation_set
from ._log_scale import (
    MAX_LOG_VALUE,
    check_log_model,
    clip_to_bound,
    compute_bound,
    compute_digest,
)
from ._routing import get_inner_routing, get_params_by_role, transform_features
from ._typing import Bound, ColumnNames, Features, FloatArray, Params, Regressor
from ._validation._arrays import (
    get_column_names,
    is_dask_collection,
    is_table,
    raise_for_invalid_rows,
)
from ._validation._names import check_column_names

if TYPE_CHECKING:
    from .._tables import Kind, TableEncoder


def get_regressor(wrapper: "LogTargetRegressor") -> BaseEstimator:
    """Return the wrapper's unfitted inner model."""
    return (
        create_default_regressor() if wrapper.regressor is None else wrapper.regressor
    )


def _has_inner_method(name: str, wrapper: "LogTargetRegressor") -> bool:
    is_fitted = hasattr(wrapper, "regressor_")
    inner = wrapper.regressor_ if is_fitted else get_regressor(wrapper)
    # The wrapper itself takes X through a Pipeline's steps for staged_predict.
    return hasattr(inner if name == "partial_fit" else get_final_estimator(inner), name)


class LogTargetRegressor(LogScaleRegressor):
    """Fit any regressor on log1p(y), so that minimising MSE minimises RMSLE.

    Predictions are expm1 of the inner model's: float64, finite, and 0 or more.
    Each `fit` starts from a fresh clone, so `warm_start` does not carry over.

    Parameters
    ----------
    regressor : regressor or Pipeline, default=None
        The model to fit on the log scale. None means an `XGBRegressor`.
    max_prediction : float or "observed", default=None
        Upper bound of predictions, in original units. None bounds 1 + prediction at
        1,000 times 1 + the largest training target, and warns of the rows that reach
        it. "observed" is the largest training target, and `np.inf` no bound.
    validation_fraction : float or None, default=0.1
        Share of the rows to hold out at random, by the booster's own seed, if it asks
        for early stopping and gets no validation set. None holds out nothing.
    kinds : dict, default=None
        Overrides the inferred kind of a table's columns, as in `TableEncoder`.

    Attributes
    ----------
    regressor_ : regressor
        The fitted clone, which works in log units.
    encoder_ : TableEncoder or None
        The fitted encoder, if X is a table and the regressor an `XGBRegressor`.
    max_prediction_ : float or ndarray of shape (n_outputs,)
        The bound in use.
    target_digest_ : ndarray of shape (2,) or None
        The count and the sum of the log targets, by which `CalibratedLogRegressor`
        recognises the training rows.
    n_features_in_ : int
        Number of columns in X, if it has columns.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they are all strings.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> model = LogTargetRegressor(LinearRegression())
    >>> model.fit([[1], [2], [3]], [9, 99, 999]).predict([[4], [-1]]).round()
    array([9999.,    0.])
    """

    # The inner model asks for weights; the wrapper itself takes the validation set.
    __metadata_request__fit: ClassVar[Params] = {
        "sample_weight": metadata_routing.UNUSED,
        **dict.fromkeys(VALIDATION_PARAMS, True),
    }
    __metadata_request__partial_fit: ClassVar[Params] = {
        "sample_weight": metadata_routing.UNUSED
    }

    regressor_: Regressor
    encoder_: "TableEncoder | None"
    max_prediction_: Bound
    target_digest_: FloatArray | None
    # Saved models store these names.
    _columns: ColumnNames
    _log_ceilings: FloatArray  # Each output's largest log target, rounded up.
    _needs_margin: bool
    _is_sparse: bool | None

    def __init__(
        self,
        regressor: Regressor | None = None,
        *,
        max_prediction: float | Literal["observed"] | None = None,
        validation_fraction: float | None = 0.1,
        kinds: "Mapping[Hashable, Kind] | None" = None,
    ) -> None:
        self.regressor = regressor
        self.max_prediction = max_prediction
        self.validation_fraction = validation_fraction
        self.kinds = kinds

    @hide_unsupported_weights
    def fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Features | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
        **fit_params: object,
    ) -> "LogTargetRegressor":
        """Fit a clone of the regressor on log1p(y). A failed fit changes nothing.

        Parameters
        ----------
        X : table or array of shape (n_rows, n_features)
            A table for an `XGBRegressor` is encoded. Any other X is passed untouched.
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
            Finite targets, 0 or more.
        sample_weight : array-like of shape (n_rows,), default=None
            Weights for the regressor, or for the last step of a Pipeline.
        X_val, y_val, sample_weight_val : like X, y and sample_weight, default=None
            A booster's validation set, with `y_val` in original units.
        **fit_params
            For the regressor's `fit`. Validation targets among them, such as those
            in `eval_set`, are in original units too.
        """
        regressor = clone_estimator(get_regressor(self))
        fraction = self.validation_fraction
        if not (fraction is None or (isinstance(fraction, Real) and 0 < fraction < 1)):
            raise ValueError(
                "validation_fraction must be between 0 and 1, or None; got "
                f"{fraction!r}."
            )
        targets, maxima = check_fit_data(regressor, X, y)
        check_log_model(regressor, maxima)
        bound = compute_bound(self.max_prediction, maxima)

        log_y = np.log1p(targets)

        params = {**fit_params, "sample_weight": sample_weight}
        params.update(X_val=X_val, y_val=y_val, sample_weight_val=sample_weight_val)
        inputs, encoder = FitInputs(X, log_y, {}, maxima=maxima), None
        has_params = self.kinds or any(value is not None for value in params.values())
        if has_params or get_adapter(get_final_estimator(regressor)).is_booster:
            inputs = transform_fit_params(self, "fit", regressor, inputs, y, params)
            inputs = hold_out_validation_set(regressor, inputs, fraction)
            encoder, inputs = self._prepare_tables(regressor, inputs)
        self._fit_regressor(regressor, inputs)

        self.regressor_, self.encoder_, self.max_prediction_ = regressor, encoder, bound
        self._record_inputs(X, log_y, maxima)
        self._needs_margin = has_params and bool(
            get_params_by_role(regressor, inputs.params, Role.MARGIN)
        )
        return self

    @available_if(partial(_has_inner_method, "partial_fit"))
    def partial_fit(
        self,
        X: Features,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **fit_params: object,
    ) -> "LogTargetRegressor":
        """Update the regressor with one more batch. Arguments are as in `fit`."""
        is_fitted = self.__sklearn_is_fitted__()
        regressor: BaseEstimator = (
            self.regressor_ if is_fitted else clone_estimator(get_regressor(self))
        )
        targets, maxima = check_fit_data(regressor, X, y)
        bound = compute_bound(self.max_prediction, maxima)
        if is_fitted:
            check_column_names(X, self._columns)
            if not isinstance(self.max_prediction, Real):
                bound = np.maximum(bound, self.max_prediction_)
        else:
            check_log_model(regressor, maxima)

        log_y = np.log1p(targets)

        params = {**fit_params, "sample_weight": sample_weight}
        inputs = FitInputs(X, log_y, {}, maxima=maxima)
        inputs = transform_fit_params(self, "partial_fit", regressor, inputs, y, params)
        regressor.partial_fit(X, log_y, **inputs.params)

        if not is_fitted:
            self.regressor_, self.encoder_, self._needs_margin = regressor, None, False
            self._record_inputs(X, log_y, maxima)
        self.max_prediction_ = bound
        return self

    def predict(self, X: Features, **params: object) -> FloatArray:
        """Predict in original units, passing `params` to the regressor.

        Returns
        -------
        ndarray of shape (n_rows,) or (n_rows, n_outputs), like the training target
            A quantile model gives one column per quantile, and a Dask model a lazy
            collection.
        """
        X = self._prepare_features(X, params)
        if params:
            params = route_regressor_params(self, "predict", params)
        return self._invert_output(self.regressor_.predict(X, **params))

    @available_if(partial(_has_inner_method, "staged_predict"))
    def staged_predict(self, X: Features, **params: object) -> Iterator[FloatArray]:
        """Yield the prediction after each boosting stage, in original units."""
        X = self._prepare_features(X, params)
        X = transform_features(self.regressor_, X)
        model = get_final_estimator(self.regressor_)
        params = {**get_adapter(model).get_staged_params(model), **params}
        stages = model.staged_predict(X, **params)
        return map(self._invert_output, stages)

    @property
    def coef_(self) -> NDArray[np.floating]:
        """The inner coefficients, in log units."""
        return self._get_inner_attribute("coef_")

    @property
    def intercept_(self) -> NDArray[np.floating]:
        """The inner intercept, in log units."""
        return self._get_inner_attribute("intercept_")

    @property
    def feature_importances_(self) -> NDArray[np.floating]:
        """The inner importances, one per column of X."""
        importances = self._get_inner_attribute("feature_importances_")
        if self.encoder_ is None:
            return importances
        from .._tables import combine_importances

        return combine_importances(self.encoder_, self.regressor_)

    def set_params(self, **params: object) -> "LogTargetRegressor":
        """Set parameters; `regressor__*` names reach the default regressor too."""
        has_nested = any(key.startswith("regressor__") for key in params)
        if has_nested and params.get("regressor", self.regressor) is None:
            params["regressor"] = create_default_regressor()
        own_names = self.get_params(deep=False)
        for key in params:
            if key.partition("__")[0] not in own_names:
                _refuse_unprefixed_key(key, get_regressor(self))
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route `fit`, `partial_fit` and `predict` metadata to the regressor."""
        mapping = MethodMapping()
        for method in ("fit", "partial_fit", "predict"):
            mapping.add(caller=method, callee=method)
        inner = get_inner_routing(get_regressor(self), handled=VALIDATION_PARAMS)
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(regressor=inner, method_mapping=mapping)

    def __sklearn_is_fitted__(self) -> bool:
        return "regressor_" in vars(self)

    def __sklearn_tags__(self) -> Tags:
        return copy_input_tags(super().__sklearn_tags__(), get_regressor(self))

    def __setstate__(self, state: Params) -> None:
        if "_largest" in state:  # Releases 0.1 and 0.2 stored targets; drop them.
            state = {"encoder_": None, "_is_sparse": None, **state}
            state["_log_ceilings"] = np.ceil(np.log1p(state.pop("_largest")))
            state.setdefault("target_sketch_", None)
            if state["max_prediction_"] is None:
                state["max_prediction_"] = np.inf
        super().__setstate__(state)

    def _prepare_tables(
        self, regressor: BaseEstimator, inputs: FitInputs
    ) -> "tuple[TableEncoder | None, FitInputs]":
        """Encode X and each validation X for XGBoost, or check that they match."""
        encoder = None
        for key, value in inputs.params.items():
            if isinstance(value, LogTargetRegressor):  # A model to continue from.
                inputs.params[key], encoder = value.regressor_, value.encoder_
        is_encodable = encoder is not None or is_table(inputs.X)
        if is_encodable and get_adapter(regressor).takes_encoded_table(regressor):
            from .._tables import fit_table_encoder

            return fit_table_encoder(regressor, inputs, self.kinds, encoder)
        if self.kinds or encoder:
            raise ValueError(
                "kinds, and a starting model that has an encoder_, need a table as X "
                "and a bare XGBRegressor. For any other model, use "
                "make_pipeline(TableEncoder(kinds=kinds), model)."
            )
        columns, is_sparse = get_column_names(inputs.X), sparse.issparse(inputs.X)
        match = partial(match_training_features, regressor, columns, is_sparse)
        return None, map_validation_inputs(match, regressor, inputs)

    def _fit_regressor(self, regressor: BaseEstimator, inputs: FitInputs) -> None:
        """A search overrides this, to fit many candidates on the same `inputs`."""
        fit_estimator(regressor, inputs)

    def _record_inputs(
        self, X: Features, log_y: FloatArray, maxima: FloatArray
    ) -> None:
        """Keep what later calls need to know of X and y, but none of their rows."""
        columns = list(self.encoder_.kinds_) if self.encoder_ else get_column_names(X)
        self._columns, self._is_sparse = columns, sparse.issparse(X)
        self._log_ceilings = np.ceil(np.log1p(maxima))
        is_lazy = is_dask_collection(log_y)
        self.target_digest_ = None if is_lazy else compute_digest(log_y)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
        if columns is not None:
            self.n_features_in_ = len(columns)
            if all(isinstance(name, str) for name in columns):
                self.feature_names_in_ = np.array(columns, dtype=object)
        elif len(shape := getattr(X, "shape", [])) > 1:
            self.n_features_in_ = shape[1]
        elif hasattr(self.regressor_, "n_features_in_"):
            self.n_features_in_ = self.regressor_.n_features_in_

    def _prepare_features(self, X: Features, params: Params) -> Features:
        """Check the arguments of predict, and return X for the regressor."""
        if not self.__sklearn_is_fitted__():
            check_is_fitted(self)
        regressor, needs_margin = self.regressor_, self._needs_margin
        if params or needs_margin:
            check_predict_params(regressor, params, self._log_ceilings, needs_margin)
        if type(X) is np.ndarray and self.encoder_ is None and not self._is_sparse:
            return X  # No other check applies, and latency matters for single rows.
        check_dask_support(regressor, X, "X")
        if self.encoder_ is not None:
            from .._tables import encode_array

            return encode_array(self.encoder_, match_sparsity(regressor, False, X))
        check_numeric_columns(regressor, X)
        return match_training_features(regressor, self._columns, self._is_sparse, X)

    def _invert_output(self, output: ArrayLike) -> FloatArray:
        """Return the regressor's output in original units, shaped like the target."""
        bound, is_default = self.max_prediction_, self.max_prediction is None
        if is_dask_collection(output):
            return _dask.map_rows(partial(_invert_log, bound, is_default), output)
        values = _invert_log(bound, is_default, output)
        expected = self._log_ceilings.shape
        if values.ndim and values.shape[1:] == expected:
            return values
        if expected in ((), (1,)):
            if values.size == len(values):
                return values.reshape(-1, *expected)
            models = (model for _, model in iter_nested_params(self.regressor_))
            if any(get_adapter(model).predicts_quantiles(model) for model in models):
                return values
        raise ValueError(
            f"The inner model returned shape {values.shape} for targets of shape "
            f"{('n_rows', *expected)}, so not all of it is a prediction of y. Call "
            "regressor_.predict instead; it answers on the log scale."
        )

    def _get_inner_attribute(self, name: str) -> NDArray[np.floating]:
        value = getattr(get_final_estimator(self.regressor_), name)
        indices = list(range(getattr(self, "n_features_in_", 0)))
        steps = iter_preprocessors(self.regressor_)
        if trace_columns(steps, self._columns or [f"x{i}" for i in indices]) != indices:
            raise AttributeError(
                f"{name} is not available, because the Pipeline's last step may not "
                f"see the columns of X. Read regressor_[-1].{name} instead."
            )
        return value


def _invert_log(bound: Bound, is_default: bool, log_values: ArrayLike) -> FloatArray:
    """Return a new, finite float64 array: expm1, clipped to [0, bound]."""
    values = np.maximum(np.asarray(log_values, np.float64), 0.0)
    largest = values.item() if values.size == 1 else values.max(initial=0)
    if not largest < MAX_LOG_VALUE:
        name = "The inner model's prediction"
        remedy = "Check X for values that the inner model cannot handle."
        raise_for_invalid_rows(np.isnan(values), values, name, "NaN", remedy)
        np.minimum(values, MAX_LOG_VALUE, out=values)
    np.expm1(values, out=values)
    if isinstance(bound, float) and largest < min(math.log1p(bound), MAX_LOG_VALUE):
        return values
    return clip_to_bound(values, bound, is_default)


def _refuse_unprefixed_key(key: str, regressor: BaseEstimator) -> None:
    """Give the full name of an inner parameter. scikit-learn refuses any other key."""
    names = (f"regressor__{name}" for name in regressor.get_params())
    if matches := [name for name in names if name.endswith(f"__{key}")]:
        raise ValueError(
            f"Invalid parameter {key!r} for LogTargetRegressor: it belongs to the "
            f"model inside. Write {' or '.join(map(repr, matches))}."
        )
