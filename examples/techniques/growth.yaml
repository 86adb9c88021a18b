# Start from one unit, and add more while validation improves.
# foldwise run examples/churn.csv --spec examples/techniques/growth.yaml
target: churned
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  activation: tanh
  growth: true
