"""Optimizers and learning-rate schedules for stacked parameters."""
