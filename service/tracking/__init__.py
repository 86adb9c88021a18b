"""Copying the record to MLflow."""
