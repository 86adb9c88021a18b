# One split: a fifth to validate and a fifth to test.
# foldwise run examples/churn.csv --spec examples/techniques/fixed_validation.yaml
target: churned
validation: {fixed: 0.2}
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  l2: [0, 0.001, 0.01]
