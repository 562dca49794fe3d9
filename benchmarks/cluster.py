"""Score 200M rows on small workers, and fit 20M against a manual log of the target."""

import os
from functools import partial
from operator import getitem

import dask.array as da
import numpy as np
import psutil
from common import (
    format_duration,
    generate_counts,
    measure_peak_megabytes,
    measure_seconds,
    parse_arguments,
    print_header,
    print_row,
    run_in_new_process,
)
from distributed import Client, LocalCluster, wait
from xgboost import XGBRegressor
from xgboost.dask import DaskXGBRegressor

from rmsle_trick import LogTargetRegressor, rmsle

ROWS, CHUNK, TREES = 20 * 10**6, 10**6, 30


def start_cluster(memory_limit):
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )


def get_processes(client):
    return [psutil.Process(), *map(psutil.Process, client.run(os.getpid).values())]


def compare_scoring(scale):
    print_header(
        "Rows", "`rmsle`", "The formula in Dask", "Client's peak MB", "A worker's"
    )
    with start_cluster("1GB") as cluster, Client(cluster) as client:
        rng = da.random.default_rng(0)
        for rows in (CHUNK, ROWS // scale, 10 * ROWS // scale):
            y = rng.lognormal(3, 1, rows, chunks=2 * CHUNK)
            p = y * rng.lognormal(0, 0.3, rows, chunks=2 * CHUNK)
            plain = da.sqrt(da.mean((da.log1p(p) - da.log1p(y)) ** 2))
            np.testing.assert_allclose(rmsle(y, p), plain.compute(), rtol=1e-12)
            _, peaks = measure_peak_megabytes(
                partial(rmsle, y, p), get_processes(client)
            )
            actual, reference = measure_seconds(
                partial(rmsle, y, p), plain.compute, repeat=5
            )
            memory = f"{peaks[0]:.0f}", f"{peaks[1:].max():.0f}"
            print_row(
                f"{rows:,}",
                format_duration(actual),
                format_duration(reference),
                *memory,
            )


def fit_model(model, X, y, wrapped):
    return LogTargetRegressor(model).fit(X, y) if wrapped else model.fit(X, np.log1p(y))


def fit_in_memory(wrapped, scale):
    call = partial(
        fit_model,
        XGBRegressor(n_estimators=TREES),
        *generate_counts(ROWS // scale),
        wrapped,
    )
    return measure_peak_megabytes(call, [psutil.Process()])


def fit_on_cluster(wrapped, scale):
    with start_cluster("8GB") as cluster, Client(cluster) as client:
        workers, X, y = sorted(client.nthreads()), [], []
        for i in range(ROWS // scale // CHUNK):
            part = client.submit(generate_counts, CHUNK, 10, i, workers=workers[i % 2])
            features, targets = (client.submit(getitem, part, k) for k in (0, 1))
            X.append(da.from_delayed(features, (CHUNK, 10), np.float32))
            y.append(da.from_delayed(targets, (CHUNK,), np.float64))
        X, y = client.persist([da.concatenate(X), da.concatenate(y)])
        wait([X, y])
        call = partial(fit_model, DaskXGBRegressor(n_estimators=TREES), X, y, wrapped)
        return measure_peak_megabytes(call, get_processes(client))


def compare_fits(scale):
    print_header(
        f"Fit, {ROWS // scale:,} rows", "Time", "Manual log", "Peak MB", "Manual log"
    )
    for label, function in (("in memory", fit_in_memory), ("cluster", fit_on_cluster)):
        runs = [
            run_in_new_process(function, wrapped, scale)
            for wrapped in (True, False) * 3
        ]
        pairs = np.array([(elapsed, peaks.sum()) for elapsed, peaks in runs])
        times, peaks = np.median(pairs.reshape(3, 2, 2), axis=0).T
        print_row(
            label, *map(format_duration, times), *(f"{peak:,.0f}" for peak in peaks)
        )


if __name__ == "__main__":
    scale = 1 if parse_arguments(__doc__).full else 10
    # A cluster sets OMP_NUM_THREADS=1 in the process that starts it.
    run_in_new_process(compare_scoring, scale)
    compare_fits(scale)
