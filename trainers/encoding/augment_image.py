"""Image augmentation: each image gets its own random transform, in a few batched calls."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..config import AugmentConfig


def augment_images(images: Tensor, config: AugmentConfig, rng: np.random.Generator) -> Tensor:
    """`images` is (images, height, width, channels), from 0 to 1, and may be overwritten."""

    def uniform(limit: float, *shape: int) -> Tensor:
        drawn = rng.uniform(-limit, limit, (len(images), *shape))
        return torch.as_tensor(drawn, dtype=images.dtype, device=images.device)

    if config.flip:
        flipped = torch.as_tensor(rng.random(len(images)) < config.flip, device=images.device)
        images[flipped] = images[flipped].flip(2)
    if config.rotate or config.crop:
        angles, scales = uniform(math.radians(config.rotate)), 1 + uniform(config.crop)
        images = _affine_transform(images, angles, scales, uniform(config.crop, 2))
    if config.recolor:
        channels = images.shape[3]
        mean = images.mean(dim=(1, 2, 3), keepdim=True)
        # With one channel there is no hue, only contrast.
        neutral = images.mean(dim=3, keepdim=True) if channels > 1 else mean
        images = torch.lerp(neutral, images, 1 + uniform(config.recolor, 1, 1, 1))
        if channels > 1:
            images *= 1 + uniform(config.recolor / 2, 1, 1, channels)
    if config.brightness:
        images *= 1 + uniform(config.brightness, 1, 1, 1)
    return images.clamp_(0, 1) if config.recolor or config.brightness else images


def _affine_transform(images: Tensor, angles: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    """Rotate, scale and shift each image, repeating its border pixels to fill any gap."""
    count, height, width, _ = images.shape
    cos, sin = scales * angles.cos(), scales * angles.sin()
    # Both axes run from -1 to 1, so a rotation must allow for the aspect ratio.
    rows = [cos, sin * width / height, -sin * height / width, cos, *shifts.T]
    matrices = torch.stack(rows, dim=1).view(count, 3, 2)
    ys, xs = ((2 * torch.arange(n, device=images.device) + 1) / n - 1 for n in (height, width))
    points = torch.stack([xs.repeat(height), ys.repeat_interleave(width)])  # (2, pixels)
    # One large matmul; `affine_grid` makes a small one for each image, several times slower.
    flat = matrices.mT.reshape(-1, 3)
    grid = torch.addmm(flat[:, 2:], flat[:, :2], points).view(count, 2, height, width)
    sampled = functional.grid_sample(
        images.permute(0, 3, 1, 2),
        grid.permute(0, 2, 3, 1).contiguous(),
        padding_mode="border",
        align_corners=False,
    )
    return sampled.permute(0, 2, 3, 1)
