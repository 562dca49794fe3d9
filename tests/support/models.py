import pytest
from sklearn import impute

if "IterativeImputer" not in vars(impute):
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401


def create_imputer(regressor):
    return impute.IterativeImputer(regressor, tol=9)


def make_halving_pipeline(*steps):
    """Return an imbalanced-learn Pipeline that trains on every second row."""
    imblearn = pytest.importorskip("imblearn")
    sampler = imblearn.FunctionSampler(
        func=lambda X, y: (X[::2], y[::2]), validate=False
    )
    return imblearn.pipeline.make_pipeline(sampler, *steps)
