"""Fit, tune and explain regressors that are judged by RMSLE."""

from . import _compat  # noqa: F401
from ._comparison._blend import LogBlendRegressor
from ._comparison._compare import compare_models
from ._comparison._leaderboard import Entry, Leaderboard
from ._core._metrics import mape, rmsle, rmsle_scorer, wape
from ._core._regressor import LogTargetRegressor
from ._cross_validation._time_series import GroupTimeSeriesSplit
from ._reports._curve import ErrorCurve, rmsle_mape_curve
from ._reports._errors import ErrorReport, SizeBand, error_report
from ._reports._explanation import Explanation, explain_predictions
from ._reports._groups import GroupError
from ._tables import TableEncoder
from ._tuning._search import RMSLESearchCV
from ._uncertainty._calibration import CalibratedLogRegressor

__all__ = [
    "CalibratedLogRegressor",
    "Entry",
    "ErrorCurve",
    "ErrorReport",
    "Explanation",
    "GroupError",
    "GroupTimeSeriesSplit",
    "Leaderboard",
    "LogBlendRegressor",
    "LogTargetRegressor",
    "RMSLESearchCV",
    "SizeBand",
    "TableEncoder",
    "compare_models",
    "error_report",
    "explain_predictions",
    "mape",
    "rmsle",
    "rmsle_mape_curve",
    "rmsle_scorer",
    "wape",
]
