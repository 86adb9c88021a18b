"""`state_dict` and `load_state_dict` for the objects that a checkpoint saves."""

import copy
from typing import Any, ClassVar

import numpy as np
import torch

StateDict = dict[str, Any]


class Stateful:
    """Saves the attributes named in `checkpointed`, as tensors and plain values.

    Name whatever changes during training. As in torch, state is loaded into a new object built
    with the same arguments, so `__init__` supplies the rest.
    """

    checkpointed: ClassVar[tuple[str, ...]]

    def state_dict(self) -> StateDict:
        return {name.lstrip("_"): _dump(getattr(self, name)) for name in self.checkpointed}

    def load_state_dict(self, state: StateDict) -> None:
        for name in self.checkpointed:
            setattr(self, name, _restore(getattr(self, name), state[name.lstrip("_")]))


def _dump(value: Any) -> Any:
    if isinstance(value, Stateful):
        return value.state_dict()
    if isinstance(value, np.random.Generator):
        return value.bit_generator.state
    if isinstance(value, list):
        return [_dump(each) for each in value]
    return torch.tensor(value) if isinstance(value, np.ndarray) else value


def _restore(current: Any, saved: Any) -> Any:
    """Objects and generators are restored in place, since others may refer to them."""
    if isinstance(current, Stateful):
        current.load_state_dict(saved)
    elif isinstance(current, np.random.Generator):
        current.bit_generator.state = saved
    elif isinstance(current, list):
        return [_restore(*pair) for pair in zip(current, saved, strict=True)]
    else:
        return copy.deepcopy(saved.cpu().numpy() if isinstance(current, np.ndarray) else saved)
    return current
