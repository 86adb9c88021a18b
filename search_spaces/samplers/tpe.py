"""The tree-structured Parzen estimator (Bergstra et al., 2011), on hyperopt."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import hyperopt
import numpy as np

from .history import History
from .model_based import MAX_MODELLED, ModelBasedSampler

ATTEMPTS = 3
# Of n trials, hyperopt takes the best GAMMA * sqrt(n) as the good ones.
# Its default, 0.25, leaves two in the first 64 trials, and the search stalls beside them.
GAMMA = 0.75


class TpeSampler(ModelBasedSampler):
    @cached_property
    def _domain(self) -> Any:
        # Labelled by column, since hyperopt need not know the user's names.
        priors = [
            hyperopt.hp.uniform(str(column), 0, 1)
            if axis.is_ordered
            else hyperopt.hp.randint(str(column), int(axis.size))
            for column, axis in enumerate(self._encoding.axes)
        ]
        return hyperopt.Domain(None, priors)

    def _suggest(self, history: History, running: np.ndarray) -> Iterator[np.ndarray]:
        history = history.demoted().thinned(MAX_MODELLED, self._random)
        # Running trials count as the worst, like failed ones, so that the next goes elsewhere.
        losses = np.r_[history.scalarised(self._random), np.ones(len(running))]
        trials = self._trials(np.r_[history.points, running], losses)
        is_ordered, sizes = self._encoding.is_ordered, self._encoding.sizes
        for attempt in range(ATTEMPTS):
            (document,) = hyperopt.tpe.suggest(
                [len(losses)],
                self._domain,
                trials,
                int(self._random.integers(2**31)),
                n_startup_jobs=0,
                # If the best of many draws has been tried, the best of fewer is more often new.
                n_EI_candidates=24 // 3**attempt,
                gamma=GAMMA,
                verbose=False,
            )
            drawn = np.array([document["misc"]["vals"][str(c)][0] for c in range(len(sizes))])
            yield self._encoding.snap(np.where(is_ordered, drawn, (drawn + 0.5) / sizes)[None])[0]

    def _trials(self, points: np.ndarray, losses: np.ndarray) -> Any:
        axes = self._encoding.axes
        miscs = []
        for number, point in enumerate(points.tolist()):
            # An empty list is how hyperopt marks a hyperparameter of another branch.
            values = {
                str(column): [at if axis.is_ordered else int(at * axis.size)] if at >= 0 else []
                for column, (axis, at) in enumerate(zip(axes, point, strict=True))
            }
            numbers = {label: [number] * len(seen) for label, seen in values.items()}
            miscs.append({"tid": number, "cmd": self._domain.cmd, "idxs": numbers, "vals": values})
        results = [{"status": hyperopt.STATUS_OK, "loss": loss} for loss in losses.tolist()]
        documents = hyperopt.Trials().new_trial_docs(
            range(len(miscs)), [None] * len(miscs), results, miscs
        )
        done = [document | {"state": hyperopt.JOB_STATE_DONE} for document in documents]
        return hyperopt.trials_from_docs(done, validate=False)
