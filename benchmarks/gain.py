"""How much the trick lowers the RMSLE of a default XGBoost, table by table."""

from common import (
    parse_arguments,
    print_header,
    print_row,
)
from tables import read_prepared_table
from xgboost import XGBRegressor

from rmsle_trick import compare_models

MODELS = {
    "plain": XGBRegressor(enable_categorical=True),
    "poisson": XGBRegressor(enable_categorical=True, objective="count:poisson"),
}

parse_arguments(__doc__)
print_header(
    "Table", "Raw target", "Log target", "Gain", "Raw, `count:poisson`", "Constant"
)
for name in (
    "bike",
    "seoul",
    "king county",
    "ashrae",
    "insurance",
    "medexp",
    "diamonds",
    "txhousing",
):
    board = compare_models(*read_prepared_table(name), MODELS, random_state=0)
    scores = {entry[:2]: entry.rmsle for entry in board.entries}
    raw, log = scores["plain", "raw"], scores["plain", "log"]
    others = scores["poisson", "raw"], scores["best constant", "log"]
    print_row(
        name,
        f"{raw:.3f}",
        f"{log:.3f}",
        f"{1 - log / raw:.0%}",
        *(f"{v:.3f}" for v in others),
    )
