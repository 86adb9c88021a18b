# The lecture's two geometric ranges, with SGD.
# foldwise run examples/churn.csv --spec examples/techniques/comp135_random.yaml
target: churned
preset: comp135_random
search: {trials: 8}
