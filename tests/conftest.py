import os
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, max_examples=60, deadline=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_directory():
    directory = os.environ.get("RMSLE_TRICK_DATA")
    if not directory:
        pytest.skip("set RMSLE_TRICK_DATA to the directory of public tables")
    return Path(directory).resolve()


@pytest.fixture
def regression_data():
    """400 rows of skewed counts, with three features."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = np.round(np.exp(4 + X[:, 0] - 0.5 * X[:, 1] + 0.3 * rng.normal(size=400)))
    return X, y


@pytest.fixture
def weights():
    return np.random.default_rng(1).uniform(0.1, 3, size=400)
