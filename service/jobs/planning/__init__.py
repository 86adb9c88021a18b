"""From a request to a job that is known to be able to run."""
