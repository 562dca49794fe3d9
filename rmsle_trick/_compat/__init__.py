"""What loading the files of earlier releases needs, and nothing else."""

import sys
from importlib import import_module

# Maps each module that a saved file names, and its parent package, to today's.
_MOVED_MODULES = {
    "_blend": "_comparison._blend",
    "_calibration": "_uncertainty._calibration",
    "_encoding": "_tables",
    "_encoding._base": "_tables._base",
    "_encoding._categories": "_tables._categories",
    "_encoding._dates": "_tables._dates",
    "_encoding._numbers": "_tables._numbers",
    "_encoding._scaling": "_tables._scaling",
    "_encoding._table": "_tables._table",
    "_encoding._text": "_tables._text",
    "_metrics": "_core._metrics",
    "_regressor": "_core._regressor",
    "_report": "_reports",
    "_report._curve": "_reports._curve",
    "_report._errors": "_reports._errors",
    "_report._groups": "_reports._groups",
    "_search": "_tuning",
    "_search._cv": "_tuning._search",
    "_search._encoder": "_compat._encoder",
    "_search._leaderboard": "_comparison._leaderboard",
    "_search._ridge": "_comparison._ridge",
}

for old, new in _MOVED_MODULES.items():
    sys.modules[f"rmsle_trick.{old}"] = import_module(f"rmsle_trick.{new}")
