"""Updates of a whole stack from its gradient alone.

These call torch's fused kernels directly: `torch.optim` spends longer on bookkeeping than a small
network spends on its step, and imports the compiler.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..config import TrainConfig
from ..data.types import Rows
from ..models.parameters import StackedParameters

# A rate past float32 is an error to torch; it should diverge like any other.
MAX_RATE = 1e38


class Optimizer(ABC):
    moments: int

    def __init__(self, config: TrainConfig, parameters: StackedParameters) -> None:
        self._config = config
        self._state = [parameters.zeros() for _ in range(self.moments)]
        # Adding a Python number would wrap it in a new tensor at every step.
        self._steps, self._one = parameters.flat.new_zeros(()), parameters.flat.new_ones(())

    @abstractmethod
    def step(
        self, parameters: StackedParameters, gradients: StackedParameters, share: float
    ) -> None:
        """`share` is the schedule's, of the learning rate. `gradients` lack the L2 term."""

    def keep(self, positions: Rows) -> None:
        self._state = [stack.select(positions) for stack in self._state]

    def _penalise(self, parameters: StackedParameters, gradients: StackedParameters) -> None:
        if self._config.l2:
            gradients.weights.add_(parameters.weights, alpha=self._config.l2)


class Adam(Optimizer):
    moments = 2

    def step(
        self, parameters: StackedParameters, gradients: StackedParameters, share: float
    ) -> None:
        self._steps.add_(self._one)
        stacks, rate = (parameters, gradients, *self._state), share * self._config.learning_rate
        if self._config.l2:
            self._update([stack.weights for stack in stacks], rate, self._config.l2)
            self._update([stack.biases for stack in stacks], rate, 0.0)
        else:
            self._update([stack.flat for stack in stacks], rate, 0.0)

    def _update(self, tensors: list[Tensor], rate: float, l2: float) -> None:
        values, gradient, mean, square = tensors
        torch._fused_adam_(
            [values], [gradient], [mean], [square], [], [self._steps],
            lr=rate, beta1=0.9, beta2=self._config.beta2, eps=1e-8, weight_decay=l2,
            amsgrad=False, maximize=False,
        )  # fmt: skip


class AdamW(Adam):
    def step(
        self, parameters: StackedParameters, gradients: StackedParameters, share: float
    ) -> None:
        parameters.weights.mul_(1 - share * self._config.learning_rate * self._config.adamw_decay)
        super().step(parameters, gradients, share)


class Sgd(Optimizer):
    moments = 1

    def step(
        self, parameters: StackedParameters, gradients: StackedParameters, share: float
    ) -> None:
        config, velocity = self._config, self._state[0].flat
        self._penalise(parameters, gradients)
        torch.add(gradients.flat, velocity, alpha=config.momentum, out=velocity)
        parameters.flat.sub_(velocity, alpha=min(share * config.learning_rate, MAX_RATE))


class DeltaBarDelta(Optimizer):
    """A rate for each parameter (Jacobs, 1988)."""

    moments = 2

    def __init__(self, config: TrainConfig, parameters: StackedParameters) -> None:
        super().__init__(config, parameters)
        self._state[0].flat.fill_(min(config.learning_rate, MAX_RATE))

    def step(
        self, parameters: StackedParameters, gradients: StackedParameters, share: float
    ) -> None:
        config, (rates, average) = self._config, (stack.flat for stack in self._state)
        self._penalise(parameters, gradients)
        agreement = gradients.flat.sign() * average.sign()
        rates.add_(agreement > 0, alpha=config.dbd_kappa)
        rates.mul_(1 - config.dbd_gamma * (agreement < 0))
        parameters.flat.addcmul_(rates, gradients.flat, value=-share)
        average.lerp_(gradients.flat, 1 - config.dbd_beta)


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "adam": Adam,
    "adamw": AdamW,
    "sgd": Sgd,
    "delta_bar_delta": DeltaBarDelta,
}
