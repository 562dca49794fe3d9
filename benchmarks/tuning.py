"""Early stopping and racing on sampled candidates, against a plain loop and Optuna."""

import argparse
import time
import warnings
from functools import partial

import lightgbm
import numpy as np
import optuna
from catboost import CatBoostRegressor
from common import (
    compute_geometric_mean,
    format_duration,
    generate_counts,
    parse_arguments,
    print_header,
    print_row,
)
from joblib import Parallel, delayed
from scipy.stats import loguniform, randint, uniform
from sklearn import clone
from sklearn.model_selection import KFold, ParameterSampler, train_test_split
from tables import read_prepared_table
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, RMSLESearchCV, rmsle

TABLE_NAMES = ["abalone", "ashrae", "medexp", "computers", "txhousing", "seoul"]
CV = KFold(shuffle=True, random_state=0)
CANDIDATE_COUNT, MAX_TREES, STOPPING_ROUNDS = 30, 2000, 50
RATE, SHARE = loguniform(0.03, 0.3), uniform(0.6, 0.4)
# library: (model, search space, name of the tree count)
SETUPS = {
    "XGBoost": (
        XGBRegressor(n_estimators=MAX_TREES, enable_categorical=True, n_jobs=1),
        {
            "learning_rate": RATE,
            "max_depth": randint(3, 9),
            "min_child_weight": loguniform(1, 20),
            "subsample": SHARE,
            "colsample_bytree": SHARE,
            "reg_lambda": loguniform(0.1, 10),
        },
        "n_estimators",
    ),
    "LightGBM": (
        lightgbm.LGBMRegressor(
            n_estimators=MAX_TREES, subsample_freq=1, verbose=-1, n_jobs=1
        ),
        {
            "learning_rate": RATE,
            "num_leaves": randint(8, 64),
            "min_child_samples": randint(5, 50),
            "subsample": SHARE,
            "colsample_bytree": SHARE,
        },
        "n_estimators",
    ),
    "CatBoost": (
        CatBoostRegressor(
            MAX_TREES, silent=True, allow_writing_files=False, thread_count=1
        ),
        {
            "learning_rate": loguniform(0.08, 0.4),
            "depth": randint(3, 7),
            "l2_leaf_reg": loguniform(1, 10),
        },
        "iterations",
    ),
}


def fit_fold(model, params, X, y, X_val, y_val):
    """Return the best validation RMSE and its tree count, as users write it."""
    model = clone(model).set_params(**params)
    if isinstance(model, XGBRegressor):
        model.set_params(early_stopping_rounds=STOPPING_ROUNDS)
        model.fit(X, y, eval_set=[(X_val, y_val)], verbose=False)
        return model.best_score, model.best_iteration + 1
    if isinstance(model, CatBoostRegressor):
        model.fit(X, y, eval_set=(X_val, y_val), early_stopping_rounds=STOPPING_ROUNDS)
        return model.best_score_["validation"]["RMSE"], model.best_iteration_ + 1
    stop = lightgbm.early_stopping(STOPPING_ROUNDS, verbose=False)
    model.fit(X, y, eval_X=X_val, eval_y=y_val, callbacks=[stop])
    return model.best_score_["valid_0"]["l2"] ** 0.5, model.best_iteration_


