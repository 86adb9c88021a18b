"""From an uploaded file to the arrays that a job trains on."""
