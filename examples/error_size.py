"""How large is an RMSLE of 1.08 to 1.21 on building energy meters?

Data: ASHRAE Great Energy Predictor III, by Miller et al. (2020).
"""

from _table import read_tables
from sklearn.model_selection import cross_val_predict

from rmsle_trick import LogTargetRegressor, error_report, rmsle_mape_curve

(table,) = read_tables(
    "train.csv, or a sample of it, from https://kaggle.com/c/ashrae-energy-prediction"
)
table = table[["building_id", "meter", "meter_reading"]]
y = table["meter_reading"]

print("RMSLE 1.08 to 1.21 is")
print("  40% to 50% as published, with normal noise")
ax = None
for noise in ("normal", "lognormal"):
    curve = rmsle_mape_curve(y, noise=noise)
    low, high = curve.at([1.08, 1.21])
    print(f"  {low:.0%} to {high:.0%} {curve.metric.upper()} here, with {noise} noise")
    ax = curve.plot(ax)
ax.axvspan(1.08, 1.21, color="grey", alpha=0.2, label="RMSLE 1.08 to 1.21")

sample = table.sample(min(len(table), 200_000), random_state=0)
X, y = sample.drop(columns="meter_reading"), sample["meter_reading"]
real = error_report(y, cross_val_predict(LogTargetRegressor(), X, y))
print(f"A real model has RMSLE {real.rmsle:.2f} and WAPE {real.wape:.0%}")
ax.plot(real.rmsle, getattr(real, curve.metric), "ko", label="XGBoost, held out")
ax.legend()
ax.figure.savefig("error_size.png")
print("Saved error_size.png")
