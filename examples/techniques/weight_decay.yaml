# Three ways to keep weights small: in the loss, in the step, and AdamW's.
# foldwise run examples/churn.csv --spec examples/techniques/weight_decay.yaml
target: churned
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  l2: [0, 0.01]
  weight_decay: [0, 0.003]
  optimizer: [adam, adamw]
  adamw_decay: 0.3
