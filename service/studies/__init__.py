"""Jobs that tune a user's own code: they have `objectives` and no dataset, and hand out trials."""
