"""The training loop, which trains all of a trial's fold models at once."""
