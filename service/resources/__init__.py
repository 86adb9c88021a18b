"""Cores, memory and disk: what there is, and the limits on using it."""
