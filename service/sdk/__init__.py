"""The Python client and the scikit-learn estimators."""
