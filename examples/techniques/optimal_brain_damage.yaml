# Remove the least salient weights, or whole units. See `weights` in the result.
# foldwise run examples/churn.csv --spec examples/techniques/optimal_brain_damage.yaml
target: churned
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  pruning: obd
  prune: [weights, units]
  prune_tolerance: 0.03
