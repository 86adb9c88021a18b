# A learning rate for each weight, on the full batch.
# foldwise run examples/churn.csv --spec examples/techniques/delta_bar_delta.yaml
target: churned
space:
  layers: 1
  units: 4
  activation: tanh
  optimizer: delta_bar_delta
  learning_rate: 0.1
  dbd_kappa: [0.01, 0.1]
  dbd_gamma: [0.2, 0.5]
  dbd_beta: 0.7
  epochs: 300
