"""The weights that members start from. Those of a member's padding are zero."""

from collections.abc import Sequence

import numpy as np
import torch

from .arrays import Arrays, section
from .config import MOST_WEIGHTS, TrainConfig
from .data import Floats
from .modules import BadModule, ModuleNetwork
from .passes import Passes
from .stack import Stack


def drawn_weights(
    config: TrainConfig, passes: Passes, streams: Sequence[np.random.Generator]
) -> Stack:
    """Each member draws from its own stream: shared initial weights flatter the test scores."""
    network, widths = passes.network, passes.encoder.widths
    if (total := passes.weights * len(streams)) > MOST_WEIGHTS and config.model != "mlp":
        # Planning cannot know the size of a user's own model.
        raise BadModule(
            f"The model has {total:,} weights over a trial's {len(streams)} networks, and the "
            f"limit is {MOST_WEIGHTS:,}. Make it smaller, or use fewer folds or restarts."
        )
    stack = Stack(network.layout, len(streams), passes.device)
    for member, random in enumerate(streams):
        if isinstance(network, ModuleNetwork):
            for name, tensor in network.drawn(int(random.integers(2**32))).items():
                stack.views[name][member] = tensor
            continue
        rotation, mlp = member % len(widths), passes.mlp
        fan_in = widths[rotation]
        for (weight, bias, _, _), fan_out in zip(mlp.layers, mlp.widths[1:], strict=True):
            if bias:
                drawn = torch.from_numpy(_layer(config, fan_in, fan_out, random))
                stack.views[bias][member], matrix = drawn[:1], drawn[1:]
            else:
                wiring = passes.wirings[rotation]
                is_level = wiring.sum(axis=0, keepdims=True) > 1
                vectors = np.where(is_level, random.standard_normal(wiring.shape), 1)
                matrix = torch.from_numpy(vectors * wiring)
            stack.views[weight][member, :fan_in, : matrix.shape[1]] = matrix
            fan_in = matrix.shape[1]
    return stack


def earlier_weights(passes: Passes, networks: Arrays) -> Stack:
    """An outcome's networks, with zeros for the units that they have lost."""
    stack = Stack(passes.network.layout, len(passes.encoder.widths), passes.device)
    for name, array in section(networks, "parameters").items():
        stack.views[name][:, : array.shape[1], : array.shape[2]] = torch.tensor(array)
    return stack


def _layer(config: TrainConfig, fan_in: int, fan_out: int, random: np.random.Generator) -> Floats:
    """(1 + fan_in, fan_out): the biases, then the weights."""
    shape, root = (1 + fan_in, fan_out), max(1, fan_in) ** 0.5
    if config.init in ("he", "normal"):
        drawn = random.standard_normal(shape, dtype=np.float32)
    else:
        drawn = 2 * random.random(shape, dtype=np.float32) - 1
    if config.init == "fan_in":
        return drawn / root
    if config.init in ("normal", "uniform"):
        return drawn * config.init_scale
    drawn[0] = 0
    return drawn * (2**0.5 / root if config.init == "he" else (6 / (fan_in + fan_out)) ** 0.5)
