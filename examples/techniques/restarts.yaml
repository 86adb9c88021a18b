# Several starts for each fold, of which validation picks one.
# foldwise run examples/churn.csv --spec examples/techniques/restarts.yaml
target: churned
space:
  layers: 1
  units: 4
  activation: tanh
  learning_rate: 0.02
  restarts: [0, 7]
