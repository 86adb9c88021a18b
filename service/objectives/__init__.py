"""Running a user's function or command for one trial. Neither ever arrives over REST."""
