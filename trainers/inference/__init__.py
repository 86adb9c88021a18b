"""The saved model, and predicting with it."""
