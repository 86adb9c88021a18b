# Scaled or binned numbers, fitted on each fold's training rows.
# foldwise run examples/churn.csv --spec examples/techniques/numbers.yaml
target: churned
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  number_encoding: [standard, robust, bins_one_hot, bins_thermometer, piecewise_linear]
  bins: 6