class Experiment:
    """Each run_* method tunes, refits, and returns the model and its candidate."""

    def __init__(self, library, table_name, n_jobs):
        self.model, self.space, self.count_name = SETUPS[library]
        X, y = read_prepared_table(table_name)
        if library == "CatBoost":
            X = X.apply(lambda c: c.cat.codes if c.dtype == "category" else c)
        self.X, self.X_test, self.y, self.y_test = train_test_split(
            X, y, random_state=0
        )
        self.candidates = list(
            ParameterSampler(self.space, CANDIDATE_COUNT, random_state=0)
        )
        log_y, self.n_jobs = np.log1p(self.y), n_jobs
        self.folds = [
            (self.X.iloc[a], log_y[a], self.X.iloc[b], log_y[b])
            for a, b in CV.split(self.X)
        ]

    def measure(self, run):
        start = time.perf_counter()
        model, index = run()
        seconds = time.perf_counter() - start
        return seconds, rmsle(self.y_test, model.predict(self.X_test)), index

    def refit(self, params, tree_counts):
        params = {**params, self.count_name: round(np.mean(tree_counts))}
        return LogTargetRegressor(clone(self.model).set_params(**params)).fit(
            self.X, self.y
        )

    def run_ours(self):
        space = {f"regressor__{name}": values for name, values in self.space.items()}
        search = RMSLESearchCV(
            LogTargetRegressor(self.model),
            space,
            n_iter=CANDIDATE_COUNT,
            random_state=0,
            cv=CV,
            racing=True,
            early_stopping_rounds=STOPPING_ROUNDS,
            n_jobs=self.n_jobs,
        )
        return search.fit(self.X, self.y), search.best_index_

    def run_plain_loop(self):
        results = Parallel(self.n_jobs)(
            delayed(fit_fold)(self.model, params, *fold)
            for params in self.candidates
            for fold in self.folds
        )
        scores, counts = np.reshape(results, (CANDIDATE_COUNT, -1, 2)).transpose(
            2, 0, 1
        )
        self.cv_scores = scores.mean(axis=1)
        best = self.cv_scores.argmin()
        return self.refit(self.candidates[best], counts[best]), best

    def run_optuna(self, timeout=None):
        """Use the same candidates, or with a timeout let TPE propose them."""

        def objective(trial):
            params, results = {}, []
            for name, distribution in self.space.items():
                is_integer = distribution.dist.name == "randint"
                suggest = trial.suggest_int if is_integer else trial.suggest_float
                is_log = distribution.dist.name == "loguniform"
                params[name] = suggest(name, *distribution.support(), log=is_log)
            for step, fold in enumerate(self.folds):
                results.append(fit_fold(self.model, params, *fold))
                trial.report(np.mean(results, axis=0)[0], step)
                if step < len(self.folds) - 1 and trial.should_prune():
                    raise optuna.TrialPruned
            trial.set_user_attr("tree_counts", [count for _, count in results])
            return np.mean(results, axis=0)[0]

        sampler = optuna.samplers.TPESampler(seed=0)
        study = optuna.create_study(
            sampler=sampler, pruner=optuna.pruners.MedianPruner()
        )
        for params in () if timeout else self.candidates:
            study.enqueue_trial(params)
        study.optimize(
            objective, None if timeout else CANDIDATE_COUNT, timeout, self.n_jobs
        )
        best = study.best_trial
        return self.refit(best.params, best.user_attrs["tree_counts"]), best.number


def compare_library(library, table_names, n_jobs):
    has_optuna = library == "XGBoost"
    labels = ["Plain loop", "Optuna"][: 1 + has_optuna]
    scores = ["CV RMSLE of our winner", "Test RMSLE: plain loop", "TPE"][
        : 2 + has_optuna
    ]
    print_header(f"{library}, n_jobs={n_jobs}", "Ours", *labels, *scores)
    rows = []
    for name in table_names:
        experiment = Experiment(library, name, n_jobs)
        seconds, score, winner = experiment.measure(experiment.run_ours)
        plain_seconds, plain_score, _ = experiment.measure(experiment.run_plain_loop)
        speed_ups = [plain_seconds / seconds]
        ratios = [
            experiment.cv_scores[winner] / experiment.cv_scores.min(),
            score / plain_score,
        ]
        if has_optuna:
            speed_ups.append(experiment.measure(experiment.run_optuna)[0] / seconds)
            ratios.append(
                score
                / experiment.measure(partial(experiment.run_optuna, 2 * seconds))[1]
            )
        rows.append([*speed_ups, *ratios])
        print_row(name, format_duration(seconds), *format_cells(rows[-1], len(labels)))
    means = [compute_geometric_mean(column) for column in np.transpose(rows)]
    print_row("**geometric mean**", "", *format_cells(means, len(labels)))


def format_cells(values, speed_up_count):
    speed_ups, ratios = values[:speed_up_count], values[speed_up_count:]
    return [f"{v:.1f}x" for v in speed_ups] + [f"{v - 1:+.1%}" for v in ratios]


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--libraries", nargs="+", choices=SETUPS, default=list(SETUPS))
    parser.add_argument("--jobs", nargs="+", type=int, default=[1, 2])
    arguments = parse_arguments(__doc__, parser=parser)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    warnings.filterwarnings("ignore", category=UserWarning)
    for n_jobs in arguments.jobs:
        # Start the workers, and import the libraries in them.
        for library in arguments.libraries:
            model = LogTargetRegressor(
                clone(SETUPS[library][0]).set_params(**{SETUPS[library][2]: 2})
            )
            RMSLESearchCV(model, {}, cv=10, n_jobs=n_jobs).fit(*generate_counts(500))
        for library in arguments.libraries:
            compare_library(
                library, TABLE_NAMES[: None if arguments.full else 2], n_jobs
            )
