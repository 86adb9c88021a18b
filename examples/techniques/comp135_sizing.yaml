# Widths up from the number of inputs, depths from 1, and L2.
# foldwise run examples/churn.csv --spec examples/techniques/comp135_sizing.yaml
target: churned
preset: comp135_sizing
