"""The `foldwise` command."""
