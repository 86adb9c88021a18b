"""From a file as someone saved it to the arrays that a search trains on."""
