"""Growing and pruning: resize each model, retrain it, and keep it if it validates well enough."""

import itertools
import math
from abc import ABC, abstractmethod

import numpy as np
import torch
from torch import Tensor

from ..data.types import Floats, Rows
from ..models.parameters import StackedParameters
from ..models.stateful import Stateful
from ..training.best_weights import BestWeights
from ..training.forward import VALUES_PER_CHUNK, ForwardRunner, padded, padding_weights
from ..training.row_sampler import RowSampler
from .saliency import Saliencies, SaliencyEstimator
from .sparsity import hidden_layers, is_connected, zero_dead_units

# More epochs alone lower the loss a little, so new units must lower it by this fraction.
MIN_IMPROVEMENT = 0.01
# On parity, for example, a second unit does not help, but a fourth does.
MAX_FAILED_GROWTHS = 2
# Saliencies assume one removal at a time, so a removal that fails is retried at half its size.
MAX_FAILED_REMOVALS = 3


class Resizer(Stateful, ABC):
    """Once the models are trained, the trainer repeats `propose`, retraining and `accept`."""

    epochs: int  # of each retraining
    models: Rows  # those that are still being resized

    @abstractmethod
    def begin(self, best: BestWeights) -> None:
        """Choose the first `models`."""

    @abstractmethod
    def propose(self, best: BestWeights) -> StackedParameters | None:
        """Return resized weights for `models`, or None if that needs further calls."""

    @abstractmethod
    def accept(self, best: BestWeights, retrained: BestWeights) -> None:
        """Copy the retrained models that are good enough into `best`, and update `models`."""


class Growth(Resizer):
    """Starts each hidden layer with one unit, and doubles them while that helps."""

    checkpointed = ("models", "_units", "_failures")

    def __init__(self, runner: ForwardRunner, full_size: StackedParameters) -> None:
        self._network, self._full_size = runner.mlp, full_size
        self.epochs, self._units, self._max_units = runner.config.epochs, 1, runner.config.units
        self.models, self._failures = np.arange(full_size.models), np.zeros(full_size.models, int)

    def initial_weights(self) -> StackedParameters:
        """Return the untrained weights of the units allowed so far, and zeros for the rest."""
        params = self._full_size.copy()
        for _, following in hidden_layers(self._network):
            params.views[following.weight][:, self._units :] = 0
        zero_dead_units(self._network, params)
        return params

    def begin(self, best: BestWeights) -> None:
        self._drop_finished()

    def propose(self, best: BestWeights) -> StackedParameters:
        self._units *= 2
        grown, new = best.weights.select(self.models), self.initial_weights().select(self.models)
        grown.weights.add_(new.weights * (grown.weights == 0))
        return grown

    def accept(self, best: BestWeights, retrained: BestWeights) -> None:
        models = self.models
        is_better = retrained.losses[models] < (1 - MIN_IMPROVEMENT) * best.losses[models]
        best.copy_from(retrained, models[is_better])
        self._failures[models] = np.where(is_better, 0, self._failures[models] + 1)
        self._drop_finished()

    def _drop_finished(self) -> None:
        has_room = self._units < self._max_units
        self.models = self.models[has_room & (self._failures[self.models] < MAX_FAILED_GROWTHS)]


