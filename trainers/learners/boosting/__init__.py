"""Gradient-boosted trees, with LightGBM."""
