"""Weight initialisation. Where one fold has fewer inputs than another, its padding stays zero."""

from collections.abc import Sequence

import numpy as np
import torch

from ..config import MAX_WEIGHTS, TrainConfig
from ..data.npz import Arrays, section
from ..data.types import Floats
from ..models.module_adapter import InvalidModule, ModuleNetwork
from ..models.parameters import StackedParameters
from .forward import ForwardRunner


def init_weights(runner: ForwardRunner, rngs: Sequence[np.random.Generator]) -> StackedParameters:
    """Each model draws from its own generator: shared initial weights inflate the test scores."""
    config, network, widths = runner.config, runner.network, runner.encoder.widths
    if (total := runner.weight_count * len(rngs)) > MAX_WEIGHTS and config.model != "mlp":
        # Planning cannot know the size of a custom model.
        raise InvalidModule(
            f"The model has {total:,} weights over a trial's {len(rngs)} networks, and the "
            f"limit is {MAX_WEIGHTS:,}. Make it smaller, or use fewer folds or restarts."
        )
    params = StackedParameters(network.layout, len(rngs), runner.device)
    for model, rng in enumerate(rngs):
        if isinstance(network, ModuleNetwork):
            for name, tensor in network.initial_tensors(int(rng.integers(2**32))).items():
                params.views[name][model] = tensor
            continue
        fold, mlp = model % len(widths), runner.mlp
        fan_in = widths[fold]
        for (weight, bias, _, _), fan_out in zip(mlp.layers, mlp.widths[1:], strict=True):
            if bias:
                drawn = torch.from_numpy(_init_linear(config, fan_in, fan_out, rng))
                params.views[bias][model], matrix = drawn[:1], drawn[1:]
            else:
                # The embedding layer: a random vector for each category, and 1 for other inputs.
                mask = runner.embedding_masks[fold]
                is_category = mask.sum(axis=0, keepdims=True) > 1
                vectors = np.where(is_category, rng.standard_normal(mask.shape), 1)
                matrix = torch.from_numpy(vectors * mask)
            params.views[weight][model, :fan_in, : matrix.shape[1]] = matrix
            fan_in = matrix.shape[1]
    return params


def load_weights(runner: ForwardRunner, artifacts: Arrays) -> StackedParameters:
    """Return a finished trial's weights, with zeros in place of any pruned units."""
    params = StackedParameters(runner.network.layout, len(runner.encoder.widths), runner.device)
    for name, array in section(artifacts, "parameters").items():
        params.views[name][:, : array.shape[1], : array.shape[2]] = torch.tensor(array)
    return params


def _init_linear(
    config: TrainConfig, fan_in: int, fan_out: int, rng: np.random.Generator
) -> Floats:
    """Return (1 + fan_in, fan_out): the biases, then the weights."""
    shape, root = (1 + fan_in, fan_out), max(1, fan_in) ** 0.5
    if config.init in ("he", "normal"):
        drawn = rng.standard_normal(shape, dtype=np.float32)
    else:
        drawn = 2 * rng.random(shape, dtype=np.float32) - 1
    if config.init == "fan_in":  # as `nn.Linear` does
        return drawn / root
    if config.init in ("normal", "uniform"):
        return drawn * config.init_scale
    drawn[0] = 0  # He et al., 2015, or Glorot and Bengio, 2010
    return drawn * (2**0.5 / root if config.init == "he" else (6 / (fan_in + fan_out)) ** 0.5)
