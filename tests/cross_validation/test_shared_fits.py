"""Shared work gives GridSearchCV's scores, and happens only where it is allowed."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostRegressor
from lightgbm import LGBMRegressor
from scipy import sparse
from sklearn import clone, config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)
from sklearn.linear_model import Ridge
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBRegressor, XGBRFRegressor
from xgboost.callback import LearningRateScheduler

from rmsle_trick import LogTargetRegressor, RMSLESearchCV
from rmsle_trick._cross_validation._libraries import get_search_adapter
from tests.support.searches import assert_same_search

pytestmark = [
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
    pytest.mark.filterwarnings("ignore:.*(criterion|dart|gblinear).* deprecated"),
]

XGB, LGBM = XGBRegressor(), LGBMRegressor(verbose=-1, n_jobs=1)
GBR = GradientBoostingRegressor(random_state=0)
HIST = HistGradientBoostingRegressor(random_state=0)
CATBOOST = CatBoostRegressor(learning_rate=0.3, silent=True, allow_writing_files=False)
FOREST = RandomForestRegressor(random_state=0)

# A value for every setting that the allowlist leaves free.
FREE_PARAMS = {
    XGBRegressor: {
        "learning_rate": 0.2,
        "max_depth": 4,
        "max_leaves": 7,
        "max_bin": 16,
        "gamma": 0.1,
        "grow_policy": "lossguide",
        "min_child_weight": 2,
        "max_delta_step": 1,
        "reg_alpha": 0.1,
        "reg_lambda": 2,
        "subsample": 0.7,
        "colsample_bytree": 0.7,
        "colsample_bylevel": 0.7,
        "colsample_bynode": 0.7,
        "num_parallel_tree": 2,
        "base_score": 3,
        "missing": 0.0,
        "enable_categorical": False,
        "max_cat_to_onehot": 2,
        "max_cat_threshold": 2,
        "monotone_constraints": "(1,0,0)",
        "interaction_constraints": "[[0],[1,2]]",
        "importance_type": "gain",
        "random_state": 3,
        "n_jobs": 1,
        "verbosity": 0,
        "early_stopping_rounds": 2,
    },
    LGBMRegressor: {
        "learning_rate": 0.2,
        "max_depth": 4,
        "num_leaves": 5,
        "max_bin": 16,
        "min_split_gain": 5.0,
        "min_child_weight": 2,
        "min_child_samples": 5,
        "min_data_in_leaf": 7,
        "reg_alpha": 0.1,
        "reg_lambda": 2,
        "subsample": 0.7,
        "subsample_freq": 2,
        "subsample_for_bin": 150,
        "colsample_bytree": 0.7,
        "bagging_fraction": 0.6,
        "bagging_freq": 1,
        "feature_fraction": 0.7,
        "importance_type": "gain",
        "random_state": 3,
        "n_jobs": 1,
        "verbose": -1,
        "verbosity": -1,
        "deterministic": True,
        "force_row_wise": True,
    },
    GradientBoostingRegressor: {
        "learning_rate": 0.2,
        "loss": "huber",
        "alpha": 0.8,
        "criterion": "squared_error",
        "n_iter_no_change": 1,
        "max_depth": 4,
        "max_leaf_nodes": 5,
        "max_features": 2,
        "subsample": 0.7,
        "min_samples_split": 9,
        "min_samples_leaf": 5,
        "ccp_alpha": 0.001,
        "min_weight_fraction_leaf": 0.05,
        "min_impurity_decrease": 0.01,
        "validation_fraction": 0.2,
        "tol": 0.1,
        "random_state": 3,
        "verbose": 0,
    },
    HistGradientBoostingRegressor: {
        "learning_rate": 0.2,
        "loss": "poisson",
        "quantile": 0.3,
        "max_depth": 4,
        "max_leaf_nodes": 5,
        "max_bins": 16,
        "max_features": 0.5,
        "min_samples_leaf": 5,
        "l2_regularization": 1.0,
        "categorical_features": None,
        "monotonic_cst": [1, 0, 0],
        "interaction_cst": "no_interactions",
        "scoring": "r2",
        "early_stopping": True,
        "validation_fraction": 0.2,
        "n_iter_no_change": 1,
        "tol": 0.1,
        "random_state": 3,
        "verbose": 0,
    },
    CatBoostRegressor: {
        "learning_rate": 0.2,
        "depth": 3,
        "max_depth": 3,
        "l2_leaf_reg": 9,
        "reg_lambda": 9,
        "random_strength": 5,
        "subsample": 0.6,
        "rsm": 0.6,
        "colsample_bylevel": 0.6,
        "min_data_in_leaf": 5,
        "border_count": 16,
        "grow_policy": "Depthwise",
        "bootstrap_type": "Bernoulli",
        "random_seed": 3,
        "random_state": 3,
        "thread_count": 1,
        "silent": True,
        "allow_writing_files": False,
    },
    RandomForestRegressor: {
        "criterion": "poisson",
        "max_depth": 4,
        "min_samples_split": 9,
        "min_samples_leaf": 5,
        "min_weight_fraction_leaf": 0.05,
        "max_features": 2,
        "max_leaf_nodes": 5,
        "min_impurity_decrease": 0.001,
        "bootstrap": True,
        "max_samples": 0.5,
        "ccp_alpha": 0.001,
        "monotonic_cst": [1, 0, 0],
        "n_jobs": 1,
        "random_state": 3,
        "verbose": 0,
    },
}
# These name the same setting as another one, so they cannot be combined with it.
ALIASES = {
    "LGBMRegressor": "min_data_in_leaf bagging_fraction bagging_freq feature_fraction",
    "CatBoostRegressor": "max_depth reg_lambda colsample_bylevel random_state",
}


def get_count_param(model):
    return "max_iter" if hasattr(model, "max_iter") else "n_estimators"


def get_test_id(value):
    return type(value).__name__ if hasattr(value, "fit") else None


def search_counts(model, X, y, grid=({},), **params):
    counts = {get_count_param(model): [7, 2, 4]}
    grid = [{f"regressor__{k}": v for k, v in {**g, **counts}.items()} for g in grid]
    return assert_same_search(LogTargetRegressor(model), grid, X, y, **params)


@pytest.mark.parametrize(
    "model", [XGB, LGBM, GBR, HIST, CATBOOST, FOREST], ids=get_test_id
)
@pytest.mark.filterwarnings("ignore:Predictions were limited")  # Huber in XGBoost 3.1
def test_every_allowed_setting_is_exact(regression_data, model):
    free, strategy = (
        FREE_PARAMS[type(model)],
        get_search_adapter(model).get_path_strategy(model),
    )
    # These only control logging, and exclude "silent".
    untested = {"verbose", "logging_level"} if model is CATBOOST else set()
    assert free.keys() | untested == set(strategy.free_params)
    grid = [{name: [value]} for name, value in free.items()]
    grid += [{k: [v]} for k, values in strategy.limited_params.items() for v in values]
    aliases = ALIASES.get(type(model).__name__, "").split()
    grid.append({name: [v] for name, v in free.items() if name not in aliases})
    assert search_counts(model, *regression_data, grid).n_fits_ == 2 * len(grid)


@pytest.mark.parametrize(
    "model",
    [
        XGBRegressor(booster="dart", rate_drop=0.5),
        XGBRegressor(rate_drop=0.5, verbosity=0),
        XGBRegressor(booster="gblinear", n_jobs=1),
        XGBRegressor(tree_method="exact"),
        GradientBoostingRegressor(subsample=0.5, random_state=np.random.RandomState(0)),
        XGBRegressor(callbacks=[LearningRateScheduler(lambda i: 1 / (i + 2))]),
        LGBMRegressor(verbose=-1, n_jobs=1, boosting_type="dart", drop_rate=0.5),
        CatBoostRegressor(verbose=0, allow_writing_files=False),
        RandomForestRegressor(random_state=np.random.RandomState(0)),
    ],
    ids=get_test_id,
)
def test_unlisted_cases_are_fitted_the_ordinary_way(regression_data, model):
    assert search_counts(model, *regression_data).n_fits_ == 6


@pytest.mark.filterwarnings("ignore:.*XGBRFRegressor.* deprecated")
def test_a_subclass_is_not_shared(regression_data):
    assert search_counts(XGBRFRegressor(), *regression_data).n_fits_ == 6


@pytest.mark.parametrize("in_grid", [False, True])
def test_a_random_state_instance_seeds_as_in_grid_search(regression_data, in_grid):
    seed = np.random.RandomState(0)
    model = XGBRegressor(subsample=0.5, random_state=None if in_grid else seed)
    grid = [{"random_state": [seed]} if in_grid else {}]
    # Cloning XGBRegressor draws one integer seed, under which sharing is exact.
    assert search_counts(model, *regression_data, grid).n_fits_ == 2


def test_automatic_early_stopping_is_shared(regression_data):
    X, y = np.tile(regression_data[0], (51, 1)), np.tile(regression_data[1], 51)
    assert search_counts(HIST, X, y).n_fits_ == 2


@pytest.mark.parametrize("kind", ["X_val", "eval_set", "xgb_model"])
def test_validation_sets_are_shared_but_an_initial_model_is_not(regression_data, kind):
    X, y = regression_data
    params = {
        "X_val": {"X_val": X[:50], "y_val": y[:50]},
        "eval_set": {"eval_set": [(X[:50], y[:50])]},
        "xgb_model": {"xgb_model": XGBRegressor(n_estimators=2).fit(X, np.log1p(y))},
    }[kind]
    stopping = None if kind == "xgb_model" else 1
    model = XGBRegressor(early_stopping_rounds=stopping, learning_rate=0.9)
    assert search_counts(model, X, y, **params).n_fits_ == (2 if stopping else 6)


def add_categories(X):
    labels = np.array(list("abcde"))[np.digitize(X[:, 0], [-1, -0.3, 0.3, 1])]
    return {"a": labels, "b": np.where(X[:, 2] > 1, np.nan, X[:, 1])}


TABLES = {
    "sparse": lambda X: sparse.csr_matrix(np.where(X > 0, X, 0)),
    "list": lambda X: X.tolist(),
    "pandas": lambda X: pd.DataFrame(add_categories(X)).astype({"a": "category"}),
    "polars": lambda X: pl.DataFrame(add_categories(X)).cast(
        {"a": pl.Enum(list("abcde"))}
    ),
}
XGB_CATEGORIES = XGBRegressor(enable_categorical=True)


@pytest.mark.parametrize(
    ("model", "table"),
    [(XGB_CATEGORIES, table) for table in TABLES]
    + [(LGBM, "sparse"), (LGBM, "pandas"), (GBR, "sparse"), (HIST, "pandas")],
    ids=get_test_id,
)
def test_weights_categories_and_sparse_input(regression_data, weights, model, table):
    X, y = TABLES[table](regression_data[0]), regression_data[1]
    with config_context(enable_metadata_routing=True):
        model = clone(model).set_fit_request(sample_weight=True)
        assert search_counts(model, X, y, sample_weight=weights).n_fits_ == 2


def test_catboost_is_exact_across_its_small_iteration_count(regression_data):
    grid = {"iterations": [20, 199, 210], "depth": [2]}
    assert assert_same_search(CATBOOST, grid, *regression_data).n_fits_ == 2


def test_lightgbm_filters_features_for_each_leaf_size(regression_data):
    X, y = regression_data
    X = np.c_[X[:, 1:], X[:, 0] > 1.5]  # Too rare to split on with large leaves.
    assert assert_same_search(LGBM, {"min_child_samples": [40, 2]}, X, y).n_fits_ == 4


def test_lightgbm_rounds_without_a_split_are_counted(data_directory):
    table = pd.read_csv(data_directory / "insurance.csv")
    X, y = pd.get_dummies(table.drop(columns="charges")), table["charges"]
    model = clone(LGBM).set_params(min_split_gain=1, colsample_bytree=0.3)
    grid = {"regressor__n_estimators": [50, 100, 400]}
    assert assert_same_search(LogTargetRegressor(model), grid, X, y).n_fits_ == 2


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_ridge_shares_one_gram_matrix(regression_data, weights, fit_intercept):
    X, y = regression_data[0] * [1e4, 1, 1e-2] + 5, regression_data[1]
    model, grid = Ridge(fit_intercept=fit_intercept), {"alpha": [0, 0.1, 10, 1e4]}
    assert assert_same_search(model, grid, X, np.c_[y, y**0.5]).n_fits_ == 2
    with config_context(enable_metadata_routing=True):
        model.set_fit_request(sample_weight=True)
        assert assert_same_search(model, grid, X, y, sample_weight=weights).n_fits_ == 2


@pytest.mark.filterwarnings("ignore::scipy.linalg.LinAlgWarning")
@pytest.mark.parametrize(
    "convert", [np.float32, lambda X: np.c_[X, X], sparse.csr_matrix]
)
def test_ridge_is_fitted_separately_where_rounding_matters(regression_data, convert):
    X, y = regression_data
    grid = {"alpha": [1e-9, 1, 100]}
    assert assert_same_search(Ridge(), grid, convert(X), y).n_fits_ == 6


def test_several_targets_and_an_unwrapped_model(regression_data):
    X, y = regression_data
    grid = {"n_estimators": [2, 5], "max_bin": [4, 64]}
    assert assert_same_search(XGB, grid, X, np.c_[y, y**0.5]).n_fits_ == 4


class CountingTransformer(TransformerMixin, BaseEstimator):
    """Stateless, and changes its input in place."""

    fits = 0

    def __init__(self, shift=0):
        self.shift = shift

    def fit(self, X, y):
        CountingTransformer.fits += 1
        return self

    def transform(self, X):
        X = X.copy() if len(X) == 400 else X
        X += self.shift
        return np.abs(X, out=X)


@pytest.mark.parametrize("outside", [True, False])
def test_preprocessing_runs_once_per_fold_and_setting(regression_data, outside):
    model = LogTargetRegressor(XGB) if outside else XGB
    pipeline = Pipeline([("prep", CountingTransformer()), ("model", model)])
    estimator = pipeline if outside else LogTargetRegressor(pipeline)
    prep, trees = (
        ("", "model__regressor__") if outside else ("regressor__", "regressor__model__")
    )
    grid = {
        f"{prep}prep__shift": [0, 1],
        f"{trees}n_estimators": [2, 4],
        f"{trees}max_depth": [1, 2],
    }
    assert_same_search(estimator, grid, *regression_data)
    CountingTransformer.fits = 0
    search = RMSLESearchCV(estimator, grid, cv=2, refit=False).fit(*regression_data)
    assert (CountingTransformer.fits, search.n_fits_) == (4, 8)


def test_a_model_that_overwrites_X_does_not_affect_the_next(regression_data):
    X, y = regression_data
    model = LogTargetRegressor(Ridge(copy_X=False))
    search = RMSLESearchCV(model, {"regressor__alpha": [1, 1]}, refit=False)
    first, second = search.fit(X + 5, y).cv_results_["mean_test_score"]
    assert first == second


@pytest.mark.parametrize("n_jobs", [None, 2])
def test_steps_can_be_swapped(regression_data, n_jobs):
    pipeline = Pipeline([("scale", StandardScaler()), ("model", Ridge())])
    grid = [
        {"scale": ["passthrough", StandardScaler()], "model__alpha": [1, 500]},
        {"model": [XGB, GBR], "model__n_estimators": [2, 9]},
        {
            "model": [LogTargetRegressor()],
            "model__max_prediction": [None, 90],
            "model__regressor": [XGB, LGBM],
            "model__regressor__n_estimators": [3, 6],
        },
        {"steps": [[("only", Ridge(50))]]},
    ]
    assert (
        assert_same_search(pipeline, grid, *regression_data, n_jobs=n_jobs).n_fits_
        == 22
    )
