# A network for each row. The job's hard examples are then every row's own test.
# foldwise run examples/churn.csv --spec examples/techniques/leave_one_out.yaml
target: churned
validation: {folds: leave_one_out}
space:
  layers: 0
  learning_rate: 0.05
  batch_size: 256
  epochs: 15
