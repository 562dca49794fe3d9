import os
import signal
import threading
import time

import dask.array as da
import dask.dataframe as dd
import joblib
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from lightgbm import DaskLGBMRegressor
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold
from xgboost.callback import TrainingCallback
from xgboost.dask import DaskXGBRegressor

import rmsle_trick
from rmsle_trick import LogTargetRegressor, RMSLESearchCV, mape, rmsle, wape


def start_cluster():
    return LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
    )


@pytest.fixture(scope="module")
def client():
    with start_cluster() as cluster, Client(cluster) as client:
        yield client


def to_dask_array(values):
    return da.from_array(values, chunks=100)


def to_dask_frame(values):
    table = (
        pd.Series(values) if values.ndim == 1 else pd.DataFrame(values).add_prefix("c")
    )
    return dd.from_pandas(table, npartitions=4)


def to_unknown_chunks(values):
    """Chunks of unknown length, the second of them empty."""
    padded = np.insert(values, [100] * 100, 0, axis=0)
    keep = np.insert(np.ones(len(values), bool), [100] * 100, False)
    return to_dask_array(padded)[to_dask_array(keep)]


KINDS = {
    "array": to_dask_array,
    "frame": to_dask_frame,
    "unknown": to_unknown_chunks,
    "uneven": lambda v: to_dask_frame(v).repartition(npartitions=3),
    "shifted": lambda v: da.from_array(v, chunks=((10, 90, 250, 50), 1)[: v.ndim]),
    "numpy": np.asarray,
}


@pytest.mark.parametrize("metric", [rmsle, mape, wape])
@pytest.mark.parametrize(
    "kinds",
    [
        "array array",
        "frame frame",
        "unknown unknown",
        "frame shifted",
        "uneven unknown",
        "numpy frame",
    ],
)
def test_metrics_equal_those_in_memory(client, regression_data, weights, metric, kinds):
    first, second = (KINDS[kind] for kind in kinds.split())
    X, target = regression_data
    for y, p in ((target, target + 50 * X[:, 0]), (abs(X), X)):
        actual = metric(first(y), second(p), sample_weight=first(weights))
        assert type(actual) is float
        assert actual == pytest.approx(metric(y, p, sample_weight=weights), rel=1e-12)


def test_narrow_and_nullable_dtypes(client):
    y = pd.Series(np.arange(200), dtype="UInt8")
    assert (
        rmsle(dd.from_pandas(y, 2), to_dask_array(np.arange(200, dtype="uint8"))) == 0
    )


def test_a_metric_reads_each_block_once_and_on_a_worker(client, tmp_path):
    def record_read(block):
        with open(tmp_path / "reads", "a") as log:
            print(os.getpid(), file=log)
        return block

    y = da.ones(400, chunks=100).map_blocks(record_read, meta=np.empty(0))
    assert rmsle(y, 3 * y) == pytest.approx(np.log(2))
    readers = (tmp_path / "reads").read_text().split()
    assert len(readers) == 4
    assert str(os.getpid()) not in readers


@pytest.mark.parametrize("kind", [to_dask_array, to_dask_frame, to_unknown_chunks])
@pytest.mark.parametrize(("bad", "problem"), [(-1, "negative"), (np.nan, "missing")])
def test_an_invalid_target_in_the_last_partition(
    client, regression_data, kind, bad, problem
):
    X, y = regression_data
    y[[250, 399]] = bad
    message = f"has a {problem} value.* in 2 rows; the first is .* at position 250"
    with pytest.raises(ValueError, match=f"y_true {message}"):
        rmsle(kind(y), kind(X[:, 0]))
    y[250] = 1
    with pytest.raises(ValueError, match=f"y has a {problem} .* position 399"):
        LogTargetRegressor(DaskXGBRegressor()).fit(kind(X), kind(y))


def test_unequal_lengths_are_refused(client):
    with pytest.raises(ValueError, match="y_true: 400, y_pred: 399"):
        rmsle(to_dask_frame(np.ones(400)), to_dask_frame(np.ones(399)))


