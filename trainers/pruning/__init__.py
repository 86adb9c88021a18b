"""Growing and pruning networks."""
