"""Growing and pruning: each member is changed, retrained, and kept only if validation allows."""

import itertools
import math
from abc import ABC, abstractmethod
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from ..config import TrainConfig
from ..data.types import Rows
from ..models.parameters import StackedParameters
from ..training.best_weights import BestWeights
from ..training.forward import VALUES_PER_CHUNK, ForwardRunner, padded, padding_weights
from ..training.row_sampler import RowSampler
from .saliency import MEASURES, Probe, Saliencies
from .sparsity import drop_unheard, hidden_layers, is_heard

# Any more epochs lower the loss a little, so new units must do better than that.
MIN_GAIN = 0.01
# Parity, for one, gains nothing from a second unit and much from a fourth.
MAX_FAILED_GROWTHS = 2
# Saliencies are for one removal at a time, so a removal that fails is tried at half its size.
MAX_FAILED_REMOVALS = 3


class Resizer(ABC):
    config: TrainConfig  # of its rounds
    models: Rows  # those that it has not finished with

    @abstractmethod
    def begin(self, kept: BestWeights) -> None:
        """The members have been trained, and it is this resizer's turn."""

    @abstractmethod
    def propose(self, kept: BestWeights) -> StackedParameters | None:
        """The weights from which `members` retrain, or None after a chunk of the work on them."""

    @abstractmethod
    def judge(self, kept: BestWeights, tried: BestWeights) -> None:
        """Adopt into `kept` the members that are good enough, and settle which go on."""


class Growth(Resizer):
    """Doubles the units of every hidden layer. New ones start from their initial weights."""

    def __init__(
        self, config: TrainConfig, runner: ForwardRunner, initial: StackedParameters
    ) -> None:
        self.config, self._network, self._initial = config, runner.mlp, initial
        self._units = 1
        self._failures = np.zeros(initial.models, dtype=int)

    def seedlings(self) -> StackedParameters:
        """The initial weights of the units allowed so far."""
        stack = self._initial.copy()
        for _, following in hidden_layers(self._network):
            stack.views[following.weight][:, self._units :] = 0
        drop_unheard(self._network, stack)
        return stack

    def begin(self, kept: BestWeights) -> None:
        self.models = self._still_growing(np.arange(kept.weights.models))

    def propose(self, kept: BestWeights) -> StackedParameters:
        self._units *= 2
        grown, new = kept.weights.select(self.models), self.seedlings().select(self.models)
        grown.weights.add_(new.weights * (grown.weights == 0))
        return grown

    def judge(self, kept: BestWeights, tried: BestWeights) -> None:
        models = self.models
        is_better = tried.losses[models] < (1 - MIN_GAIN) * kept.losses[models]
        kept.adopt(tried, models[is_better])
        self._failures[models] = np.where(is_better, 0, self._failures[models] + 1)
        self.models = self._still_growing(models)

    def _still_growing(self, models: Rows) -> Rows:
        has_room = self._units < self.config.units
        return models[has_room & (self._failures[models] < MAX_FAILED_GROWTHS)]


class Pruning(Resizer):
    """Removes the least salient weights or units, a share of those left in each round."""

    def __init__(self, config: TrainConfig, runner: ForwardRunner, sampler: RowSampler) -> None:
        self.config = replace(config, epochs=config.retraining_epochs)
        self._runner, self._sampler = runner, sampler
        self._by_unit = config.prune == "units" and config.layers > 0
        self._saliencies: Saliencies = {}
        self._seen = 0  # rows that are in them

    def begin(self, kept: BestWeights) -> None:
        self._failures = np.zeros(kept.weights.models, dtype=int)
        self._most_loss = (1 + self.config.prune_tolerance) * kept.losses
        least = np.ceil((1 - self.config.prune_limit) * self._count(kept.weights) - 1e-9)
        self._least = np.maximum(least, len(self._present(kept.weights))).astype(int)
        self.models = np.flatnonzero(self._count(kept.weights) > self._least)

    def propose(self, kept: BestWeights) -> StackedParameters | None:
        weights = kept.weights.select(self.models)
        if not self._measure_chunk(weights):
            return None
        self._remove_least_salient(weights)
        self._saliencies, self._seen = {}, 0
        return weights

    def judge(self, kept: BestWeights, tried: BestWeights) -> None:
        models = self.models
        is_good = tried.losses[models] <= self._most_loss[models]
        kept.adopt(tried, models[is_good])
        self._failures[models] += ~is_good
        can_retry = (self._failures[models] < MAX_FAILED_REMOVALS) & (self._removed > 1)
        has_more = (self._count(kept.weights) > self._least)[models]
        self.models = models[has_more & (is_good | can_retry)]

    def _measure_chunk(self, weights: StackedParameters) -> bool:
        """Whether the saliencies are now complete."""
        runner, models, method = self._runner, self.models, self.config.pruning
        parts = [self._sampler.sampled_training[model] for model in models]
        length, size = max(map(len, parts)), runner.chunk_rows(len(models))
        if method == "ablation" and not self._by_unit:
            widths = runner.mlp.widths
            widest = max(a * b for a, b in itertools.pairwise([*widths[1:], widths[-1]]))
            size = max(1, VALUES_PER_CHUNK // (len(models) * widest))
        chunk = slice(self._seen, self._seen + size)
        rows = padded(parts)[:, chunk]
        shares = padding_weights(parts, length, runner.device)[:, chunk] / length
        x, target = runner.inputs(rows, models).float(), runner.targets(rows, models)
        probe = Probe(runner.mlp, runner.head, weights.views, x, target, shares)
        for name, part in MEASURES[method](probe, self._by_unit).items():
            self._saliencies[name] = self._saliencies.get(name, 0) + part
        self._seen += size
        return self._seen >= length or method == "magnitude"

    def _remove_least_salient(self, weights: StackedParameters) -> None:
        present, costs = self._present(weights), []
        for name, is_present in present.items():
            cost = self._saliencies[name].flatten(1).nan_to_num()  # (members, candidates)
            # Every layer keeps its most salient, or nothing would reach the outputs.
            dearest = cost.masked_fill(~is_present, -math.inf).argmax(dim=1, keepdim=True)
            costs.append(cost.masked_fill(~is_present, math.inf).scatter(1, dearest, math.inf))
        left = self._count(weights)
        wanted = np.minimum(self.config.prune_share * left, left - self._least[self.models])
        self._removed = np.maximum(1, np.round(wanted / 2 ** self._failures[self.models]))
        ranks = torch.cat(costs, dim=1).argsort(dim=1, stable=True).argsort(dim=1)
        stays = ranks >= torch.as_tensor(self._removed).to(ranks)[:, None]
        for name, stay in zip(present, stays.split([c.shape[1] for c in costs], 1), strict=True):
            view = weights.views[name]
            view.mul_(stay.reshape(*view.shape[:2], -1))
        drop_unheard(self._runner.mlp, weights)

    def _present(self, weights: StackedParameters) -> dict[str, Tensor]:
        """By layer, (members, candidates): the weights or units that are still there."""
        network = self._runner.mlp
        if self._by_unit:
            return {after.weight: is_heard(weights, after) for _, after in hidden_layers(network)}
        return {name: weights.views[name].flatten(1) != 0 for name in network.layout.weights}

    def _count(self, weights: StackedParameters) -> Rows:
        return torch.cat(list(self._present(weights).values()), dim=1).sum(dim=1).cpu().numpy()
