"""Everything in the runner that calls Ray."""
