"""What every adapter must do. A new adapter adds one entry to MODELS."""

from inspect import signature

import numpy as np
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from numpy.testing import assert_allclose
from sklearn import clone
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import SGDRegressor
from xgboost import XGBRegressor

from rmsle_trick._core._adapters import (
    ADAPTERS,
    PARAM_ROLES,
    ValidationSet,
    get_adapter,
)
from rmsle_trick._core._fit_params import VALIDATION_PARAMS
from rmsle_trick._cross_validation._libraries import get_search_adapter
from rmsle_trick._cross_validation._libraries._path import PathInputs

pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

MODELS = {
    "xgboost": XGBRegressor(n_estimators=5),
    "lightgbm": LGBMRegressor(n_estimators=5, verbose=-1),
    "catboost": CatBoostRegressor(5, 0.3, verbose=0, allow_writing_files=False),
    "sklearn": HistGradientBoostingRegressor(max_iter=5, early_stopping=False),
}


@pytest.fixture(params=ADAPTERS, ids=lambda adapter: adapter.package)
def adapter(request):
    return request.param


@pytest.fixture
def model(adapter):
    return clone(MODELS[adapter.package])


def test_a_subclass_has_the_adapter_but_no_path_strategy(adapter, model):
    subclass = type("Subclass", (type(model),), {})()
    assert get_adapter(model) is get_adapter(subclass) is adapter
    assert get_search_adapter(subclass).get_path_strategy(subclass) is None


def test_roles_agree_with_other_adapters_and_name_real_parameters(adapter, model):
    names = {*model.get_params(), *signature(model.fit).parameters}
    if adapter.package == "sklearn":
        # The wrapper's own spelling, which scikit-learn adopted in 1.7.
        names |= {*signature(SGDRegressor.fit).parameters, *VALIDATION_PARAMS}
    assert adapter.param_roles.keys() <= names
    assert adapter.param_roles.items() <= PARAM_ROLES.items()


def test_formatted_validation_set_is_accepted(adapter, model, regression_data, weights):
    X, y = regression_data
    params = adapter.format_validation_params(model, {}, ValidationSet(X, y, weights))
    params = {name: value for name, value in params.items() if value is not None}
    assert params.keys() <= adapter.param_roles.keys()
    if adapter.accepts_validation_set(model):
        if adapter.package == "sklearn":
            model.set_params(early_stopping=True)
        assert model.fit(X, y, **params).predict(X).shape == y.shape


def test_param_names_include_the_models_own(model):
    names = get_search_adapter(model).get_param_names(model)
    if names:
        assert names >= model.get_params().keys()
        assert "max_dept" not in names
    else:
        with pytest.raises(ValueError, match="Invalid parameter"):
            model.set_params(max_dept=1)


def test_switches_change_the_output_only_when_truthy(adapter, model):
    assert adapter.predict_switches
    for name in adapter.predict_switches:
        assert adapter.changes_output(model, name, 1)
        assert not adapter.changes_output(model, name, 0)


def test_thread_count_is_set_once(adapter, model):
    original = model.get_params()
    get_search_adapter(model).set_thread_count(model, 3)
    get_search_adapter(model).set_thread_count(model, 7)
    changed = [v for k, v in model.get_params().items() if v is not original.get(k)]
    assert 7 not in changed
    assert (3 in changed) == (adapter.package != "sklearn")


def test_path_equals_separate_fits(model, regression_data):
    X, y = regression_data
    strategy = get_search_adapter(model).get_path_strategy(model)
    inputs = PathInputs(X, y, {}, [X[:50], X], [{}, {}], {})
    assert strategy.get_value(model) == 5
    assert strategy.is_exact(model, [2, 6], inputs)
    path = list(strategy.iter_predictions(clone(model), [2, 6], inputs))
    for count, (first, second) in zip([2, 6], path, strict=True):
        expected = (
            clone(model).set_params(**{strategy.param: count}).fit(X, y).predict(X)
        )
        assert_allclose(np.r_[first, second], np.r_[expected[:50], expected], rtol=1e-9)
