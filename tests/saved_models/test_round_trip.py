import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV

from rmsle_trick import (
    CalibratedLogRegressor,
    LogTargetRegressor,
    RMSLESearchCV,
    compare_models,
    rmsle_scorer,
)

# format: (save, the code that loads `path` in another process)
FORMATS = {
    "pickle": (
        lambda value, path: path.write_bytes(pickle.dumps(value)),
        "import pickle; models = pickle.load(open(path, 'rb'))",
    ),
    "joblib": (joblib.dump, "import joblib; models = joblib.load(path)"),
    "skops": (
        skops.io.dump,
        "import skops.io as io; "
        "models = io.load(path, trusted=io.get_untrusted_types(file=path))",
    ),
}
PREDICT = """
import numpy as np, pandas as pd
X = pd.read_pickle("X.pickle")
np.save("out", [m.predict(X) for m in models] + [models[0].predict_quantile(X, 0.9)])
"""


@pytest.mark.parametrize("name", FORMATS)
def test_models_predict_the_same_in_a_new_process(regression_data, tmp_path, name):
    X, y = pd.DataFrame(regression_data[0], columns=list("abc")), regression_data[1]
    linear = LogTargetRegressor(Ridge(), max_prediction="observed")
    models = [
        CalibratedLogRegressor(linear).fit(X, y),
        linear.fit(X, y),
        LogTargetRegressor().fit(X, y),
        GridSearchCV(linear, {}, scoring=rmsle_scorer).fit(X, y),
        RMSLESearchCV(linear, {"regressor__alpha": [1, 9]}).fit(X, y),
        compare_models(X[:80], y[:80], cv=2, random_state=0).best_estimator_,
    ]
    save, load = FORMATS[name]
    save(models, tmp_path / "models")
    X.to_pickle(tmp_path / "X.pickle")
    code = f"path = 'models'; {load}{PREDICT}"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    expected = [m.predict(X) for m in models] + [models[0].predict_quantile(X, 0.9)]
    assert_array_equal(np.load(tmp_path / "out.npy"), expected)
