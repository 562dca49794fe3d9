"""Write a submission for Kaggle's House Prices. Data: De Cock (2011)."""

from _table import read_tables

from rmsle_trick import compare_models

train, test = read_tables(
    "https://www.kaggle.com/c/house-prices-advanced-regression-techniques",
    ["TRAIN", "TEST"],
)
board = compare_models(
    train.drop(columns="SalePrice"), train["SalePrice"], random_state=0
)
print(board)
submission = test[["Id"]].assign(SalePrice=board.best_estimator_.predict(test))
submission.to_csv("submission.csv", index=False)
print("Saved submission.csv")
