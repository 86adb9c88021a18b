# Newton's method, which takes at most 1,000 weights, and its two cheaper relatives.
# foldwise run examples/churn.csv --spec examples/techniques/second_order.yaml
target: churned
space:
  layers: 1
  units: 4
  activation: tanh
  optimizer: [newton, levenberg_marquardt, lbfgs]
  damping: 0.1
  l2: 0.003
  epochs: 30
