"""Sparse MLPs. A weight of exactly zero is pruned, and a unit with no outgoing weight is dead."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from ..models.mlp import Layer, Mlp
from ..models.parameters import StackedParameters


def hidden_layers(mlp: Mlp) -> Iterator[tuple[Layer, Layer]]:
    """Yield each hidden layer with the layer after it."""
    return (pair for pair in itertools.pairwise(mlp.layers) if pair[0].is_hidden)


def is_connected(params: StackedParameters, layer: Layer) -> Tensor:
    """Return (models, inputs): whether each input of the layer still has a weight."""
    return (params.views[layer.weight] != 0).any(dim=2)


def zero_dead_units(mlp: Mlp, params: StackedParameters) -> None:
    """Prune the incoming weights of every dead unit."""
    for following, layer in itertools.pairwise(reversed(mlp.layers)):
        params.views[layer.weight].mul_(is_connected(params, following)[:, None])


def count_remaining(mlp: Mlp, params: StackedParameters) -> Tensor:
    """Count each model's weights, with the biases of its outputs and live units."""
    weights = (params.vectors()[:, : mlp.layout.weight_count] != 0).sum(dim=1)
    units = sum(is_connected(params, following).sum(dim=1) for _, following in hidden_layers(mlp))
    return weights + units + mlp.widths[-1]


def without_dead_units(mlp: Mlp, params: StackedParameters) -> dict[str, Tensor]:
    """Return the parameters with each layer narrowed to the most live units of any model."""
    views = dict(params.views)
    for layer, following in hidden_layers(mlp):
        is_alive = is_connected(params, following)
        width = max(1, int(is_alive.sum(dim=1).max()))
        kept = is_alive.byte().argsort(dim=1, descending=True, stable=True)[:, :width]
        for name in filter(None, (layer.weight, layer.bias)):
            views[name] = torch.take_along_dim(views[name], kept[:, None], dim=2)
        views[following.weight] = torch.take_along_dim(views[following.weight], kept[..., None], 1)
    return views
