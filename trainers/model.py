"""Predicting with a delivered model. REST, the command line and the export all come here."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from .config import TrainConfig
from .data import Floats, Inputs, Task
from .encoding import Encoder
from .heads import head_type
from .mlp import Mlp
from .model_files import SavedModel
from .outcome import Arrays, section

VALUES_A_CHUNK = 2**19


@dataclass(frozen=True)
class Answer:
    predictions: NDArray[Any]  # (rows,) class positions or (rows, targets) numbers
    probabilities: Floats | None  # (rows, classes)


class Model:
    def __init__(self, source: Path | SavedModel) -> None:
        saved = source if isinstance(source, SavedModel) else SavedModel.load(source)
        self.schema, self._blend, self._threshold = saved.schema, saved.blend, saved.threshold
        self._trials = {
            trial: TrialNetworks(TrainConfig(**saved.configs[trial]), arrays, self.schema.task)
            for trial, arrays in saved.networks.items()
        }

    def predict(self, inputs: Inputs) -> Answer:
        each = {trial: networks.predict(inputs) for trial, networks in self._trials.items()}
        predicted = self._blend.combine(each)
        if self.schema.task == "regression":
            return Answer(predicted, None)
        if self._threshold is None:
            return Answer(predicted.argmax(axis=1), predicted)
        return Answer((predicted[:, 1] >= self._threshold).astype(np.int64), predicted)


class TrialNetworks:
    """The mean of one trial's members."""

    def __init__(self, config: TrainConfig, arrays: Arrays, task: Task) -> None:
        self._encoder = Encoder(section(arrays, "encoder"), torch.device("cpu"))
        self._head = head_type(task, config.goal)(section(arrays, "head"))
        self._views = {name: torch.tensor(a) for name, a in section(arrays, "parameters").items()}
        outputs = self._views[f"bias{config.layers}"].shape[2]
        embedded = self._views["embedding"].shape[2] if "embedding" in self._views else 0
        self._network = Mlp(config, self._encoder.width, outputs, embedded)
        self._members = np.arange(len(self._encoder.state["width"]))

    def predict(self, inputs: Inputs) -> Floats:
        chunk = max(1, VALUES_A_CHUNK // (len(self._members) * max(self._network.widths)))
        parts = []
        for rows in np.split(
            np.arange(len(inputs))[None], range(chunk, len(inputs), chunk), axis=1
        ):
            x = self._encoder.encode(inputs, rows, self._members)
            outputs = self._network.forward(self._views, x)
            parts.append(self._head.predict(outputs, self._members).mean(axis=0, dtype=np.float64))
        return np.concatenate(parts)
