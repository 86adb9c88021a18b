# Earlier sigmoid layers get smaller gradients, so they are given larger rates.
# foldwise run examples/churn.csv --spec examples/techniques/layer_rates.yaml
target: churned
space:
  layers: 2
  units: 8
  activation: sigmoid
  optimizer: sgd
  learning_rate: 0.3
  layer_rate_ratio: [1, 2, 4]
  patience: 30
