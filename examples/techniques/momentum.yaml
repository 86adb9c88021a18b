# Each step adds a share of the last one.
# foldwise run examples/churn.csv --spec examples/techniques/momentum.yaml
target: churned
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  optimizer: sgd
  momentum: [0, 0.5, 0.9]
