from copy import deepcopy

from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from rmsle_trick import RMSLESearchCV, rmsle_scorer


def assert_same_results(actual, expected, compare_ranks=True):
    assert list(actual) == list(expected)
    assert actual["params"] == expected["params"]
    for key in actual:
        if key.startswith("param_"):
            assert actual[key].tolist() == expected[key].tolist()
        elif key.startswith("rank_") and not compare_ranks:
            continue
        elif "_test_" in key or "_train_" in key:
            assert_allclose(
                actual[key], expected[key], rtol=1e-9, atol=1e-6, err_msg=key
            )


def assert_same_search(estimator, grid, X, y, cv=2, n_jobs=None, **params):
    """Run both searches, compare all that they share, and return ours."""
    search = RMSLESearchCV(estimator, grid, cv=cv, n_jobs=n_jobs, error_score="raise")
    reference = GridSearchCV(deepcopy(estimator), grid, cv=cv, scoring=rmsle_scorer)
    assert_same_results(
        *(s.fit(X, y, **params).cv_results_ for s in (search, reference))
    )
    assert search.best_params_ == reference.best_params_
    assert_allclose(search.best_score_, reference.best_score_, atol=1e-6)
    assert_array_equal(search.predict(X), reference.predict(X))
    assert search.score(X, y) == reference.score(X, y)
    return search
