"""What we know about each library of models. None is imported to recognise it."""

from ._base import ModelAdapter, Role, SklearnAdapter, ValidationSet
from ._catboost import CatBoostAdapter
from ._lightgbm import LightGBMAdapter
from ._xgboost import XGBoostAdapter, create_default_regressor

__all__ = [
    "ADAPTERS",
    "PARAM_ROLES",
    "Role",
    "ValidationSet",
    "create_default_regressor",
    "get_adapter",
]

# The last one serves every other model.
ADAPTERS = XGBoostAdapter(), LightGBMAdapter(), CatBoostAdapter(), SklearnAdapter()

# The union over all libraries, since a third-party model may wrap a booster.
PARAM_ROLES = {
    name: role for adapter in ADAPTERS for name, role in adapter.param_roles.items()
}


def get_adapter(model: object) -> ModelAdapter:
    """Return the adapter of the library that defines the class or a base of it."""
    packages = {cls.__module__.partition(".")[0] for cls in type(model).__mro__}
    return next((a for a in ADAPTERS if a.package in packages), ADAPTERS[-1])
