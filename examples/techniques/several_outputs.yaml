# One network for two numeric targets.
# foldwise run examples/churn.csv --spec examples/techniques/several_outputs.yaml
target: [monthly_fee, weekly_hours]
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  l2: [0, 0.001]
