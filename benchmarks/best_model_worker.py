"""Fit one tool on one split, and print its test RMSLE and CPU seconds as JSON.

`best_model.py` starts this under each tool's own interpreter, with one thread.
"""

import json
import os
import sys
import tempfile

import numpy as np
from sklearn.model_selection import train_test_split
from tables import read_table


def get_cpu_seconds():
    return sum(os.times()[:4])


def load_rmsle_trick():
    from rmsle_trick import compare_models

    def run(X, y, X_test, time_budget):
        return compare_models(X, y, random_state=0).best_estimator_.predict(X_test)

    return run


def load_autogluon():
    from autogluon.tabular import TabularPredictor

    def run(X, y, X_test, time_budget):
        with tempfile.TemporaryDirectory() as directory:
            predictor = TabularPredictor(
                "log_target", problem_type="regression", path=directory, verbosity=0
            )
            predictor.fit(
                X.assign(log_target=np.log1p(y)),
                presets="medium",
                num_cpus=1,
                excluded_model_types=["NN_TORCH", "FASTAI"],
            )
            return np.expm1(predictor.predict(X_test).to_numpy(float))

    return run


def load_flaml():
    from flaml import AutoML

    def run(X, y, X_test, time_budget):
        # LightGBM, inside FLAML, rejects a column named "Unnamed: 0".
        X, X_test = (
            table.rename(columns=lambda c: c.replace(":", "")) for table in (X, X_test)
        )
        model = AutoML(task="regression", metric="rmse", n_jobs=1, verbose=0, seed=0)
        model.fit(X, np.log1p(y), time_budget=time_budget)
        return np.expm1(model.predict(X_test))

    return run


LOADERS = {
    "ours": load_rmsle_trick,
    "release 0.1": load_rmsle_trick,
    "AutoGluon": load_autogluon,
    "FLAML": load_flaml,
}

if __name__ == "__main__":
    tool, table_name, seed, time_budget = sys.argv[1:]
    X, X_test, y, y_test = train_test_split(
        *read_table(table_name), test_size=0.3, random_state=int(seed)
    )
    run = LOADERS[tool]()
    start = get_cpu_seconds()
    predictions = run(X, y, X_test, float(time_budget))
    seconds = get_cpu_seconds() - start
    errors = np.log1p(predictions.clip(0)) - np.log1p(y_test)
    print(json.dumps({"rmsle": np.sqrt(np.mean(errors**2)), "seconds": seconds}))
