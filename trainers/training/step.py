"""One training step for all the models still training: forward, backward and update."""

import torch
from torch import Tensor

from ..config import TrainConfig
from ..data.types import Rows
from ..models.base import Batch, Network
from ..models.dropout import Masks
from ..models.heads import Head
from ..models.mlp import Mlp
from ..models.parameters import StackedParameters
from ..models.stateful import Stateful
from ..optim.first_order import OPTIMIZERS, Optimizer
from ..optim.objective import Objective
from ..optim.second_order import SOLVERS, Solver


class TrainStep(Stateful):
    checkpointed = ("params", "_optimizer", "_average", "_steps", "_trainable", "_masks")

    def __init__(
        self,
        config: TrainConfig,
        network: Network,
        head: Head,
        params: StackedParameters,
        masks: Masks | None = None,
    ) -> None:
        self._config, self._network, self._head = config, network, head
        self.params, self._masks, self._steps = params, masks, 0
        optimizer_class = SOLVERS.get(config.optimizer) or OPTIMIZERS[config.optimizer]
        self._optimizer: Optimizer | Solver = optimizer_class(config, params)
        self._average = params.copy() if config.averaging_fraction else None
        self._trainable: StackedParameters | None = None  # 0 for the weights that must stay zero
        if config.is_sparse:
            self._trainable = params.zeros()
            self._trainable.weights.copy_(params.weights != 0)
            self._trainable.biases.fill_(1)
        self._input_dtype: torch.dtype | None = None  # for which the buffers were allocated

    @property
    def eval_params(self) -> StackedParameters:
        """The weights to validate and save: their running average, if there is one."""
        return self._average or self.params

    def step(self, batch: Batch, lr_scale: float) -> Tensor:
        """Train on one batch, and return its outputs from before the update.

        `lr_scale` is the schedule's factor, for the learning rate and the weight decay alike.
        """

        def output_grad(outputs: Tensor, models: slice | None) -> Tensor:
            grad = self._head.gradient(outputs, batch.target[models] if models else batch.target)
            if batch.row_weights is not None:
                grad *= batch.row_weights[models or slice(None), :, None]
            return grad

        if batch.x.dtype != self._input_dtype:
            self._allocate_buffers(batch.x.dtype)
        outputs = self._network.forward_backward(
            self._cast_params.views, batch.x, output_grad, self._cast_grads.views, self._masks
        )
        is_cast = self._cast_params is not self.params
        if is_cast:
            self._grads.flat.copy_(self._cast_grads.flat)
        self._update(batch, self._grads, lr_scale)
        if is_cast:
            self._cast_params.flat.copy_(self.params.flat)
        return outputs

    def keep(self, positions: Rows) -> None:
        """Drop the models at all other positions, so that they cost nothing further."""
        self._optimizer.keep(positions)
        self._average = self._average and self._average.select(positions)
        self._trainable = self._trainable and self._trainable.select(positions)
        self.params, self._input_dtype = self.params.select(positions), None

    def _allocate_buffers(self, input_dtype: torch.dtype) -> None:
        """In mixed precision the passes use bfloat16 copies. In float32, `to` copies nothing."""
        self._input_dtype, self._grads = input_dtype, self.params.zeros()
        dtype = self._network.parameter_dtype(input_dtype)
        self._cast_params, self._cast_grads = self.params.to(dtype), self._grads.to(dtype)
        if self._config.layer_rate_ratio != 1 and isinstance(self._network, Mlp):
            self._layer_lr = self.params.zeros()  # each learning rate, over the last layer's
            for depth, layer in enumerate(reversed(self._network.layers)):
                for name in filter(None, (layer.weight, layer.bias, "gain" * layer.has_gains)):
                    self._layer_lr.views[name].fill_(self._config.layer_rate_ratio).pow_(depth)

    def _update(self, batch: Batch, grads: StackedParameters, lr_scale: float) -> None:
        config, params, optimizer = self._config, self.params, self._optimizer
        if config.weight_decay:
            params.weights.mul_(1 - lr_scale * config.weight_decay)
        if isinstance(optimizer, Solver):
            mask = self._trainable.vectors() if self._trainable else params.vectors().fill_(1)
            objective = Objective(self._network, self._head, batch, config.l2, mask)
            optimizer.step(params, grads, objective)
        else:
            before = None if config.layer_rate_ratio == 1 else params.flat.clone()
            optimizer.step(params, grads, lr_scale)
            if before is not None:
                # Each optimizer's step is proportional to its learning rate, so this is exact.
                torch.lerp(before, params.flat, self._layer_lr.flat, out=params.flat)
            if self._trainable:
                params.weights.mul_(self._trainable.weights)
        self._steps += 1
        if self._average:
            # A moving average whose window grows with the steps, to suit a run of any length.
            weight = min(1.0, 1 / (config.averaging_fraction * self._steps))
            self._average.flat.lerp_(params.flat, weight)
