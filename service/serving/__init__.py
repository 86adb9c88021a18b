"""Predicting with a job's model, and exporting it."""
