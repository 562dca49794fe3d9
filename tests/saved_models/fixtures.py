"""Build one object of each stored class, and compute the outputs that must not change.

To add fixtures for a release, add its new classes here and run
`python fixtures.py OUTPUT_DIRECTORY`. Never rewrite an existing file: if it stops
loading, so do users' models.
"""

import json
import pickle
import sys
import zipfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import skops.io
from sklearn import clone
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from xgboost import XGBRegressor

import rmsle_trick as rt

ROW_COUNT = 700


def get_environment_name():
    """Return the dependency versions under which a stored file must open."""
    return "_".join(
        f"{name}-{'.'.join(version(name).split('.')[:2])}"
        for name in ("scikit-learn", "xgboost")
    )


def make_data():
    index = np.arange(ROW_COUNT)
    numeric = pd.DataFrame({"a": np.sin(index), "b": np.cos(index * 0.37)})
    city = np.array(["Bern", "Oslo", "Rome"])[index % 3]
    log_y = 4 + numeric.a - 0.5 * numeric.b + index % 3 + 0.2 * np.sin(index * 7.7)
    tables = {
        "numeric": numeric,
        "categorical": numeric.assign(city=pd.Categorical(city)),
        "text": numeric.assign(
            city=np.where(index % 11, city, None),
            day=pd.date_range("2020-01-01", periods=ROW_COUNT),
            b=numeric.b.where(index % 13 > 0),
        ),
    }
    tables["as read"] = tables["text"].assign(
        day=tables["text"].day.dt.strftime("%d/%m/%Y"),
        engine=[f"{1000 + i % 17} CC" for i in index],
        name=[f"{c} model {i % 97}" for c, i in zip(city, index, strict=True)],
        empty=None,
    )
    tables["panel"] = tables["as read"].assign(
        store=[f"store {i % 14}" for i in index],
        hours=[("4 or less", "5 hours", "10 or more")[i % 3] for i in index],
        serial=10**9 + index % 20,
    )
    return tables, np.expm1(log_y).to_numpy()


