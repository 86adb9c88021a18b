"""The members that are still training, and the step that moves them all."""

from functools import cached_property

import torch
from torch import Tensor

from ..config import TrainConfig
from ..data.types import Rows
from ..models.base import Network
from ..models.dropout import Masks
from ..models.heads import Head
from ..models.mlp import Mlp
from ..models.parameters import StackedParameters
from ..optim.first_order import OPTIMIZERS, Optimizer
from ..optim.objective import Objective
from ..optim.second_order import SOLVERS, Solver
from .checkpoint import forget
from .forward import Batch


class TrainStep:
    """In a sparse network, a weight that is zero at the start stays zero."""

    def __init__(
        self,
        config: TrainConfig,
        network: Network,
        head: Head,
        parameters: StackedParameters,
        dtype: torch.dtype,
        masks: Masks | None,
    ) -> None:
        self._config, self._network, self._head = config, network, head
        self.parameters, self._dtype, self._masks = parameters, dtype, masks
        kind = SOLVERS.get(config.optimizer) or OPTIMIZERS[config.optimizer]
        self._optimizer: Optimizer | Solver = kind(config, parameters)
        self._average = parameters.copy() if config.averaged_share else None
        self._steps = 0
        self._free: StackedParameters | None = None
        if config.is_sparse:
            self._free = parameters.zeros()
            self._free.weights.copy_(parameters.weights != 0)
            self._free.biases.fill_(1)

    @property
    def scored(self) -> StackedParameters:
        """The weights that are validated and delivered."""
        return self._average or self.parameters

    def step(self, batch: Batch, share: float) -> Tensor:
        """Learn from one batch, and return the outputs that it had before.

        `share` is the schedule's, for the learning rate and the weight decay alike.
        """

        def output_grad(outputs: Tensor, models: slice | None) -> Tensor:
            delta = self._head.gradient(outputs, batch.target[models] if models else batch.target)
            if batch.row_weights is not None:
                delta *= batch.row_weights[models or slice(None), :, None]
            return delta

        working, gradients, working_gradients = self._buffers
        is_copy = working is not self.parameters
        outputs = self._network.forward_backward(
            working.views, batch.x, output_grad, working_gradients.views, self._masks
        )
        if is_copy:
            gradients.flat.copy_(working_gradients.flat)
        self._update(batch, gradients, share)
        if is_copy:
            working.flat.copy_(self.parameters.flat)
        return outputs

    def compute_in(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        forget(self, "_buffers")

    def keep(self, positions: Rows) -> None:
        """Drop the other members, so that they cost nothing further."""
        self._optimizer.keep(positions)
        self._average = self._average and self._average.select(positions)
        self._free = self._free and self._free.select(positions)
        self.parameters = self.parameters.select(positions)
        forget(self, "_buffers", "_layer_rates")

    def _update(self, batch: Batch, gradients: StackedParameters, share: float) -> None:
        config, parameters, optimizer = self._config, self.parameters, self._optimizer
        if config.weight_decay:
            parameters.weights.mul_(1 - share * config.weight_decay)
        if isinstance(optimizer, Solver):
            optimizer.step(parameters, gradients, self._objective(batch))
        else:
            before = None if config.layer_rate_ratio == 1 else parameters.flat.clone()
            optimizer.step(parameters, gradients, share)
            if before is not None:
                # Every such step is proportional to its rate, so scaling it is exact.
                torch.lerp(before, parameters.flat, self._layer_rates, out=parameters.flat)
            if self._free:
                parameters.weights.mul_(self._free.weights)
        self._steps += 1
        if self._average:
            # The window grows with the steps taken, so it suits a run of any length.
            weight = min(1.0, 1 / (config.averaged_share * self._steps))
            self._average.flat.lerp_(parameters.flat, weight)

    def _objective(self, batch: Batch) -> Objective:
        free = self._free.vectors() if self._free else self.parameters.vectors().fill_(1)
        return Objective(self._network, self._head, batch, self._config.l2, free)

    @cached_property
    def _buffers(self) -> tuple[StackedParameters, StackedParameters, StackedParameters]:
        """Working parameters, gradients and working gradients. In float32 no copy is made."""
        gradients, dtype = self.parameters.zeros(), self._network.parameter_type(self._dtype)
        return self.parameters.to(dtype), gradients, gradients.to(dtype)

    @cached_property
    def _layer_rates(self) -> Tensor:
        """Each parameter's rate over the last layer's."""
        assert isinstance(self._network, Mlp)
        rates = self.parameters.zeros()
        for depth, layer in enumerate(reversed(self._network.layers)):
            for name in filter(None, (layer.weight, layer.bias, "gain" * layer.has_gains)):
                rates.views[name].fill_(self._config.layer_rate_ratio).pow_(depth)
        return rates.flat
