# Ways to draw the first weights. The scale is searched only where it applies.
# foldwise run examples/churn.csv --spec examples/techniques/initial_weights.yaml
target: churned
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  init: [fan_in, he, xavier, normal, uniform]
  init_scale: [0.1, 1]
