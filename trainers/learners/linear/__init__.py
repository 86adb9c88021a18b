"""Linear and logistic regression with an elastic net penalty."""
