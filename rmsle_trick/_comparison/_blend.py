"""LogBlendRegressor."""

from collections.abc import Sequence
from typing import ClassVar

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags, metadata_routing
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping
from sklearn.utils.validation import check_is_fitted

from .._core._delegation import LogScaleRegressor, copy_input_tags, delegate_attribute
from .._core._estimators import clone_estimator, omit_none
from .._core._fitting import FitInputs, fit_estimator
from .._core._log_scale import compute_digest
from .._core._routing import (
    get_inner_routing,
    is_routing_enabled,
    prefix_sample_weight,
    route_params,
)
from .._core._typing import Features, FloatArray, Params
from .._core._utils import deduplicate_warnings
from .._core._validation._arrays import check_finite, check_not_dask, convert_to_floats
from .._core._validation._rows import copy_rows
from .._core._validation._targets import check_target, check_weights
from .._tables import TableEncoder


class LogBlendRegressor(LogScaleRegressor):
    """Average the predictions of several regressors on the log scale.

    `compare_models` builds one from held-out predictions.

    Parameters
    ----------
    estimators : list of (str, regressor)
        Members that take and predict original units. A negative prediction counts as 0.
        `set_params` reaches them by name, as in `VotingRegressor`.
    weights : array-like of shape (n_estimators,), default=None
        Weights of 0 or more. None weights the members equally.

    Attributes
    ----------
    named_estimators_ : dict
        The fitted members.
    weights_ : dict
        Each member's weight, scaled so that they sum to 1.
    target_digest_ : ndarray
        As in `LogTargetRegressor`.

    Examples
    --------
    >>> from sklearn.dummy import DummyRegressor
    >>> members = [("low", DummyRegressor(strategy="quantile", quantile=0)),
    ...            ("high", DummyRegressor(strategy="quantile", quantile=1))]
    >>> LogBlendRegressor(members).fit([[0], [0]], [0, 99]).predict([[0]]).round()
    array([9.])
    """

    __metadata_request__fit: ClassVar[Params] = {
        "sample_weight": metadata_routing.UNUSED
    }
    n_features_in_ = delegate_attribute("_first_estimator", "n_features_in_")
    feature_names_in_ = delegate_attribute("_first_estimator", "feature_names_in_")

    def __init__(
        self,
        estimators: Sequence[tuple[str, BaseEstimator]],
        weights: ArrayLike | None = None,
    ) -> None:
        self.estimators = estimators
        self.weights = weights

    def fit(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> "LogBlendRegressor":
        """Fit a clone of each member. A failed fit changes nothing."""
        members = {name: clone_estimator(m) for name, m in self._get_members().items()}
        names, count = list(dict(self.estimators)), len(self.estimators)
        weights = np.ones(count) if self.weights is None else np.asarray(self.weights)
        if not members or not len(names) == count == len(weights):
            raise ValueError(
                "estimators must be (name, regressor) pairs with unique names, and "
                f"weights must have one value each; got {names} and {weights}."
            )
        weights = check_weights(weights[[n in members for n in names]], None, "weights")
        check_not_dask(X, "X")
        targets = check_target(y)
        params = omit_none(
            {"sample_weight": check_weights(sample_weight, len(targets))}
        )
        routed = route_params(self, "fit", params, dict.fromkeys(members, params))
        encoders: dict[str, TableEncoder] = {}
        with deduplicate_warnings():
            for name, member in members.items():
                fit_member(member, FitInputs(X, y, routed[name]))
                if encoder := _get_encoder(member):
                    # Equal encoders become one object, which predict runs once.
                    shared = encoders.setdefault(joblib.hash(encoder), encoder)
                    member.set_params(**{member.steps[0][0]: shared})
        self.named_estimators_ = members
        self.target_digest_ = compute_digest(np.log1p(targets))
        self.weights_ = dict(
            zip(members, (weights / weights.sum()).tolist(), strict=True)
        )
        return self

    def predict(self, X: Features) -> FloatArray:
        """Return expm1 of the weighted mean of each member's log1p(prediction)."""
        if not hasattr(self, "weights_"):  # The full check collects all members' tags.
            check_is_fitted(self)
        check_not_dask(X, "X")
        logs, encoded = [], {}
        with deduplicate_warnings():
            for name, member in self.named_estimators_.items():
                if encoder := _get_encoder(member):
                    if encoder not in encoded:
                        encoded[encoder] = encoder.transform(X)
                    output = member[-1].predict(copy_rows(encoded[encoder]))
                else:
                    output = member.predict(X)
                y_pred = convert_to_floats(output, name)
                check_finite(y_pred, f"The prediction of {name!r}")
                logs.append(self.weights_[name] * np.log1p(y_pred.clip(0)))
        # Members may differ in whether they keep a single output's dimension.
        return np.expm1(np.sum([v.reshape(logs[0].shape) for v in logs], axis=0))

    def get_params(self, deep: bool = True) -> Params:
        """Return the parameters; if `deep`, also each member and its own."""
        params = super().get_params(deep=False)
        # scikit-learn requires that invalid parameters raise only in fit.
        if deep and isinstance(self.estimators, (list, tuple)):
            params = {**dict(self.estimators), **params}
            for name, member in self._get_members().items():
                params |= {f"{name}__{k}": v for k, v in member.get_params().items()}
        return params

    def set_params(self, **params: object) -> "LogBlendRegressor":
        """Set parameters. A member's name replaces it, or with "drop" omits it."""
        for key in params.keys() & self.get_params(deep=False):
            setattr(self, key, params.pop(key))
        if params:
            self.estimators = [(n, params.pop(n, m)) for n, m in self.estimators]
        return super().set_params(**params)

    def get_metadata_routing(self) -> MetadataRouter:
        """Route `sample_weight` to the members that do not decline it."""
        routes = {n: get_inner_routing(m) for n, m in self._get_members().items()}
        mapping = MethodMapping().add(caller="fit", callee="fit")
        router = MetadataRouter(owner=type(self).__name__).add_self_request(self)
        return router.add(method_mapping=mapping, **routes)

    def __sklearn_tags__(self) -> Tags:
        members = list(self._get_members().values())
        tags = copy_input_tags(super().__sklearn_tags__(), members[0])
        tagged = (member for member in members if hasattr(member, "__sklearn_tags__"))
        inputs = [get_tags(member).input_tags for member in tagged]
        tags.input_tags.allow_nan = all(tag.allow_nan for tag in inputs)
        tags.input_tags.sparse = all(tag.sparse for tag in inputs)
        return tags

    @property
    def _first_estimator(self) -> BaseEstimator:
        return next(iter(self.named_estimators_.values()))

    def _get_members(self) -> dict[str, BaseEstimator]:
        return {name: member for name, member in self.estimators if member != "drop"}


def fit_member(member: BaseEstimator, inputs: FitInputs) -> None:
    """Fit `member`, giving `sample_weight` to its encoder and its final step."""
    params = inputs.params
    if not is_routing_enabled():
        params = prefix_sample_weight(member, params)
        if params and _get_encoder(member):
            key = f"{member.steps[0][0]}__sample_weight"
            params[key] = inputs.params["sample_weight"]
    fit_estimator(member, inputs._replace(params=params))


def _get_encoder(member: BaseEstimator) -> TableEncoder | None:
    """Return the encoder of a Pipeline that consists of one and a model."""
    is_pair = type(member) is Pipeline and len(member.steps) == 2
    return member[0] if is_pair and isinstance(member[0], TableEncoder) else None
