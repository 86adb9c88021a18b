"""The members that are still training, and the step that moves them all."""

import numpy as np
import torch
from torch import Tensor

from .config import TrainConfig
from .data import Rows
from .dropout import Masks
from .heads import Head
from .mlp import Mlp, Tape
from .optimizers import OPTIMIZERS
from .stack import Stack


class Learners:
    def __init__(
        self,
        config: TrainConfig,
        network: Mlp,
        head: Head,
        parameters: Stack,
        dtype: torch.dtype,
        masks: Masks | None,
    ) -> None:
        self._config, self._network, self._head = config, network, head
        self._dtype, self._masks = dtype, masks
        self._optimizer = OPTIMIZERS[config.optimizer](config, parameters)
        self.members: Rows = np.arange(parameters.members)
        self._average = parameters.copy() if config.averaged_share else None
        self._steps = 0
        self._hold(parameters)

    @property
    def scored(self) -> Stack:
        """The weights that are validated and delivered."""
        return self._average or self.parameters

    def _hold(self, parameters: Stack) -> None:
        self.parameters = parameters
        self._gradients = parameters.zeros()
        # In float32 these are the stacks above; in bfloat16, copies for the products to use.
        self._working = parameters.to(self._dtype)
        self._working_gradients = self._gradients.to(self._dtype)

    def step(self, x: Tensor, target: Tensor, share: float) -> Tensor:
        """Learn from one batch, (members, rows, ...), and return the outputs it had before.

        `share` is the schedule's, for the learning rate and the weight decay alike.
        """
        tape: Tape = []
        views, is_copy = self._working.views, self._working is not self.parameters
        outputs = self._network.forward(views, x, tape, self._masks)
        if is_copy:
            outputs = outputs.float()
        delta = self._head.gradient(outputs, target)
        if is_copy:
            delta = delta.to(self._dtype)
        self._network.backward(views, tape, delta, self._working_gradients.views)
        if is_copy:
            self._gradients.flat.copy_(self._working_gradients.flat)
        self._update(share)
        if is_copy:
            self._working.flat.copy_(self.parameters.flat)
        return outputs

    def _update(self, share: float) -> None:
        config = self._config
        if config.weight_decay:
            self.parameters.weights.mul_(1 - share * config.weight_decay)
        self._optimizer.step(self.parameters, self._gradients, share * config.learning_rate)
        self._steps += 1
        if self._average:
            # The window grows with the steps taken, so it suits a run of any length.
            weight = min(1.0, 1 / (config.averaged_share * self._steps))
            self._average.flat.lerp_(self.parameters.flat, weight)

    def compute_in(self, dtype: torch.dtype) -> None:
        self._dtype = dtype
        self._hold(self.parameters)

    def keep(self, positions: Rows) -> None:
        """Drop the other members, so that they cost nothing further."""
        self.members = self.members[positions]
        index = torch.as_tensor(positions, device=self.parameters.flat.device)
        self._optimizer.keep(index)
        self._average = self._average and self._average.select(index)
        self._hold(self.parameters.select(index))
