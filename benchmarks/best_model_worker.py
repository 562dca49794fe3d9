"""Fit one tool on one split, and measure its test RMSLE and its time.

As a script, it prints the result as JSON, for a tool that has its own environment.
"""

import json
import os
import sys
import tempfile
import time
import warnings

import numpy as np
from sklearn.model_selection import train_test_split
from tables import convert_text_to_categories, read_table

# LightGBM overfits a category of more levels, so the reference gets its sorted codes.
MAX_CATEGORY_LEVELS = 255
WARM_UP_ROWS, WARM_UP_SECONDS = 100, 0.1


def load_rmsle_trick():
    from rmsle_trick import compare_models

    def fit(X, y, time_limit):
        board = compare_models(X, y, time_limit=time_limit, random_state=0)
        return board.best_estimator_.predict

    return fit


def load_autogluon():
    from autogluon.tabular import TabularPredictor

    def fit(X, y, time_limit):
        directory = tempfile.TemporaryDirectory()
        predictor = TabularPredictor(
            "log_target", problem_type="regression", path=directory.name, verbosity=0
        )
        predictor.fit(
            X.assign(log_target=np.log1p(y)),
            presets="medium",
            num_cpus=1,
            excluded_model_types=["NN_TORCH", "FASTAI"],
        )

        def predict(X):
            with directory:
                return np.expm1(predictor.predict(X).to_numpy(float))

        return predict

    return fit


def load_flaml():
    from flaml import AutoML

    def rename_columns(X):
        # LightGBM, inside FLAML, rejects a column named "Unnamed: 0".
        return X.rename(columns=lambda name: name.replace(":", ""))

    def fit(X, y, time_limit):
        model = AutoML(task="regression", metric="rmse", n_jobs=1, verbose=0, seed=0)
        model.fit(rename_columns(X), np.log1p(y), time_budget=time_limit)
        return lambda X: np.expm1(model.predict(rename_columns(X)))

    return fit


def load_lightgbm():
    import lightgbm

    def fit(X, y, time_limit):
        X, X_val, log_y, log_y_val = train_test_split(
            X, np.log1p(y), test_size=0.1, random_state=0
        )
        model = lightgbm.LGBMRegressor(
            n_estimators=5000,
            num_leaves=127,
            learning_rate=0.05,
            colsample_bytree=0.7,
            n_jobs=1,
            random_state=0,
            verbose=-1,
        )
        callbacks = [lightgbm.early_stopping(50, verbose=False)]
        model.fit(X, log_y, eval_set=[(X_val, log_y_val)], callbacks=callbacks)
        return lambda X: np.expm1(model.predict(X))

    return fit


LOADERS = {
    "ours": load_rmsle_trick,
    "AutoGluon": load_autogluon,
    "FLAML": load_flaml,
    "LightGBM": load_lightgbm,
}


def prepare_for_lightgbm(X):
    X = convert_text_to_categories(X)
    for name, column in X.select_dtypes("category").items():
        if len(column.cat.categories) > MAX_CATEGORY_LEVELS:
            X[name] = column.cat.codes
    return X


def measure_tool(tool, table_name, seed, time_limit=None):
    """Return the test RMSLE, and the CPU and wall-clock seconds of the fit."""
    fit = LOADERS[tool]()
    X, y = read_table(table_name)
    X = prepare_for_lightgbm(X) if tool == "LightGBM" else X
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.3, random_state=int(seed))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if tool != "AutoGluon":  # Imports that happen in the first fit do not count.
            fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS], WARM_UP_SECONDS)
        cpu_start, wall_start = sum(os.times()[:4]), time.perf_counter()
        predict = fit(X, y, time_limit)
        seconds = sum(os.times()[:4]) - cpu_start
        wall_seconds = time.perf_counter() - wall_start
        errors = np.log1p(predict(X_test).clip(0)) - np.log1p(y_test)
    score = float(np.sqrt(np.mean(errors**2)))
    return {"rmsle": score, "seconds": seconds, "wall_seconds": wall_seconds}


if __name__ == "__main__":
    print(json.dumps(measure_tool(*sys.argv[1:])))
