"""The networks: the MLP, the CNN and any `nn.Module`.

A trial's fold models are stacked, so that the first axis of each tensor is the model.
"""
