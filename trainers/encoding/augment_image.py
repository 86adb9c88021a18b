"""Augmenting a batch of images, each in its own way, with a few calls on the whole tensor."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from ..config import AugmentConfig


def distort(images: Tensor, strengths: AugmentConfig, random: np.random.Generator) -> Tensor:
    """(images, height, width, channels), with black at 0 and white at 1. May work in place."""

    def spread(limit: float, *shape: int) -> Tensor:
        drawn = random.uniform(-limit, limit, (len(images), *shape))
        return torch.as_tensor(drawn, dtype=images.dtype, device=images.device)

    if strengths.flip:
        flipped = torch.as_tensor(random.random(len(images)) < strengths.flip, device=images.device)
        images[flipped] = images[flipped].flip(2)
    if strengths.rotate or strengths.crop:
        angles, scales = spread(math.radians(strengths.rotate)), 1 + spread(strengths.crop)
        images = _resampled(images, angles, scales, spread(strengths.crop, 2))
    if strengths.recolor:
        channels = images.shape[3]
        mean = images.mean(dim=(1, 2, 3), keepdim=True)
        # With one channel there is no hue, only contrast.
        neutral = images.mean(dim=3, keepdim=True) if channels > 1 else mean
        images = torch.lerp(neutral, images, 1 + spread(strengths.recolor, 1, 1, 1))
        if channels > 1:
            images *= 1 + spread(strengths.recolor / 2, 1, 1, channels)
    if strengths.brightness:
        images *= 1 + spread(strengths.brightness, 1, 1, 1)
    return images.clamp_(0, 1) if strengths.recolor or strengths.brightness else images


def _resampled(images: Tensor, angles: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    """Seen through a window that is turned, scaled and moved. Edges stretch to fill it."""
    count, height, width, _ = images.shape
    cos, sin = scales * angles.cos(), scales * angles.sin()
    # Both axes run from -1 to 1, so a turn must allow for the image's proportions.
    rows = [cos, sin * width / height, -sin * height / width, cos, *shifts.T]
    matrices = torch.stack(rows, dim=1).view(count, 3, 2)
    ys, xs = ((2 * torch.arange(n, device=images.device) + 1) / n - 1 for n in (height, width))
    points = torch.stack([xs.repeat(height), ys.repeat_interleave(width)])  # (2, pixels)
    # One wide product; `affine_grid` makes a narrow one for each image, several times slower.
    flat = matrices.mT.reshape(-1, 3)
    grid = torch.addmm(flat[:, 2:], flat[:, :2], points).view(count, 2, height, width)
    sampled = functional.grid_sample(
        images.permute(0, 3, 1, 2),
        grid.permute(0, 2, 3, 1).contiguous(),
        padding_mode="border",
        align_corners=False,
    )
    return sampled.permute(0, 2, 3, 1)