def build_objects():
    tables, y = make_data()
    X = tables["numeric"]
    linear = rt.LogTargetRegressor(Ridge())
    booster = rt.LogTargetRegressor(XGBRegressor(n_estimators=3, max_depth=2))
    default = rt.LogTargetRegressor().set_params(
        regressor__n_estimators=3, regressor__max_depth=2
    )
    grid = {"regressor__alpha": [1, 90]}
    table, few = tables["as read"], slice(60)
    board = rt.compare_models(tables["text"][few], y[few], cv=2, random_state=0)
    updated = rt.CalibratedLogRegressor(linear, cv=rt.GroupTimeSeriesSplit())
    updated.fit(X[:500], y[:500], groups=np.arange(500) // 20)
    panel = tables["panel"]
    grouped = rt.CalibratedLogRegressor(clone(default), by="store", random_state=0)
    grouped.fit(panel[:600], y[:600]).update(panel[600:], 1.2 * y[600:])
    # With enough rows to mask dates, and few trees to keep the files small.
    larger = rt.compare_models(tables["text"][:120], y[:120], cv=2, random_state=0)
    boosted = clone(larger.get_estimator("xgboost, shallow"))
    boosted.set_params(model__regressor__residual_model__n_estimators=3)
    return {
        "boosted_ridge": boosted.fit(tables["text"][:120], y[:120]),
        "grouped": grouped,
        "blend": board.get_estimator("blend"),
        "panel_encoder": rt.TableEncoder().fit(panel, y),
        "ridges": [board.get_estimator(f"ridge, {b}") for b in ("splines", "kernel")],
        "encoded": clone(default).fit(table, y),
        "encoder": rt.TableEncoder().fit(table, y),
        "updated": updated.update(X[500:], 1.2 * y[500:]),
        "groups": rt.error_report(y, y[::-1], by=table.city),
        "uncapped": rt.LogTargetRegressor(Ridge()).fit(X, y),
        "capped": rt.LogTargetRegressor(Ridge(), max_prediction="observed").fit(X, y),
        "default": default.fit(tables["categorical"], y),
        "margin": booster.fit(X, y, base_margin=4 + X.a),
        "calibrator": rt.CalibratedLogRegressor(linear, random_state=0).fit(X, y),
        "search": rt.RMSLESearchCV(linear, grid, racing=True).fit(X, y),
        "grid_search": GridSearchCV(linear, grid, scoring=rt.rmsle_scorer).fit(X, y),
        "leaderboard": board,
        "metrics": [rt.rmsle, rt.mape, rt.wape],
        "report": rt.error_report(y, y * np.exp(0.3 * X.b)),
        "curve": rt.rmsle_mape_curve(y, levels=[0, 0.1, 0.5]),
    }


def compute_outputs(objects):
    tables, y = make_data()
    X, y = tables["numeric"][:12], y[:12]
    calibrator, board = objects["calibrator"], objects["leaderboard"]
    report, curve = objects["report"], objects["curve"]
    outputs = {
        "uncapped": objects["uncapped"].predict(X * 50),
        "capped": objects["capped"].predict(X * 50),
        "coefficients": objects["capped"].coef_,
        "default": objects["default"].predict(tables["categorical"][:12]),
        "importances": objects["default"].feature_importances_,
        "margin": objects["margin"].predict(X, base_margin=4 + X.a),
        "calibrator": calibrator.predict(X),
        "mean": calibrator.predict_mean(X),
        "interval": calibrator.predict_interval(X),
        "quantile": calibrator.predict_quantile(X, 0.8),
        "search": objects["search"].predict(X),
        "search_score": [objects["search"].score(X, y), objects["search"].best_score_],
        "grid_search": objects["grid_search"].score(X, y),
        "leaderboard": board.best_estimator_.predict(tables["text"][:12]),
        "entries": [entry.rmsle for entry in board.entries],
        "metrics": [metric(y, y[::-1]) for metric in objects["metrics"]],
        "report": [report.rmsle, report.p90_factor, *report.by_size[0]],
        "curve": curve.at(0.2),
    }
    if "encoded" in objects:  # From release 0.2.
        table = tables["as read"][:12]
        blend = objects["blend"] if "blend" in objects else board.get_estimator("blend")
        outputs |= {
            "encoded": objects["encoded"].predict(table),
            "encoder": objects["encoder"].transform(table),
            "blend": blend.predict(tables["text"][:12]),
            "updated_mean": objects["updated"].predict_mean(X),
            "updated_interval": objects["updated"].predict_interval(X),
            "groups": [group.rmsle for group in objects["groups"].by_group],
        }
    if "grouped" in objects:  # From release 0.3.
        panel, grouped = tables["panel"][::60], objects["grouped"]
        unseen = panel.assign(store="new", day="01/01/2030", a=np.nan)
        outputs |= {
            "grouped_interval": grouped.predict_interval(panel),
            "grouped_total": grouped.predict_total(panel),
            "grouped_unseen": grouped.predict_mean(unseen),
            "panel_encoder": objects["panel_encoder"].transform(unseen),
            "ridges": [
                model.predict(tables["text"][:12]) for model in objects["ridges"]
            ],
        }
    if "boosted_ridge" in objects:  # From release 0.4.
        outputs["boosted_ridge"] = objects["boosted_ridge"].predict(
            tables["text"][::60]
        )
    return {name: np.asarray(value).tolist() for name, value in outputs.items()}


if __name__ == "__main__":
    stem = Path(sys.argv[1], get_environment_name())
    objects = build_objects()
    with open(f"{stem}.pickle", "xb") as file:
        pickle.dump(objects, file)
    skops.io.dump(objects, f"{stem}.skops", compression=zipfile.ZIP_DEFLATED)
    Path(f"{stem}.json").write_text(json.dumps(compute_outputs(objects)) + "\n")
