"""Predicting with a delivered model. REST, the command line and the export all come here."""

from pathlib import Path

import numpy as np
import torch

from ..data.npz import section
from ..data.types import Floats, Inputs
from ..encoding.encoder import Encoder
from ..evaluation.metrics import predicted_classes
from ..models.custom_loader import build_config
from ..models.factory import make_network
from ..models.heads import head_class
from .prediction import Prediction
from .saved_model import SavedModel

VALUES_PER_CHUNK = 2**19


class EnsemblePredictor:
    def __init__(self, source: Path | SavedModel) -> None:
        saved = source if isinstance(source, SavedModel) else SavedModel.load(source)
        self.schema, self._blend, self._threshold = saved.schema, saved.blend, saved.threshold
        self._trials = {trial: TrialNetworks(saved, trial) for trial in saved.networks}

    def predict(self, inputs: Inputs) -> Prediction:
        each = {trial: networks.predict(inputs) for trial, networks in self._trials.items()}
        predicted = self._blend.combine(each)
        if self.schema.task == "regression":
            return Prediction(self.schema, predicted, None)
        return Prediction(self.schema, predicted_classes(predicted, self._threshold), predicted)


class TrialNetworks:
    """The mean of one trial's members."""

    def __init__(self, saved: SavedModel, trial: int) -> None:
        config, arrays = build_config(saved.configs[trial], saved.code), saved.networks[trial]
        self._encoder = Encoder(section(arrays, "encoder"), torch.device("cpu"))
        self._head = head_class(saved.schema.task, config.goal)(section(arrays, "head"))
        self._views = {name: torch.tensor(a) for name, a in section(arrays, "parameters").items()}
        outputs = self._head.output_width(saved.schema.outputs)
        embedded = self._views["embedding"].shape[2] if "embedding" in self._views else 0
        self._network = make_network(config, self._encoder, outputs, embedded, saved.code)
        self._models = np.arange(len(self._encoder.widths))

    def predict(self, inputs: Inputs) -> Floats:
        chunk = max(1, VALUES_PER_CHUNK // (len(self._models) * self._network.max_width))
        parts = []
        for rows in np.split(
            np.arange(len(inputs))[None], range(chunk, len(inputs), chunk), axis=1
        ):
            x = self._encoder.encode(inputs, rows, self._models)
            outputs = self._network.forward(self._views, x)
            parts.append(self._head.predict(outputs, self._models).mean(axis=0, dtype=np.float64))
        return np.concatenate(parts)
