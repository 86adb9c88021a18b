"""An epoch of the CNN on one core, beside a careful PyTorch loop on the same network and folds."""

import argparse
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from common import hardware
from torch import nn
from torch.nn import functional

from foldwise.trainers.config import Precision, TrainConfig
from foldwise.trainers.data.types import Inputs, Targets
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.splits import Scheme, make_splits
from foldwise.trainers.learners.network_hyperparameters import DEFAULTS
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.device import best_precision, prepare_device
from foldwise.trainers.training.trainer import Trainer

EPOCHS, FOLDS, SCORED_AT_ONCE = 12, 3, 256
# By depth, each convolution's stride and its channels in multiples of the first one's.
LAYERS = {3: [(2, 1), (2, 2), (2, 4)], 5: [(2, 1), (2, 2), (1, 2), (2, 4), (1, 4)]}


def same_network(config: TrainConfig) -> nn.Module:
    layers: list[nn.Module] = []
    before = 1
    for stride, times in LAYERS[config.depth]:
        after, size = config.channels * times, 3 if layers else 5
        convolution = nn.Conv2d(before, after, size, stride, size // 2, bias=False)
        layers += [convolution, nn.BatchNorm2d(after), nn.ReLU(inplace=True)]
        before = after
    head = [nn.Flatten(), nn.Linear(before * 16, 128), nn.ReLU(inplace=True), nn.Linear(128, 10)]
    return nn.Sequential(*layers, *head).to(memory_format=torch.channels_last)


def plain_pytorch(problem: Problem, config: TrainConfig) -> Iterator[object]:
    """Images standardised beforehand, sliced tensors, channels last, autocast and fused Adam."""
    images = torch.tensor(problem.inputs.images).permute(0, 3, 1, 2).float()
    x = ((images - images.mean()) / images.std()).contiguous(memory_format=torch.channels_last)
    y = torch.tensor(problem.targets.values)
    autocast = torch.autocast("cpu", enabled=problem.precision == "mixed")
    folds = []
    for fold in problem.splits.folds:
        module = same_network(config)
        folds.append((module, torch.optim.Adam(module.parameters(), fused=True), fold))
    while True:
        for module, adam, fold in folds:
            module.train()
            order = torch.tensor(np.random.permutation(fold.train))
            for rows, labels in zip(*(each[order].split(64) for each in (x, y)), strict=True):
                adam.zero_grad()
                with autocast:
                    loss = functional.cross_entropy(module(rows), labels)
                loss.backward()
                adam.step()
            module.eval()
            with torch.inference_mode(), autocast:
                outputs = [module(part) for part in x[fold.validation].split(SCORED_AT_ONCE)]
                functional.cross_entropy(torch.cat(outputs), y[fold.validation]).item()
        yield


def compare(problem: Problem, device: torch.device, depth: int, channels: int) -> None:
    shape = {"model": "cnn", "depth": depth, "channels": channels, "layers": 1}
    config = TrainConfig.of(DEFAULTS | shape | {"patience": None, "batch_size": 64})
    trainer = Trainer(ProblemCache(problem, device), config)
    assert trainer.result().weights == sum(p.numel() for p in same_network(config).parameters())
    loops = {
        "foldwise": filter(None, trainer.run()),
        "by hand": plain_pytorch(problem, config),
    }
    seconds: dict[str, list[float]] = {name: [] for name in loops}
    for _ in range(EPOCHS):
        for name, epochs in loops.items():
            began = time.perf_counter()
            next(epochs)
            seconds[name].append(time.perf_counter() - began)
    ours, theirs = (statistics.median(each[1:]) for each in seconds.values())
    print(
        f"{problem.precision}, depth {depth}, {channels} channels: {ours:.3f} s against "
        f"{theirs:.3f} s by hand, {theirs / ours:.2f}x"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("digits", type=Path, help="mnist_10k.npz")
    with np.load(parser.parse_args().digits) as arrays:
        images, labels = arrays["x"][..., None], arrays["y"].astype(np.int64)
    device, rows = prepare_device(threads=1), len(labels)
    inputs = Inputs(np.zeros((rows, 0), np.float32), np.zeros((rows, 0), np.int32), (), images)
    targets = Targets("multiclass", labels, 10)
    splits = make_splits(targets, np.arange(rows), Scheme(FOLDS), 0)
    print(hardware())
    precisions: set[Precision] = {"float32", best_precision(device)}
    for precision in sorted(precisions):
        problem = Problem(inputs, targets, splits, Metric("log_loss"), 0, precision)
        for depth, channels in ((3, 16), (5, 32)):
            compare(problem, device, depth, channels)


if __name__ == "__main__":
    main()
