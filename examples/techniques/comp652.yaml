# Small sigmoid networks with small initial weights and momentum.
# foldwise run examples/churn.csv --spec examples/techniques/comp652.yaml
target: churned
preset: comp652
search: {trials: 12}
