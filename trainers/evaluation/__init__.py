"""Folds, metrics and model selection. They see only predictions, and need no torch."""
