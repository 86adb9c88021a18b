"""Updates of a whole stack.

These call torch's fused kernels directly: `torch.optim` spends longer on bookkeeping than a small
network spends on its step, and imports the compiler.
"""

from abc import ABC, abstractmethod

import torch
from torch import Tensor

from .config import TrainConfig
from .stack import Stack

# A quintic whose iterates take every singular value to about 1 (Jordan et al., 2024).
NEWTON_SCHULZ, NEWTON_SCHULZ_STEPS = (3.4445, -4.775, 2.0315), 4
MUON_MOMENTUM = 0.9
# The typical size of an Adam step over its rate, so that one rate serves both.
ADAM_STEP_SIZE = 0.2
# A rate past float32 is an error to torch; it should diverge like any other.
LARGEST_RATE = 1e38


class Optimizer(ABC):
    moments: int

    def __init__(self, config: TrainConfig, parameters: Stack, dtype: torch.dtype) -> None:
        self._config, self._dtype = config, dtype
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


class Muon(Adam):
    """Orthogonalised momentum for the matrices between hidden layers, and Adam for the rest."""

    def step(self, parameters: Stack, gradients: Stack, rate: float) -> None:
        names = [f"weight{layer}" for layer in range(1, self._config.layers)]
        before = [parameters.views[name].clone() for name in names]
        # Adam's first moment is the momentum, and its step on these matrices is replaced.
        super().step(parameters, gradients, rate)
        for name, weights in zip(names, before, strict=True):
            ahead = gradients.views[name].lerp(self._state[0].views[name], MUON_MOMENTUM)
            size = min(rate * ADAM_STEP_SIZE * weights.shape[1] ** 0.5, LARGEST_RATE)
            torch.sub(weights, self._orthogonal(ahead), alpha=size, out=parameters.views[name])

    def _orthogonal(self, matrices: Tensor) -> Tensor:
        """(members, units, units)"""
        linear, cubic, quintic = NEWTON_SCHULZ
        norms = torch.linalg.vector_norm(matrices, dim=(1, 2), keepdim=True)
        x = matrices.div_(norms.add_(1e-12)).to(self._dtype)
        for _ in range(NEWTON_SCHULZ_STEPS):
            gram = x.bmm(x.mT)
            x = x.baddbmm(gram.baddbmm(gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
        return x


class Sgd(Optimizer):
    moments = 1

    def step(self, parameters: Stack, gradients: Stack, rate: float) -> None:
        velocity = self._state[0].flat
        gradients.weights.add_(parameters.weights, alpha=self._config.l2)
        torch.add(gradients.flat, velocity, alpha=self._config.momentum, out=velocity)
        parameters.flat.sub_(velocity, alpha=min(rate, LARGEST_RATE))


OPTIMIZERS: dict[str, type[Optimizer]] = {"adam": Adam, "muon": Muon, "sgd": Sgd}
