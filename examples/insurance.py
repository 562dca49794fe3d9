"""Reproduce a published model comparison on insurance charges.

Data: simulated, from Brett Lantz, Machine Learning with R, in PyCaret's row order.
"""

from _table import read_tables
from sklearn.model_selection import train_test_split

from rmsle_trick import compare_models, rmsle

(table,) = read_tables(
    "insurance.csv from the datasets directory of https://github.com/pycaret/pycaret"
)
table = table[["age", "sex", "bmi", "children", "smoker", "region", "charges"]]
X, y = table.drop(columns="charges"), table["charges"]
X_train, X_test, y_train, y_test = train_test_split(
    X, y, train_size=0.75, random_state=2233
)

board = compare_models(X_train, y_train, random_state=0)
print(board)
score = rmsle(y_test, board.best_estimator_.predict(X_test))
print(f"\nTest RMSLE of the winner: {score:.4f}")
print("Published (PyCaret): 0.4392 with the raw target, 0.4319 with the log target")
