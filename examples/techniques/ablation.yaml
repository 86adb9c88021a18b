# Remove the weights without which the loss rises least.
# foldwise run examples/churn.csv --spec examples/techniques/ablation.yaml
target: churned
space:
  layers: 1
  units: 8
  learning_rate: 0.01
  pruning: ablation
  prune_tolerance: 0.03
