"""The SQL record of datasets, jobs and trials."""
