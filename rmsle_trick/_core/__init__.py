"""The wrapper, the metrics, input checks and the fit parameters of each booster."""
