"""Pass fit parameters to inner estimators, with metadata routing on or off."""

from collections.abc import Iterator, Mapping

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.utils.metadata_routing import (
    MetadataRequest,
    MetadataRouter,
    get_routing_for_object,
    process_routing,
)

from ._adapters import PARAM_ROLES, Role
from ._delegation import accepts_sample_weight
from ._estimators import get_final_step, iter_preprocessors, strip_prefix
from ._typing import Features, Params


def is_routing_enabled() -> bool:
    return get_config()["enable_metadata_routing"]


def route_params(
    owner: BaseEstimator, method: str, params: Params, unrouted: Mapping[str, Params]
) -> Mapping[str, Params]:
    """Return the parameters of each child of `owner`: `unrouted` if routing is off."""
    if not (params and is_routing_enabled()):
        return unrouted
    routed = process_routing(owner, method, **params)
    # A splitter or a scorer has one method, whatever the caller's.
    methods = method, "split", "score"
    return {
        name: next((dict(routed[name][m]) for m in methods if routed[name].get(m)), {})
        for name in unrouted
    }


def prefix_sample_weight(estimator: BaseEstimator, params: Params) -> Params:
    """Give `sample_weight` the name under which it reaches the final estimator."""
    params = dict(params)
    weights = params.pop("sample_weight", None)
    if weights is None:
        return params
    prefix, model = get_final_step(estimator)
    if not accepts_sample_weight(model):
        raise TypeError(
            f"{type(model).__name__} does not take sample_weight. "
            "Leave the weights out, or use a model that takes them."
        )
    key = "sample_weight" if is_routing_enabled() else f"{prefix}sample_weight"
    if params.get(key) is not None:
        raise ValueError(f"Weights were given as sample_weight and as {key}; keep one.")
    return {**params, key: weights}


def get_inner_routing(
    estimator: BaseEstimator, handled: tuple[str, ...] = ()
) -> MetadataRequest | MetadataRouter:
    """Return an estimator's routing, less the `handled` fit parameters."""
    routing = get_routing_for_object(estimator)
    # Weights for a single model are unambiguous, and not every model can request them.
    if not isinstance(routing, MetadataRouter) and accepts_sample_weight(estimator):
        alias = routing.fit.requests.get("sample_weight")
        routing.fit.add_request(param="sample_weight", alias=alias is None or alias)
    for request in _iter_requests(routing):
        for name in handled:
            if request.fit.requests.get(name, False) is None:
                request.fit.add_request(param=name, alias=False)
    return routing


def resolve_param_names(
    estimator: BaseEstimator, method: str, params: Params
) -> dict[str, str]:
    """Map each key to the argument that receives it, past prefixes and aliases."""
    names = {key: strip_prefix(key) for key in params}
    if params and is_routing_enabled():
        for request in _iter_requests(get_routing_for_object(estimator)):
            for name, alias in getattr(request, method).requests.items():
                if alias in names:
                    names[alias] = name
    return names


def get_params_by_role(estimator: BaseEstimator, params: Params, role: Role) -> Params:
    """Return the fit parameters of one role, under the receiving model's names."""
    names = resolve_param_names(estimator, "fit", params).items()
    return {name: params[key] for key, name in names if PARAM_ROLES.get(name) is role}


def transform_features(
    estimator: BaseEstimator, X: Features, metadata: Params | None = None
) -> Features:
    """Send X through the fitted preprocessors, with the metadata that each requests."""
    for step in iter_preprocessors(estimator):
        params = {}
        if metadata and is_routing_enabled():
            routing = get_routing_for_object(step)
            keys = routing.consumes("transform", metadata)
            params = {key: metadata[key] for key in keys}
            if not isinstance(routing, MetadataRouter):
                names = resolve_param_names(step, "transform", params)
                params = {names[key]: value for key, value in params.items()}
        X = step.transform(X, **params)
    return X


def _iter_requests(
    routing: MetadataRequest | MetadataRouter,
) -> Iterator[MetadataRequest]:
    if isinstance(routing, MetadataRouter):
        for _, pair in routing:
            yield from _iter_requests(pair.router)
    else:
        yield routing
