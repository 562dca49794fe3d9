"""explain_predictions against shap's model-agnostic explainer on the whole model.

Accuracy is the root mean squared distance, in log units, from Shapley values that shap
converges to. The peer gets the cheapest setting that is at least as close as ours.
"""

import time
import warnings
from functools import partial

import numpy as np
import pandas as pd
import shap
from common import (
    format_duration,
    measure_allocated_megabytes,
    parse_arguments,
    print_header,
    print_row,
)
from tables import read_table

from rmsle_trick import LogTargetRegressor, compare_models, explain_predictions

# (background rows, permutations), from the cheapest.
PEER_SETTINGS = (10, 1), (25, 1), (50, 1), (100, 1), (100, 2), (100, 4)
CONVERGED_PERMUTATION_COUNT = 8


def run_shap(model, X, background, permutation_count, seed=0):
    """Return log factors. shap gets row numbers, since it cannot mask text or dates."""
    table = pd.concat([background, X])

    def predict_logs(numbers):
        rows = zip(table, numbers.astype(int).T, strict=True)
        mixed = pd.DataFrame({name: table[name].array[r] for name, r in rows})
        return np.log1p(model.predict(mixed))

    numbers = np.outer(np.arange(len(table)), np.ones(table.shape[1]))
    explainer = shap.PermutationExplainer(
        predict_logs, numbers[: len(background)], seed=seed
    )
    count = permutation_count * (2 * table.shape[1] + 1)
    return explainer(
        numbers[len(background) :], max_evals=count, batch_size=count, silent=True
    ).values


def measure_cpu_seconds(call):
    start = time.process_time()
    return call(), time.process_time() - start


def compare_explainers(is_full):
    print_header(
        "Model",
        "Table",
        "Rows",
        "Ours",
        "Distance",
        "shap",
        "Distance",
        "Its background, permutations",
        "Speed-up",
    )
    for name in ("insurance", "kaggle bike", "used cars")[: 3 if is_full else 1]:
        X, y = read_table(name)
        background = X.sample(100, random_state=0)
        board = compare_models(X, y, random_state=0)
        for label, model, row_count in (
            ("default", LogTargetRegressor().fit(X, y), 500),
            ("blend", board.get_estimator("blend"), 200),
        ):
            rows = X.sample(row_count, random_state=1)
            checked = rows[:15]
            expected = run_shap(
                model, checked, background, CONVERGED_PERMUTATION_COUNT, seed=1
            )
            explanation, seconds = measure_cpu_seconds(
                partial(explain_predictions, model, rows, background=background)
            )
            distance = np.sqrt(
                np.mean((np.log(explanation.factors[:15].to_numpy()) - expected) ** 2)
            )
            for size, count in PEER_SETTINGS:
                peer_distance = np.sqrt(
                    np.mean(
                        (run_shap(model, checked, background[:size], count) - expected)
                        ** 2
                    )
                )
                if peer_distance <= distance:
                    break
            _, peer_seconds = measure_cpu_seconds(
                partial(run_shap, model, rows, background[:size], count)
            )
            print_row(
                label,
                name,
                row_count,
                format_duration(seconds),
                f"{distance:.4f}",
                format_duration(peer_seconds),
                f"{peer_distance:.4f}",
                f"{size}, {count}",
                f"{peer_seconds / seconds:.1f}x",
            )


def measure_memory(is_full):
    print_header("Rows, default model", "CPU time", "Result MB", "Extra MB besides")
    X, y = read_table("kaggle bike")
    model = LogTargetRegressor().fit(X, y)
    for row_count in (3000, 30_000):
        call = partial(
            explain_predictions,
            model,
            X.sample(row_count, replace=True, random_state=0),
        )
        peak, seconds = measure_cpu_seconds(partial(measure_allocated_megabytes, call))
        size = 8 * row_count * X.shape[1] / 1e6
        print_row(
            f"{row_count:,}",
            format_duration(seconds),
            f"{size:.1f}",
            f"{peak - size:.1f}",
        )


if __name__ == "__main__":
    arguments = parse_arguments(__doc__, (compare_explainers, measure_memory))
    warnings.filterwarnings("ignore", "Column .* holds numbers")
    for part in arguments.parts:
        part(arguments.full)
