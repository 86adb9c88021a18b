"""The delivered model as an MLflow model that needs no Foldwise."""
