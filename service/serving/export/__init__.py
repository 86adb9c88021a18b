"""Exporting a model in MLflow's format, to load without Foldwise."""
