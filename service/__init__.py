"""Jobs: the API, the store, the runner on Ray Tune, MLflow tracking and the command line."""
