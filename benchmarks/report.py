"""The error report and the curve against plain NumPy and scikit-learn."""

from functools import partial

import matplotlib
import numpy as np
from common import (
    format_duration,
    generate_counts,
    measure_allocated_megabytes,
    measure_seconds,
    parse_arguments,
    print_header,
    print_row,
)
from sklearn import metrics

from rmsle_trick import error_report, rmsle_mape_curve

matplotlib.use("Agg")


def compute_reference_report(y, p):
    errors = np.log1p(p) - np.log1p(y)
    losses = errors**2
    bands = np.searchsorted(np.quantile(p, [0.2, 0.4, 0.6, 0.8]), p)
    return (
        metrics.root_mean_squared_log_error(y, p),
        metrics.mean_absolute_error(y, p) / y.mean(),
        np.exp(np.quantile(np.abs(errors), [0.5, 0.9])),
        p.sum() / y.sum() - 1,
        [losses.sum(where=rows) / losses.sum() for rows in (y == 0, errors > 0)],
        [np.bincount(bands, values) for values in (None, losses, y, p)],
    )


def compute_reference_curve(y, levels):
    rng = np.random.default_rng(0)
    for level in levels:
        p = rng.normal(y, level * y)
        metrics.root_mean_squared_log_error(y, p.clip(0))
        np.abs(y - p).sum() / y.sum()


is_full = parse_arguments(__doc__).full
print_header(
    "Work", "Rows", "Ours", "Plain", "Speed-up", "Our extra MB", "Plain extra MB"
)
for rows in (1000, 20 * 10**6 if is_full else 2 * 10**6):
    y = generate_counts(rows, 3)[1]
    p = (y + 0.5) * np.random.default_rng(1).lognormal(0, 0.5, rows)
    for name, actual, plain, scale in (
        (
            "`error_report`",
            partial(error_report, y, p),
            partial(compute_reference_report, y, p),
            1,
        ),
        # Four of the plain loop's 100 levels are timed, and multiplied by 25.
        (
            "`rmsle_mape_curve`",
            partial(rmsle_mape_curve, y),
            partial(compute_reference_curve, y, [0.1, 0.4, 0.6, 0.9]),
            25,
        ),
    ):
        times = np.array(measure_seconds(actual, plain, repeat=3)) * (1, scale)
        memory = (
            f"{measure_allocated_megabytes(call):.1f}" for call in (actual, plain)
        )
        print_row(
            name,
            f"{rows:,}",
            *map(format_duration, times),
            f"{times[1] / times[0]:.1f}x",
            *memory,
        )
report = error_report(y, p)
(drawing,) = measure_seconds(lambda: report.plot()[0].figure.canvas.draw(), repeat=3)
print(f"\nDrawing the report of {rows:,} rows: {format_duration(drawing)}")
