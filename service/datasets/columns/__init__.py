"""Inferring what each column holds, and how a model should use it."""
