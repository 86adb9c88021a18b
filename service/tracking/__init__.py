"""Logging jobs and trials to MLflow, and running the built-in MLflow server."""

# With tokens, the API proxies this path to MLflow, and names the user in this header.
MLFLOW_PATH, USER_HEADER = "/mlflow", "X-Foldwise-User"
