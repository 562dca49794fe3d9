"""Timing and printing, shared by the benchmarks."""

import argparse
import multiprocessing
import os
import platform
import threading
import time
import tracemalloc
from concurrent.futures import ProcessPoolExecutor
from importlib.metadata import version

import numpy as np


def generate_counts(rows, features=10, seed=0):
    """Return float32 features and skewed counts that depend on them."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, features), dtype=np.float32)
    signal = 3 + X[:, 0] + np.sin(2 * X[:, 1]) + 0.3 * X[:, 2] * X[:, -1]
    return X, np.floor(np.exp(signal + 0.4 * rng.standard_normal(rows)))


def measure_seconds(*calls, repeat=7, number=1):
    """Time the calls in turn, `repeat` times over, and return the best of each."""
    best = [np.inf] * len(calls)
    for _ in range(repeat):
        for i, call in enumerate(calls):
            start = time.perf_counter()
            for _ in range(number):
                call()
            best[i] = min(best[i], (time.perf_counter() - start) / number)
    return best


def measure_allocated_megabytes(call):
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def measure_peak_megabytes(call, processes):
    """Return the call's seconds, and each process's peak resident memory during it."""
    peaks, done = np.zeros(len(processes)), threading.Event()

    def watch():
        while not done.wait(0.01):
            np.maximum(peaks, [p.memory_info().rss for p in processes], out=peaks)

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    (elapsed,) = measure_seconds(call, repeat=1)
    done.set()
    watcher.join()
    return elapsed, peaks / 1e6


def run_in_new_process(function, *arguments):
    """Call the function where nothing before it has used memory."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def compute_interval_score(y, bounds):
    """Return Winkler's score of 90% intervals: the width plus 20 times any miss."""
    low, high = bounds.T
    return np.mean(high - low + 20 * ((low - y).clip(0) + (y - high).clip(0)))


def compute_geometric_mean(values):
    return float(np.exp(np.mean(np.log(values))))


def format_duration(value):
    if value >= 1000:
        return f"{value / 60:.0f} min"
    for unit, size in (("s", 1), ("ms", 1e-3)):
        if abs(value) >= size:
            return f"{value / size:.3g} {unit}"
    return f"{value * 1e6:.3g} µs"


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_header(*cells):
    print()
    print_row(*cells)
    print("|" + "---|" * len(cells))


def parse_arguments(description, parts=(), parser=None):
    """Print the environment, and return `full` and the selected `parts`."""
    parser = parser or argparse.ArgumentParser()
    parser.description = description
    parser.add_argument("--full", action="store_true", help="use the full sizes")
    by_name = {part.__name__: part for part in parts}
    if by_name:
        parser.add_argument("--parts", nargs="+", choices=by_name, default=by_name)
    arguments = parser.parse_args()
    arguments.parts = [by_name[name] for name in getattr(arguments, "parts", ())]
    names = ["numpy", "scikit-learn", "xgboost"]
    libraries = ", ".join(f"{name} {version(name)}" for name in names)
    print(f"Python {platform.python_version()}, {libraries}, {os.cpu_count()} cores")
    return arguments
