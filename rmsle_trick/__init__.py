"""Fit, tune and explain regressors that are judged by RMSLE."""

from ._blend import LogBlendRegressor
from ._calibration import CalibratedLogRegressor
from ._cross_validation._time_series import GroupTimeSeriesSplit
from ._encoding import TableEncoder
from ._metrics import mape, rmsle, rmsle_scorer, wape
from ._regressor import LogTargetRegressor
from ._report._curve import ErrorCurve, rmsle_mape_curve
from ._report._errors import ErrorReport, SizeBand, error_report
from ._report._groups import GroupError
from ._search._compare import compare_models
from ._search._cv import RMSLESearchCV
from ._search._leaderboard import Entry, Leaderboard

__all__ = [
    "CalibratedLogRegressor",
    "Entry",
    "ErrorCurve",
    "ErrorReport",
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
    "mape",
    "rmsle",
    "rmsle_mape_curve",
    "rmsle_scorer",
    "wape",
]
