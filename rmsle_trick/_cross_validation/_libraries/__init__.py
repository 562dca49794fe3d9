"""What a search knows about each library: shared fits, threads and parameter names."""

from sklearn.base import BaseEstimator

from ..._core._adapters import get_adapter
from ..._core._estimators import iter_nested_params
from ..._core._regressor import LogTargetRegressor, get_regressor
from ._base import SearchAdapter
from ._catboost import CatBoostSearchAdapter
from ._lightgbm import LightGBMSearchAdapter
from ._sklearn import SklearnSearchAdapter
from ._xgboost import XGBoostSearchAdapter

_ADAPTERS = {
    "xgboost": XGBoostSearchAdapter(),
    "lightgbm": LightGBMSearchAdapter(),
    "catboost": CatBoostSearchAdapter(),
    "sklearn": SklearnSearchAdapter(),
}
# The seed decides which rows the wrapper holds out.
INPUT_PARAMS = {"random_state", "random_seed", "seed"}.union(
    *((*a.stopping_params, *a.input_params) for a in _ADAPTERS.values())
)


def get_search_adapter(model: object) -> SearchAdapter:
    return _ADAPTERS[get_adapter(model).package]


def limit_threads(estimator: BaseEstimator, thread_count: int) -> None:
    """Give `thread_count` to each model that would otherwise use every core."""
    for _, model in list(iter_nested_params(estimator)):
        if isinstance(model, LogTargetRegressor):
            model.regressor = get_regressor(model)
    for _, model in list(iter_nested_params(estimator)):
        if hasattr(model, "get_params"):
            get_search_adapter(model).set_thread_count(model, thread_count)
