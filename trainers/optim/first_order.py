"""First-order optimizers, which update all models' parameters as one flat tensor.

They do not use `torch.optim`, which spends longer on bookkeeping than a small network spends on its
whole step, and imports the compiler.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from ..config import TrainConfig
from ..data.types import Rows
from ..models.parameters import StackedParameters
from ..models.stateful import Stateful

# torch raises on a learning rate beyond float32; it should diverge like any other that is too high.
MAX_LR = 1e38


class Optimizer(Stateful, ABC):
    checkpointed = ("_buffers", "_steps")
    buffer_count: int  # how many values it keeps for each parameter

    def __init__(self, config: TrainConfig, params: StackedParameters) -> None:
        self._config = config
        self._buffers = [params.zeros() for _ in range(self.buffer_count)]
        # Adding a Python number would wrap it in a new tensor at every step.
        self._steps, self._one = params.flat.new_zeros(()), params.flat.new_ones(())

    @abstractmethod
    def step(self, params: StackedParameters, grads: StackedParameters, lr_scale: float) -> None:
        """`grads` lack the L2 term, and may be overwritten."""

    def keep(self, positions: Rows) -> None:
        self._buffers = [buffer.select(positions) for buffer in self._buffers]

    def _add_l2(self, params: StackedParameters, grads: StackedParameters) -> None:
        if self._config.l2:
            grads.weights.add_(params.weights, alpha=self._config.l2)


class Adam(Optimizer):
    buffer_count = 2

    def step(self, params: StackedParameters, grads: StackedParameters, lr_scale: float) -> None:
        self._steps.add_(self._one)
        operands, lr = (params, grads, *self._buffers), lr_scale * self._config.learning_rate
        if self._config.l2:
            self._update([each.weights for each in operands], lr, self._config.l2)
            self._update([each.biases for each in operands], lr, 0.0)
        else:
            self._update([each.flat for each in operands], lr, 0.0)

    def _update(self, tensors: list[Tensor], lr: float, l2: float) -> None:
        param, grad, exp_avg, exp_avg_sq = tensors
        torch._fused_adam_(
            [param], [grad], [exp_avg], [exp_avg_sq], [], [self._steps],
            lr=lr, beta1=0.9, beta2=self._config.beta2, eps=1e-8, weight_decay=l2,
            amsgrad=False, maximize=False,
        )  # fmt: skip


class AdamW(Adam):
    def step(self, params: StackedParameters, grads: StackedParameters, lr_scale: float) -> None:
        params.weights.mul_(1 - lr_scale * self._config.learning_rate * self._config.adamw_decay)
        super().step(params, grads, lr_scale)


class Sgd(Optimizer):
    buffer_count = 1

    def step(self, params: StackedParameters, grads: StackedParameters, lr_scale: float) -> None:
        config, velocity = self._config, self._buffers[0].flat
        self._add_l2(params, grads)
        torch.add(grads.flat, velocity, alpha=config.momentum, out=velocity)
        params.flat.sub_(velocity, alpha=min(lr_scale * config.learning_rate, MAX_LR))


class DeltaBarDelta(Optimizer):
    """Adapts a learning rate for each parameter (Jacobs, 1988)."""

    buffer_count = 2

    def __init__(self, config: TrainConfig, params: StackedParameters) -> None:
        super().__init__(config, params)
        self._buffers[0].flat.fill_(min(config.learning_rate, MAX_LR))

    def step(self, params: StackedParameters, grads: StackedParameters, lr_scale: float) -> None:
        config, (lrs, grad_average) = self._config, (buffer.flat for buffer in self._buffers)
        self._add_l2(params, grads)
        agreement = grads.flat.sign() * grad_average.sign()
        lrs.add_(agreement > 0, alpha=config.dbd_kappa)
        lrs.mul_(1 - config.dbd_gamma * (agreement < 0))
        params.flat.addcmul_(lrs, grads.flat, value=-lr_scale)
        grad_average.lerp_(grads.flat, 1 - config.dbd_beta)


OPTIMIZERS: dict[str, type[Optimizer]] = {
    "adam": Adam,
    "adamw": AdamW,
    "sgd": Sgd,
    "delta_bar_delta": DeltaBarDelta,
}
