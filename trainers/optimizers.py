"""Updates of a whole stack.

These call torch's fused kernels directly: `torch.optim` spends longer on bookkeeping than a small
network spends on its step, and imports the compiler.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from .config import TrainConfig
from .stack import Stack

# A rate past float32 is an error to torch; it should diverge like any other.
LARGEST_RATE = 1e38


class Optimizer(ABC):
    moments: int

    def __init__(self, config: TrainConfig, parameters: Stack) -> None:
        self._config = config
        self._state = [parameters.zeros() for _ in range(self.moments)]
        self._steps = torch.zeros((), device=parameters.flat.device)

    @abstractmethod
    def step(self, parameters: Stack, gradients: Stack, rate: float) -> None: ...

    def keep(self, members: Tensor) -> None:
        self._state = [stack.select(members) for stack in self._state]


class Adam(Optimizer):
    moments = 2

    def step(self, parameters: Stack, gradients: Stack, rate: float) -> None:
        self._steps.add_(1)
        stacks = (parameters, gradients, *self._state)
        self._update(*(stack.weights for stack in stacks), rate=rate, l2=self._config.l2)
        self._update(*(stack.biases for stack in stacks), rate=rate, l2=0.0)

    def _update(self, *tensors: Tensor, rate: float, l2: float) -> None:
        values, gradient, mean, square = tensors
        torch._fused_adam_(
            [values], [gradient], [mean], [square], [], [self._steps],
            lr=rate, beta1=0.9, beta2=self._config.beta2, eps=1e-8, weight_decay=l2,
            amsgrad=False, maximize=False,
        )  # fmt: skip


class Sgd(Optimizer):
    moments = 1

    def step(self, parameters: Stack, gradients: Stack, rate: float) -> None:
        velocity = self._state[0].flat
        gradients.weights.add_(parameters.weights, alpha=self._config.l2)
        torch.add(gradients.flat, velocity, alpha=self._config.momentum, out=velocity)
        parameters.flat.sub_(velocity, alpha=min(rate, LARGEST_RATE))


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "sgd": Sgd}
