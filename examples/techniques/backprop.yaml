# Sigmoid units and squared error, beside log loss.
# foldwise run examples/churn.csv --spec examples/techniques/backprop.yaml
target: churned
space:
  layers: 1
  units: 8
  activation: sigmoid
  loss: [squared_error, log_loss]
  optimizer: sgd
  learning_rate: [0.3, 1]
  patience: 30
