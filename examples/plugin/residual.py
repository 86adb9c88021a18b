from typing import Annotated

from torch import Tensor, nn


class Block(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return x + super().forward(x)


def residual(
    inputs: int,
    outputs: int,
    width: Annotated[int, {"log_int": [16, 128]}] = 64,
    blocks: Annotated[int, [1, 2, 3]] = 2,
    dropout: Annotated[float, {"uniform": [0, 0.4]}] = 0.1,
) -> nn.Module:
    def block() -> Block:
        return Block(nn.BatchNorm1d(width), nn.ReLU(), nn.Dropout(dropout), nn.Linear(width, width))

    body = [block() for _ in range(blocks)]
    return nn.Sequential(nn.Linear(inputs, width), *body, nn.Linear(width, outputs))
