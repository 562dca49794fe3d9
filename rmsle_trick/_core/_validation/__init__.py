"""Checks of arrays, targets, weights and feature names."""
