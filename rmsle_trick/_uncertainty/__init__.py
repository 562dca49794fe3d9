"""The statistics behind CalibratedLogRegressor."""
