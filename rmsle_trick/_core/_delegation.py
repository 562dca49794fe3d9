"""What a wrapper takes over from the estimator inside it."""

from collections.abc import Callable
from functools import lru_cache, partial, update_wrapper
from inspect import Parameter, signature
from types import MethodType
from typing import ClassVar

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, MetaEstimatorMixin, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags, get_tags

from ._estimators import clone_estimator, get_final_estimator
from ._typing import Features, Params
from ._validation._arrays import check_not_dask
from ._validation._targets import check_target, check_weights


class LogScaleRegressor(MetaEstimatorMixin, RegressorMixin, BaseEstimator):
    """Base of the meta-estimators that take y in original units and apply the log."""

    __metadata_request__score: ClassVar[Params] = {"sample_weight": True}

    def score(
        self, X: Features, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return R² in original units. For RMSLE, use `rmsle_scorer`."""
        check_not_dask(X, "X")
        targets = check_target(y)
        weights = check_weights(sample_weight, len(targets))
        return r2_score(targets, self.predict(X), sample_weight=weights)

    def __sklearn_clone__(self) -> "LogScaleRegressor":
        return clone_estimator(self, BaseEstimator.__sklearn_clone__)

    def __setstate__(self, state: Params) -> None:
        """Give the parameters that a saved model predates their defaults."""
        parameters = signature(type(self)).parameters.values()
        defaults = {
            p.name: p.default for p in parameters if p.default is not Parameter.empty
        }
        state = {**defaults, **state}
        if "target_sketch_" in state:  # Release 0.2 appended targets to the digest.
            sketch = state.pop("target_sketch_")
            state["target_digest_"] = None if sketch is None else sketch[:2].copy()
        super().__setstate__(state)


def copy_input_tags(tags: Tags, inner: BaseEstimator) -> Tags:
    """Describe a wrapper that passes X to `inner` and needs targets of 0 or more."""
    tags.target_tags.positive_only = True
    # scikit-learn's checks score on a linear target, which is not linear after a log.
    tags.regressor_tags.poor_score = True
    if hasattr(inner, "__sklearn_tags__"):
        inner_tags = get_tags(inner)
        tags.input_tags = inner_tags.input_tags
        tags.no_validation = inner_tags.no_validation
        tags.non_deterministic = inner_tags.non_deterministic
        tags.target_tags.multi_output = inner_tags.target_tags.multi_output
        tags.target_tags.single_output = inner_tags.target_tags.single_output
    return tags


def delegate_attribute(owner: str, name: str) -> property:
    return property(lambda self: getattr(getattr(self, owner), name))


class hide_unsupported_weights:
    """Remove `sample_weight` from a method's signature if `regressor` lacks it.

    Ensembles such as BaggingRegressor read that signature to choose between
    weighting and resampling.
    """

    def __init__(self, method: Callable[..., BaseEstimator]) -> None:
        self.method = method
        _, *parameters = signature(method).parameters.values()
        kept = [p for p in parameters if p.name != "sample_weight"]
        self.signature = signature(method).replace(parameters=kept)

    def __get__(
        self, wrapper: BaseEstimator | None, owner: type | None = None
    ) -> Callable[..., BaseEstimator]:
        if wrapper is None:
            return self.method
        bound = MethodType(self.method, wrapper)
        model = get_final_estimator(wrapper.regressor)
        if not hasattr(model, "fit") or accepts_sample_weight(model):
            return bound
        method = update_wrapper(partial(bound), bound)
        vars(method)["__signature__"] = self.signature
        return method


def accepts_sample_weight(estimator: BaseEstimator) -> bool:
    fit = get_final_estimator(estimator).fit
    # Inspecting a signature takes longer than all other checks of a small fit.
    if isinstance(fit, MethodType):
        return _has_weight_parameter_cached(fit.__func__)
    return _has_weight_parameter(fit)


def _has_weight_parameter(function: Callable[..., object]) -> bool:
    parameters = signature(function).parameters.values()
    return any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters)


_has_weight_parameter_cached = lru_cache(maxsize=256)(_has_weight_parameter)
