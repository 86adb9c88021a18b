"""Hyperparameter search for tables."""
