"""Tune XGBoost for Kaggle's Bike Sharing Demand, and write a submission.

Data: Fanaee-T and Gama (2013).
"""

from _table import read_tables
from scipy.stats import loguniform, randint, uniform
from sklearn.model_selection import KFold
from xgboost import XGBRegressor

from rmsle_trick import LogTargetRegressor, RMSLESearchCV

train, test = read_tables(
    "https://www.kaggle.com/c/bike-sharing-demand", ["TRAIN", "TEST"]
)
X, y = train[test.columns], train["count"]  # The date and hour are text.

search = RMSLESearchCV(
    LogTargetRegressor(XGBRegressor(n_estimators=1000)),  # The upper limit.
    {
        "regressor__learning_rate": loguniform(0.05, 0.3),
        "regressor__max_depth": randint(3, 8),
        "regressor__subsample": uniform(0.6, 0.4),
        "regressor__colsample_bytree": uniform(0.6, 0.4),
    },
    n_iter=12,
    cv=KFold(shuffle=True, random_state=0),
    early_stopping_rounds=30,
    racing=True,
    random_state=0,
).fit(X, y)

print(f"Cross-validated RMSLE {-search.best_score_:.4f}, from {search.n_fits_} fits")
for name, value in search.best_params_.items():
    print(f"  {name} = {value:.3g}")
test[["datetime"]].assign(count=search.predict(test)).to_csv(
    "submission.csv", index=False
)
print("Saved submission.csv")
