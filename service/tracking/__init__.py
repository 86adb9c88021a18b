"""Copying the record to MLflow, and serving the home's own MLflow."""

# With tokens, the API passes calls under this path on to MLflow, and names their user.
MLFLOW_PATH, USER_HEADER = "/mlflow", "X-Foldwise-User"
