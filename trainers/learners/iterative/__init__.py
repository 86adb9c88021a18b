"""What LightGBM and the linear model share: fold models that train separately, step by step.

A learner supplies a `FoldModel`. `IterativeFit` does the rest: early stopping, deadlines,
checkpoints, the refit and the scores.
"""
