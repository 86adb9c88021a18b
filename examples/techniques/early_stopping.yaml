# Each fold stops on its own validation rows, and its best weights come back.
# foldwise run examples/churn.csv --spec examples/techniques/early_stopping.yaml
target: churned
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  patience: [2, 10, null]
