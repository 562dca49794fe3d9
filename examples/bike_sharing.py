"""Reproduce a published bike-sharing experiment: raw target against log target.

Data: UCI Bike Sharing, by Fanaee-T and Gama (2013).
"""

import numpy as np
import pandas as pd
from _table import read_tables
from sklearn.model_selection import KFold
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, RMSLESearchCV, rmsle

FEATURES = "season workingday weather temp humidity windspeed hour weekday year".split()
GRID = {
    "n_estimators": [50, 100, 150],
    "max_depth": [1, 2, 3],
    "learning_rate": [0.3, 0.4],
    "colsample_bytree": [0.6, 0.8],
    "subsample": [0.5, 0.75, 1],
}

(table,) = read_tables(
    "hour.csv from https://archive.ics.uci.edu/dataset/275/bike+sharing+dataset, or "
    "train.csv from https://www.kaggle.com/c/bike-sharing-demand"
)
if "datetime" not in table:
    # Kaggle's file holds the first 19 days of each month of UCI's, under other names.
    table["datetime"] = pd.to_datetime(table["dteday"]) + pd.to_timedelta(
        table["hr"], "h"
    )
    table = table[table["datetime"].dt.day <= 19].rename(
        columns={"weathersit": "weather", "hum": "humidity", "cnt": "count"}
    )
# The published features: the hour, the weekday and the year, but no other date part.
time = pd.to_datetime(table["datetime"]).dt
table = table.assign(hour=time.hour, weekday=(time.day_of_week + 1) % 7, year=time.year)
if len(table) != 10_886:
    raise SystemExit(f"Expected 10,886 rows for days 1 to 19; found {len(table):,}.")
train, test = table[:9000], table[9000:]


def compute_test_rmsle(use_log, seed):
    model, grid = XGBRegressor(random_state=seed), GRID
    if use_log:
        model = LogTargetRegressor(model)
        grid = {f"regressor__{name}": values for name, values in GRID.items()}
    cv = KFold(5, shuffle=True, random_state=seed)
    search = RMSLESearchCV(model, grid, cv=cv, racing=True)
    search.fit(train[FEATURES], train["count"])
    return rmsle(test["count"], search.predict(test[FEATURES]))


print("Test RMSLE   published   ours (median)   seeds 0 to 2")
for name, published in (("raw target", 0.693), ("log target", 0.351)):
    scores = [compute_test_rmsle(name == "log target", seed) for seed in range(3)]
    seed_scores = " ".join(f"{score:.3f}" for score in scores)
    print(f"{name}   {published:9.3f}   {np.median(scores):13.3f}   {seed_scores}")
print("The published raw model was chosen by RMSE; ours are all chosen by RMSLE.")
