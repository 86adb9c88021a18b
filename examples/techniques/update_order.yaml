# Incremental, mini-batch and true gradient descent. A full batch has no order to search.
# foldwise run examples/churn.csv --spec examples/techniques/update_order.yaml
target: churned
space:
  layers: 1
  units: 8
  activation: sigmoid
  optimizer: sgd
  learning_rate: 0.1
  batch_size: [1, 32, full]
  sampling: [shuffle, in_order, with_replacement]
  epochs: 20
