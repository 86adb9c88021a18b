"""Predicting with the networks of one trial."""

from collections.abc import Mapping

import numpy as np
import torch

from ..config import TrainConfig
from ..data.npz import Arrays, section
from ..data.schema import Schema
from ..data.types import Floats, Inputs
from ..encoding.encoder import Encoder
from ..models.factory import make_network
from ..models.heads import head_class

VALUES_PER_CHUNK = 2**19


class NetworkPredictor:
    """Predicts the mean of the trial's fold models."""

    def __init__(
        self, schema: Schema, config: TrainConfig, arrays: Arrays, code: Mapping[str, bytes]
    ) -> None:
        self._encoder = Encoder(section(arrays, "encoder"), torch.device("cpu"))
        self._head = head_class(schema.task, config.loss_config)(section(arrays, "head"))
        self._views = {name: torch.tensor(a) for name, a in section(arrays, "parameters").items()}
        outputs = self._head.output_width(schema.outputs)
        embedded = self._views["embedding"].shape[2] if "embedding" in self._views else 0
        self._network = make_network(config, self._encoder, outputs, embedded, code)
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