class Pruning(Resizer):
    """Removes the least salient weights or units, a fraction of those left each time."""

    checkpointed = (
        *("models", "_failures", "_max_loss", "_min_count", "_removed"),
        *("_saliencies", "_rows_seen"),
    )

    def __init__(self, runner: ForwardRunner, sampler: RowSampler) -> None:
        self._config, self._runner, self._sampler = runner.config, runner, sampler
        self.epochs, self.models = self._config.retraining_epochs, sampler.models
        self._by_unit = self._config.prune == "units" and self._config.layers > 0
        self._failures = np.zeros(len(self.models), int)
        self._max_loss: Floats = np.zeros(0)  # by model, once `begin` has set it
        self._min_count: Floats = np.zeros(0)  # of weights or units to keep, likewise
        self._removed: Floats = np.zeros(0)  # by the latest proposal, for each of `models`
        self._saliencies: Saliencies = {}
        self._rows_seen = 0  # over which they have been summed

    def begin(self, best: BestWeights) -> None:
        count, layers = self._count(best.weights), len(self._remaining(best.weights))
        self._max_loss = (1 + self._config.prune_tolerance) * best.losses
        self._min_count = np.maximum(np.ceil((1 - self._config.prune_limit) * count - 1e-9), layers)
        self.models = np.flatnonzero(count > self._min_count)

    def propose(self, best: BestWeights) -> StackedParameters | None:
        params = best.weights.select(self.models)
        if not self._add_saliencies(params):
            return None
        self._remove_least_salient(params)
        self._saliencies, self._rows_seen = {}, 0
        return params

    def accept(self, best: BestWeights, retrained: BestWeights) -> None:
        models = self.models
        is_good = retrained.losses[models] <= self._max_loss[models]
        best.copy_from(retrained, models[is_good])
        self._failures[models] += ~is_good
        can_retry = (self._failures[models] < MAX_FAILED_REMOVALS) & (self._removed > 1)
        has_more = (self._count(best.weights) > self._min_count)[models]
        self.models = models[has_more & (is_good | can_retry)]

    def _add_saliencies(self, params: StackedParameters) -> bool:
        """Add those of one chunk of rows, and return whether they are now complete."""
        runner, models, method = self._runner, self.models, self._config.pruning
        parts = [self._sampler.train_sample[model] for model in models]
        length, size = max(map(len, parts)), runner.chunk_rows(len(models))
        if method == "ablation" and not self._by_unit:
            widths = runner.mlp.widths
            largest = max(a * b for a, b in itertools.pairwise([*widths[1:], widths[-1]]))
            size = max(1, VALUES_PER_CHUNK // (len(models) * largest))
        chunk = slice(self._rows_seen, self._rows_seen + size)
        rows = padded(parts)[:, chunk]
        row_weights = padding_weights(parts, length, runner.device)[:, chunk] / length
        x, target = runner.inputs(rows, models).float(), runner.targets(rows, models)
        estimator = SaliencyEstimator(runner.mlp, runner.head, params.views, x, target, row_weights)
        for name, part in getattr(estimator, method)(self._by_unit).items():
            self._saliencies[name] = self._saliencies.get(name, 0) + part
        self._rows_seen += size
        return self._rows_seen >= length or method == "magnitude"

    def _remove_least_salient(self, params: StackedParameters) -> None:
        remaining, costs = self._remaining(params), []
        for name, is_left in remaining.items():
            cost = self._saliencies[name].flatten(1).nan_to_num()  # (models, candidates)
            # Every layer keeps its most salient one, or nothing would reach the outputs.
            top = cost.masked_fill(~is_left, -math.inf).argmax(dim=1, keepdim=True)
            costs.append(cost.masked_fill(~is_left, math.inf).scatter(1, top, math.inf))
        count = self._count(params)
        wanted = np.minimum(self._config.prune_share * count, count - self._min_count[self.models])
        self._removed = np.maximum(1, np.round(wanted / 2 ** self._failures[self.models]))
        ranks = torch.cat(costs, dim=1).argsort(dim=1, stable=True).argsort(dim=1)
        kept = ranks >= torch.as_tensor(self._removed).to(ranks)[:, None]
        for name, mask in zip(remaining, kept.split([c.shape[1] for c in costs], 1), strict=True):
            view = params.views[name]
            view.mul_(mask.reshape(*view.shape[:2], -1))
        zero_dead_units(self._runner.mlp, params)

    def _remaining(self, params: StackedParameters) -> dict[str, Tensor]:
        """Return by layer, as (models, candidates), which weights or units are not yet pruned."""
        mlp = self._runner.mlp
        if self._by_unit:
            return {after.weight: is_connected(params, after) for _, after in hidden_layers(mlp)}
        return {name: params.views[name].flatten(1) != 0 for name in mlp.layout.weights}

    def _count(self, params: StackedParameters) -> Rows:
        return torch.cat(list(self._remaining(params).values()), dim=1).sum(dim=1).cpu().numpy()
