"""The weights that members start from. Those of a member's padding are zero."""

from collections.abc import Sequence

import numpy as np
import torch

from ..config import MAX_WEIGHTS, TrainConfig
from ..data.npz import Arrays, section
from ..data.types import Floats
from ..models.module_adapter import InvalidModule, ModuleNetwork
from ..models.parameters import StackedParameters
from .forward import ForwardRunner


def drawn_weights(
    config: TrainConfig, runner: ForwardRunner, streams: Sequence[np.random.Generator]
) -> StackedParameters:
    """Each member draws from its own stream: shared initial weights flatter the test scores."""
    network, widths = runner.network, runner.encoder.widths
    if (total := runner.weights * len(streams)) > MAX_WEIGHTS and config.model != "mlp":
        # Planning cannot know the size of a user's own model.
        raise InvalidModule(
            f"The model has {total:,} weights over a trial's {len(streams)} networks, and the "
            f"limit is {MAX_WEIGHTS:,}. Make it smaller, or use fewer folds or restarts."
        )
    stack = StackedParameters(network.layout, len(streams), runner.device)
    for model, random in enumerate(streams):
        if isinstance(network, ModuleNetwork):
            for name, tensor in network.drawn(int(random.integers(2**32))).items():
                stack.views[name][model] = tensor
            continue
        fold, mlp = model % len(widths), runner.mlp
        fan_in = widths[fold]
        for (weight, bias, _, _), fan_out in zip(mlp.layers, mlp.widths[1:], strict=True):
            if bias:
                drawn = torch.from_numpy(_layer(config, fan_in, fan_out, random))
                stack.views[bias][model], matrix = drawn[:1], drawn[1:]
            else:
                wiring = runner.wirings[fold]
                is_level = wiring.sum(axis=0, keepdims=True) > 1
                vectors = np.where(is_level, random.standard_normal(wiring.shape), 1)
                matrix = torch.from_numpy(vectors * wiring)
            stack.views[weight][model, :fan_in, : matrix.shape[1]] = matrix
            fan_in = matrix.shape[1]
    return stack


def earlier_weights(runner: ForwardRunner, networks: Arrays) -> StackedParameters:
    """An outcome's networks, with zeros for the units that they have lost."""
    stack = StackedParameters(runner.network.layout, len(runner.encoder.widths), runner.device)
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
