# A linear output, standardised or not, or a softmax over ranges.
# foldwise run examples/churn.csv --spec examples/techniques/targets.yaml
target: monthly_fee
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  target_encoding: [standard, none, bins]
  target_bins: 12
