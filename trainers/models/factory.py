"""The network that a configuration names."""

from collections.abc import Mapping

from ..config import TrainConfig
from ..encoding.encoder import Encoder
from .base import Network
from .mlp import Mlp
from .module_adapter import ModuleNetwork


def make_network(
    config: TrainConfig, encoder: Encoder, outputs: int, embedded: int, code: Mapping[str, bytes]
) -> Network:
    """`code` holds the archives of custom models, by name."""
    if config.model == "mlp":
        return Mlp(config, encoder.width, outputs, embedded)
    archive = None if config.model == "cnn" else code[config.model]
    return ModuleNetwork(config, encoder.width, encoder.image, outputs, archive, encoder.device)
