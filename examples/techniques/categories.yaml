# One-hot or learned vectors. The ordered column gets a thermometer code either way.
# foldwise run examples/churn.csv --spec examples/techniques/categories.yaml
target: churned
columns:
  plan: {kind: category, order: [basic, plus, family]}
space:
  layers: 1
  units: 32
  learning_rate: 0.01
  category_encoding: [one_hot, embedding]
  embedding_size: 2
