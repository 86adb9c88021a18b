"""The runner of `foldwise tune` and `foldwise.tune`, which runs one study on its user's code."""
