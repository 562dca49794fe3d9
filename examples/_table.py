"""Read the tables that an example's command line names."""

import sys
from pathlib import Path

import pandas as pd


def read_tables(source, names=("PATH",)):
    """Return each CSV file as a DataFrame, or exit saying where to get them."""
    paths = list(map(Path, sys.argv[1:]))
    if len(paths) != len(names) or not all(path.is_file() for path in paths):
        sys.exit(f"Usage: python {sys.argv[0]} {' '.join(names)}\nData: {source}")
    return [pd.read_csv(path) for path in paths]
