"""The training loop, which trains all of a trial's fold models at once.

A trial has one model for each fold and restart, and model m belongs to fold m % folds. An argument
named `models` holds such indices, and `rows` is then (models, rows): row indices for each.
"""
