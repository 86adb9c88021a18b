# The lecture's grid of five learning rates and six widths.
# foldwise run examples/churn.csv --spec examples/techniques/comp135_grid.yaml
target: churned
preset: comp135_grid