@pytest.mark.parametrize("kind", [to_dask_array, to_dask_frame, to_unknown_chunks])
def test_model_matches_a_manual_log(client, regression_data, weights, kind):
    # Fixed placement, because XGBoost's bins depend on which worker holds which rows.
    worker = next(iter(client.nthreads()))
    X, y, log_y, w = (
        client.persist(kind(v), workers=worker)
        for v in (
            regression_data[0],
            regression_data[1],
            np.log1p(regression_data[1]),
            weights,
        )
    )
    options = {"n_estimators": 8, "max_bin": 1024}
    reference = DaskXGBRegressor(**options).fit(
        X, log_y, sample_weight=w, eval_set=[(X, log_y)], verbose=False
    )
    model = LogTargetRegressor(DaskXGBRegressor(**options))
    model.fit(X, y, w, X_val=X, y_val=y + 0, verbose=False)
    predictions = model.predict(X)
    assert type(predictions) is type(y)
    assert predictions.dtype == np.float64
    expected = np.expm1(np.asarray(reference.predict(X).compute(), float))
    assert_allclose(predictions.compute(), expected, rtol=1e-5)
    score = model.regressor_.evals_result()["validation_0"]["rmse"][-1]
    assert rmsle_trick.rmsle_scorer(model, X, y) == pytest.approx(-score, rel=1e-5)


def test_both_workers_train(client, regression_data, tmp_path):
    class RecordProcess(TrainingCallback):
        def after_iteration(self, model, epoch, evals_log):
            (tmp_path / str(os.getpid())).touch()

    workers = sorted(client.nthreads())
    X, y = (
        da.concatenate(
            [
                client.persist(to_dask_array(half), workers=worker)
                for half, worker in zip(np.split(values, 2), workers, strict=True)
            ]
        )
        for values in (regression_data[0], regression_data[1].astype("uint16"))
    )
    booster = DaskXGBRegressor(n_estimators=20, callbacks=[RecordProcess()])
    model = LogTargetRegressor(booster, max_prediction=100).fit(X, y)
    process_ids = {int(path.name) for path in tmp_path.iterdir()}
    assert process_ids == set(client.run(os.getpid).values())
    assert_array_equal(model.predict(X).max().compute(), 100)
    assert rmsle(y.clip(0, 100), model.predict(X)) < 0.2


@pytest.mark.filterwarnings("ignore:Parameter n_jobs will be ignored")
def test_a_model_may_hold_its_client(client, regression_data):
    X, y = map(to_dask_array, regression_data)
    booster = DaskLGBMRegressor(client=client, n_estimators=30, verbose=-1)
    model = LogTargetRegressor(booster).fit(X, y)
    assert model.regressor_.client is client
    assert rmsle(y, model.predict(X)) < 0.5


def fail_if_computed(block):
    raise AssertionError("A Dask collection was computed.")


@pytest.mark.parametrize(
    "call",
    [
        lambda X, y: LogTargetRegressor().fit(X, np.ones(9)),
        lambda X, y: LogTargetRegressor().fit(np.eye(9), y),
        lambda X, y: LogTargetRegressor().fit(np.eye(9), np.ones(9), y),
        lambda X, y: LogTargetRegressor().fit(np.eye(9), np.ones(9), eval_set=[(X, y)]),
        lambda X, y: LogTargetRegressor(Ridge()).fit(np.eye(9), np.ones(9)).predict(X),
        lambda X, y: LogTargetRegressor(DaskXGBRegressor()).score(X, y),
        lambda X, y: RMSLESearchCV(Ridge(), {}).fit(X, np.ones(9)),
        lambda X, y: rmsle_trick.compare_models(np.eye(9), y),
        lambda X, y: rmsle_trick.CalibratedLogRegressor().fit(X, y),
        lambda X, y: rmsle_trick.error_report(y, y),
        lambda X, y: rmsle_trick.rmsle_mape_curve(y),
    ],
)
def test_everything_else_refuses_at_once(call):
    X = da.ones((9, 9)).map_blocks(fail_if_computed, meta=np.empty((0, 0)))
    with pytest.raises(TypeError, match="is a Dask collection"):
        call(X, X[:, 0])


class PickleCountingList(list):
    """Rows that count how often the client serialises them."""

    times = 0

    def __reduce__(self):
        PickleCountingList.times += 1
        return list, (list(self),)


