"""The members that are still training, and the step that moves them all."""

import numpy as np
import torch
from torch import Tensor

from .config import TrainConfig
from .data import Rows
from .heads import Head
from .mlp import Mlp, Tape
from .optimizers import OPTIMIZERS
from .stack import Stack


class Learners:
    def __init__(
        self, config: TrainConfig, network: Mlp, head: Head, parameters: Stack, dtype: torch.dtype
    ) -> None:
        self._network, self._head, self._dtype = network, head, dtype
        self._optimizer = OPTIMIZERS[config.optimizer](config, parameters)
        self.members: Rows = np.arange(parameters.members)
        self._hold(parameters)

    def _hold(self, parameters: Stack) -> None:
        self.parameters = parameters
        self._gradients = parameters.zeros()
        # In float32 these are the stacks above; in bfloat16, copies for the products to use.
        self.working = parameters.to(self._dtype)
        self._working_gradients = self._gradients.to(self._dtype)

    def step(self, x: Tensor, target: Tensor, rate: float) -> Tensor:
        """Learn from one batch, (members, rows, ...), and return the outputs it had before."""
        tape: Tape = []
        views, is_copy = self.working.views, self.working is not self.parameters
        outputs = self._network.forward(views, x, tape)
        if is_copy:
            outputs = outputs.float()
        delta = self._head.gradient(outputs, target)
        if is_copy:
            delta = delta.to(self._dtype)
        self._network.backward(views, tape, delta, self._working_gradients.views)
        if is_copy:
            self._gradients.flat.copy_(self._working_gradients.flat)
        self._optimizer.step(self.parameters, self._gradients, rate)
        if is_copy:
            self.working.flat.copy_(self.parameters.flat)
        return outputs

    def keep(self, positions: Rows) -> None:
        """Drop the other members, so that they cost nothing further."""
        self.members = self.members[positions]
        index = torch.as_tensor(positions, device=self.parameters.flat.device)
        self._optimizer.keep(index)
        self._hold(self.parameters.select(index))
