"""One configuration, as the trainer reads it."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from .learners.network_hyperparameters import DEFAULTS

Precision = Literal["float32", "mixed", "bfloat16"]

ANNEALED_AVERAGING = 0.1
# Of each kind: levels, bins and cuts.
MAX_INPUTS_PER_TABLE = 4096
# Of one network. Its Hessian has the square of this, and takes the cube to invert.
MAX_NEWTON_WEIGHTS = 1_000
# Over all of a trial's fold models. Training holds about 20 bytes for each.
MAX_WEIGHTS = 200_000_000
# Of encoded inputs, which a worker keeps for a job's trials to share.
MAX_CACHED_BYTES = 256 * 2**20
# The rows on which a fold model's training score and saliencies are measured, and those on which it
# is validated after each epoch. The final validation and test scores use every row.
MAX_SAMPLED_TRAINING_ROWS, MAX_STOPPING_ROWS = 5_000, 30_000


class EncodingConfig(NamedTuple):
    """The hyperparameters that decide a network's inputs."""

    number_encoding: str = "standard"
    bins: int = 0
    cuts: int = 0
    ngrams: int = 0
    model: str = "mlp"  # which decides between an image's pixels and its embedding


class AugmentConfig(NamedTuple):
    """The hyperparameters that augment training rows."""

    flip: float = 0
    rotate: float = 0
    crop: float = 0
    brightness: float = 0
    recolor: float = 0
    misspell: float = 0
    similar_words: float = 0


class LossConfig(NamedTuple):
    """The hyperparameters that decide a network's outputs and their loss."""

    loss: str = "log_loss"
    target_encoding: str = "standard"
    target_bins: int = 0


@dataclass(frozen=True)
class TrainConfig:
    """Meanings, ranges and defaults are in `learners.network_hyperparameters`."""

    learning_rate: float
    units: int
    layers: int
    l2: float
    activation: str
    batch_size: int | Literal["full"]
    epochs: int
    patience: int | None
    optimizer: str
    momentum: float
    schedule: str
    beta2: float
    weight_decay: float
    dropout: float
    averaging: float | None
    input_gain_rate: float
    number_encoding: str
    bins: int
    cuts: int
    category_encoding: str
    embedding_size: int
    target_encoding: str
    target_bins: int
    loss: str
    sampling: str
    restarts: int
    init: str
    init_scale: float
    adamw_decay: float
    layer_rate_ratio: float
    dbd_kappa: float
    dbd_gamma: float
    dbd_beta: float
    damping: float
    growth: bool
    pruning: str
    prune: str
    prune_tolerance: float
    prune_share: float
    prune_limit: float
    prune_epochs: int | None
    model: str
    depth: int
    channels: int
    ngrams: int
    flip: float
    rotate: float
    crop: float
    brightness: float
    recolor: float
    misspell: float
    similar_words: float
    own: tuple[tuple[str, Any], ...] = ()  # the arguments of a custom model's factory

    @classmethod
    def of(cls, config: Mapping[str, Any], own: Collection[str] = ()) -> "TrainConfig":
        """What `config` leaves out takes its default. `own` names the factory's parameters."""
        values: dict[str, Any] = {**DEFAULTS, **config}
        arguments = tuple((name, values[name]) for name in own)
        return cls(**{name: values[name] for name in DEFAULTS}, own=arguments)

    @property
    def encoding(self) -> EncodingConfig:
        return EncodingConfig(self.number_encoding, self.bins, self.cuts, self.ngrams, self.model)

    @property
    def augmentation(self) -> AugmentConfig:
        return AugmentConfig(*(getattr(self, name) for name in AugmentConfig._fields))

    @property
    def loss_config(self) -> LossConfig:
        return LossConfig(self.loss, self.target_encoding, self.target_bins)

    @property
    def is_second_order(self) -> bool:
        return self.optimizer in ("newton", "levenberg_marquardt", "lbfgs")

    @property
    def batch_rows(self) -> int | None:
        """None for all of them."""
        needs_all = self.is_second_order or self.optimizer == "delta_bar_delta"
        return None if needs_all or self.batch_size == "full" else self.batch_size

    @property
    def retraining_epochs(self) -> int:
        return math.ceil(self.epochs / 4) if self.prune_epochs is None else self.prune_epochs

    @property
    def is_resized(self) -> bool:
        return self.growth or self.pruning != "none"

    @property
    def is_sparse(self) -> bool:
        return self.is_resized or self.category_encoding == "embedding"

    @property
    def averaging_fraction(self) -> float:
        if self.is_second_order:
            return 0.0
        if self.averaging is not None:
            return self.averaging
        return 0.0 if self.schedule == "constant" else ANNEALED_AVERAGING
