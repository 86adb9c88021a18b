"""The networks: the stacked MLP, the CNN and any `nn.Module`."""
