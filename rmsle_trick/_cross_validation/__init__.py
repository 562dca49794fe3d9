"""Splits, shared fits and the fold executor."""
