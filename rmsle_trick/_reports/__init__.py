"""Saying what an RMSLE means."""
