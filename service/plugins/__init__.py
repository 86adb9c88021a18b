"""Custom models: finding them, reading their hyperparameters, and archiving their code."""
