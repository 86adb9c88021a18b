"""The pages: a job's report, and the list of jobs."""
