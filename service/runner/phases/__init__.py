"""The phases of a job: the search, the baselines and the refit."""
