"""Networks with weights missing. A weight of exactly zero is one that is not there."""

import itertools
from collections.abc import Iterator

import torch
from torch import Tensor

from ..models.mlp import Layer, Mlp
from ..models.parameters import StackedParameters


def hidden_layers(network: Mlp) -> Iterator[tuple[Layer, Layer]]:
    """Each with the layer that its units feed."""
    return (pair for pair in itertools.pairwise(network.layers) if pair[0].is_hidden)


def is_heard(stack: StackedParameters, layer: Layer) -> Tensor:
    """(members, inputs): whether any weight of the layer still reads each input."""
    return (stack.views[layer.weight] != 0).any(dim=2)


def drop_unheard(network: Mlp, stack: StackedParameters) -> None:
    """Remove the weights into every unit that nothing reads."""
    for following, layer in itertools.pairwise(reversed(network.layers)):
        stack.views[layer.weight].mul_(is_heard(stack, following)[:, None])


def count_remaining(network: Mlp, stack: StackedParameters) -> Tensor:
    """(members,), with the biases of the outputs and of the units that are still read."""
    weights = (stack.vectors()[:, : network.layout.weight_count] != 0).sum(dim=1)
    units = sum(is_heard(stack, following).sum(dim=1) for _, following in hidden_layers(network))
    return weights + units + network.widths[-1]


def without_unheard_units(network: Mlp, stack: StackedParameters) -> dict[str, Tensor]:
    """The parameters, each layer only as wide as its widest member needs."""
    views = dict(stack.views)
    for layer, following in hidden_layers(network):
        heard = is_heard(stack, following)
        width = max(1, int(heard.sum(dim=1).max()))
        kept = heard.byte().argsort(dim=1, descending=True, stable=True)[:, :width]
        for name in filter(None, (layer.weight, layer.bias)):
            views[name] = torch.take_along_dim(views[name], kept[:, None], dim=2)
        views[following.weight] = torch.take_along_dim(views[following.weight], kept[..., None], 1)
    return views