@pytest.fixture
def drop_replicas_after_scatter(client, monkeypatch):
    """Run Dask's memory manager at the worst moment, instead of every two seconds."""
    scatter = client.scatter

    def scatter_and_drop(*args, **kwargs):
        future = scatter(*args, **kwargs)
        while len(client.who_has([future])[future.key]) > 1:
            client.amm.run_once()
        return future

    monkeypatch.setattr(client, "scatter", scatter_and_drop)
    client.amm.stop()
    yield
    client.amm.start()


@pytest.mark.usefixtures("drop_replicas_after_scatter")
@pytest.mark.parametrize("racing", [False, True])
def test_search_spreads_over_the_cluster_and_sends_data_once(
    client, regression_data, tmp_path, racing
):
    class ProcessRecorder(RegressorMixin, BaseEstimator):
        def __init__(self, alpha=1):
            self.alpha = alpha

        def fit(self, X, y):
            (tmp_path / str(os.getpid())).touch()
            time.sleep(0.05)
            self.model_ = Ridge(self.alpha).fit(X, y)
            return self

        def predict(self, X):
            return self.model_.predict(X)

    X, y = regression_data
    search = RMSLESearchCV(
        LogTargetRegressor(ProcessRecorder()),
        {"regressor__alpha": [1, 2, 3, 1e4]},
        cv=KFold(shuffle=True, random_state=0),
        racing=racing,
        refit=False,
    )
    PickleCountingList.times = 0
    with joblib.parallel_config(backend="dask"):
        scores = search.fit(PickleCountingList(X.tolist()), y).cv_results_[
            "mean_test_score"
        ]
    assert PickleCountingList.times == 1
    assert {int(p.name) for p in tmp_path.iterdir()} == set(
        client.run(os.getpid).values()
    )
    assert_allclose(scores, search.fit(X, y).cv_results_["mean_test_score"])


def test_compare_models_on_the_cluster(client, regression_data):
    with joblib.parallel_config(backend="dask"):
        spread = rmsle_trick.compare_models(*regression_data, [Ridge()], random_state=0)
    local = rmsle_trick.compare_models(*regression_data, [Ridge()], random_state=0)
    assert_allclose(spread.to_frame().rmsle, local.to_frame().rmsle)


def test_a_metric_survives_losing_a_worker(tmp_path):
    def delay_block(block):
        (tmp_path / f"{os.getpid()}-{block[0]}").touch()
        time.sleep(0.1)
        return block

    def stop_a_worker():
        while len(started := list(tmp_path.iterdir())) < 8:
            time.sleep(0.01)
        stopped.append(int(started[0].name.partition("-")[0]))
        os.kill(stopped[0], signal.SIGTERM)

    stopped, y = [], np.arange(3000.0)
    with start_cluster() as cluster, Client(cluster) as own:
        stopper = threading.Thread(target=stop_a_worker, daemon=True)
        stopper.start()
        actual = rmsle(
            to_dask_array(y).map_blocks(delay_block, meta=y[:0]), to_dask_array(y[::-1])
        )
        assert stopped[0] not in own.run(os.getpid).values()
    assert actual == pytest.approx(rmsle(y, y[::-1]), rel=1e-12)


def test_a_search_runs_on_a_cluster_of_one_thread(regression_data):
    search = RMSLESearchCV(Ridge(), {"alpha": [1, 100]})
    expected = search.fit(*regression_data).best_score_
    options = {"n_workers": 1, "threads_per_worker": 1, "dashboard_address": None}
    with Client(host="127.0.0.1", **options), joblib.parallel_config(backend="dask"):
        assert search.fit(*regression_data).best_score_ == expected


@pytest.mark.parametrize("kind", [to_dask_array, to_dask_frame])
@pytest.mark.parametrize("scale", [5e307, 5e-324])
def test_the_scale_of_lazy_weights_does_not_matter(client, kind, scale):
    y, p, w = (np.tile(v, 100) for v in ([1.0, 2, 3], [2.0, 2, 9], [1.0, 2, 3]))
    actual = rmsle(kind(y), kind(p), sample_weight=kind(w * scale))
    assert actual == pytest.approx(rmsle(y, p, sample_weight=w), rel=1e-12)
