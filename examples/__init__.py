"""Whole jobs, each runnable as ``python -m examples.NAME``."""
