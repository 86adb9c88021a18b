"""Network inputs, fitted on each fold's training rows: scaling, one-hot, n-grams."""
