"""Predicting with a delivered model. REST, the command line and the export all come here."""

from pathlib import Path

import numpy as np
import torch

from .answer import Answer
from .architectures import make_network
from .arrays import section
from .data import Floats, Inputs
from .encoding import Encoder
from .heads import head_type
from .metrics import called_classes
from .model_files import SavedModel
from .own_code import configure

VALUES_A_CHUNK = 2**19


class Model:
    def __init__(self, source: Path | SavedModel) -> None:
        saved = source if isinstance(source, SavedModel) else SavedModel.load(source)
        self.schema, self._blend, self._threshold = saved.schema, saved.blend, saved.threshold
        self._trials = {trial: TrialNetworks(saved, trial) for trial in saved.networks}

    def predict(self, inputs: Inputs) -> Answer:
        each = {trial: networks.predict(inputs) for trial, networks in self._trials.items()}
        predicted = self._blend.combine(each)
        if self.schema.task == "regression":
            return Answer(self.schema, predicted, None)
        return Answer(self.schema, called_classes(predicted, self._threshold), predicted)


class TrialNetworks:
    """The mean of one trial's members."""

    def __init__(self, saved: SavedModel, trial: int) -> None:
        config, arrays = configure(saved.configs[trial], saved.code), saved.networks[trial]
        self._encoder = Encoder(section(arrays, "encoder"), torch.device("cpu"))
        self._head = head_type(saved.schema.task, config.goal)(section(arrays, "head"))
        self._views = {name: torch.tensor(a) for name, a in section(arrays, "parameters").items()}
        outputs = self._head.width(saved.schema.outputs)
        embedded = self._views["embedding"].shape[2] if "embedding" in self._views else 0
        self._network = make_network(config, self._encoder, outputs, embedded, saved.code)
        self._members = np.arange(len(self._encoder.widths))

    def predict(self, inputs: Inputs) -> Floats:
        chunk = max(1, VALUES_A_CHUNK // (len(self._members) * self._network.widest))
        parts = []
        for rows in np.split(
            np.arange(len(inputs))[None], range(chunk, len(inputs), chunk), axis=1
        ):
            x = self._encoder.encode(inputs, rows, self._members)
            outputs = self._network.forward(self._views, x)
            parts.append(self._head.predict(outputs, self._members).mean(axis=0, dtype=np.float64))
        return np.concatenate(parts)
