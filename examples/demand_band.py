"""Fit on 2011's bike demand, and keep a 90% band on 2012's growth by weekly updates.

Data: UCI Bike Sharing, by Fanaee-T and Gama (2013).
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from _table import read_tables

from rmsle_trick import CalibratedLogRegressor, GroupTimeSeriesSplit

FEATURES = "mnth hr weekday workingday weathersit temp hum windspeed".split()

(table,) = read_tables(
    "hour.csv from https://archive.ics.uci.edu/dataset/275/bike+sharing+dataset"
)
table["day"] = pd.to_datetime(table["dteday"])
table["week"] = table["day"].dt.to_period("W")
train, test = table[table["yr"] == 0], table[table["yr"] == 1].copy()

model = CalibratedLogRegressor(cv=GroupTimeSeriesSplit())
model.fit(train[FEATURES], train["cnt"], groups=train["week"])


def predict_band(rows):
    return np.c_[model.predict_interval(rows, 0.9), model.predict_mean(rows)]


bands = {"without updates": predict_band(test)}
weekly_bands = []
for _, week in test.groupby("week"):
    weekly_bands.append(predict_band(week))
    model.update(week, week["cnt"])
bands["updated weekly"] = np.concatenate(weekly_bands)

# The plot shows one hour of each working day: the evening peak.
actual = test["cnt"].to_numpy()
is_shown = ((test["hr"] == 17) & (test["workingday"] == 1)).to_numpy()
days = test["day"][is_shown]
figure, axes = plt.subplots(
    2, sharex=True, sharey=True, figsize=(10, 6), layout="constrained"
)
print(f"{'':<16} covered   total")
for ax, (name, band) in zip(axes, bands.items(), strict=True):
    low, high, mean = band.T
    coverage = np.mean((low <= actual) & (actual <= high))
    print(f"{name:<16} {coverage:7.0%} {mean.sum() / actual.sum() - 1:+7.1%}")
    ax.fill_between(
        days, low[is_shown], high[is_shown], alpha=0.3, label="90% interval"
    )
    ax.plot(days, mean[is_shown], linewidth=1, label="expected")
    ax.plot(days, actual[is_shown], "k.", markersize=4, label="actual")
    ax.set(title=name.capitalize(), ylabel="Rentals from 17:00 to 18:00")
axes[0].legend(ncols=3, loc="upper left")
axes[1].set_xlabel("Working days of 2012")
figure.savefig("demand_band.png")
print("Saved demand_band.png")
