"""The convolutional network."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..config import TrainConfig

BATCH_NORM_EPS = 1e-5  # torch's default
MIN_SIDE, MAX_DOUBLINGS = 4, 3
ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "relu": lambda: nn.ReLU(inplace=True),
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
}


class ConvBatchNorm(nn.Conv2d):
    """`Conv2d`, then `BatchNorm2d`."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int) -> None:
        super().__init__(inputs, outputs, size, stride, size // 2, bias=False)
        self.scale = nn.Parameter(torch.ones(outputs))
        self.shift = nn.Parameter(torch.zeros(outputs))
        self.mean, self.variance = nn.Buffer(torch.zeros(outputs)), nn.Buffer(torch.ones(outputs))

    def forward(self, input: Tensor) -> Tensor:
        if self.training:
            statistics = (self.mean, self.variance, self.scale, self.shift)
            return functional.batch_norm(super().forward(input), *statistics, training=True)
        # With its statistics fixed, the normalisation folds into the weights and costs nothing.
        gain = self.scale * (self.variance + BATCH_NORM_EPS).rsqrt()
        weight, bias = self.weight * gain[:, None, None, None], self.shift - self.mean * gain
        return functional.conv2d(input, weight, bias, self.stride, self.padding)


class Cnn(nn.Module):
    def __init__(self, trunk: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.trunk, self.head = trunk, head

    def forward(self, images: Tensor, columns: Tensor) -> Tensor:
        features = self.trunk(images).permute(0, 2, 3, 1).flatten(1)
        return self.head(torch.cat([features, columns], dim=1) if columns.shape[1] else features)


def make_cnn(image: tuple[int, int, int], inputs: int, outputs: int, config: TrainConfig) -> Cnn:
    """Strides halve the image in place of pooling, which costs a CPU twice as much."""
    (channels, height, width), activation = image, ACTIVATIONS[config.activation]
    trunk: list[nn.Module] = []
    for stage, convolutions in enumerate(_stages(max(height, width), config.depth)):
        out_channels = config.channels * 2 ** min(stage, MAX_DOUBLINGS)
        for position in range(convolutions):
            stride = 2 if position == 0 and max(height, width) > MIN_SIDE else 1
            size = 3 if trunk else 5
            trunk += [ConvBatchNorm(channels, out_channels, size, stride), activation()]
            channels, height, width = out_channels, -(-height // stride), -(-width // stride)
    if max(height, width) > MIN_SIDE:
        height, width = min(height, MIN_SIDE), min(width, MIN_SIDE)
        trunk.append(nn.AdaptiveAvgPool2d((height, width)))

    head: list[nn.Module] = []
    features = channels * height * width + inputs
    for _ in range(config.layers):
        head += [nn.Linear(features, config.units), activation()]
        head += [nn.Dropout(config.dropout)] if config.dropout else []
        features = config.units
    return Cnn(nn.Sequential(*trunk), nn.Sequential(*head, nn.Linear(features, outputs)))


def _stages(side: int, depth: int) -> list[int]:
    """Return the number of convolutions at each resolution. Extra ones go to the lowest first."""
    halvings = ((side - 1) // MIN_SIDE).bit_length()
    stages = max(1, min(depth, halvings))
    return [(depth + stage) // stages for stage in range(stages)]
