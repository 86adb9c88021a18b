# foldwise run examples/churn.csv --spec examples/search.yaml
# churn.csv is made up: its rows were drawn from a formula.
target: churned
metric: auroc
search: {algorithm: tpe, trials: 30}
scheduler: asha
validation: {folds: 5}
space:
  learning_rate: {log_uniform: [0.0003, 0.1]}
  units: {log_int: [8, 128]}
  layers: [1, 2]
  l2: {log_uniform: [0.000001, 0.01]}
  optimizer: [adam, sgd]
  momentum: {uniform: [0.5, 0.95]}  # drawn only with sgd
