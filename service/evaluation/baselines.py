"""A constant, a linear model and boosted trees, scored on the same rows as the estimate."""

import time
import warnings
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder, StandardScaler

from foldwise.trainers.data.types import Floats, Rows, sample_rows
from foldwise.trainers.evaluation.magnitudes import SAFE_IN_FLOAT32, safe_scale
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.selection import held_out_predictions
from foldwise.trainers.evaluation.splits import Fold, Scheme, make_splits
from foldwise.trainers.evaluation.trial_result import PooledPredictions, Predictions

from ..schemas.responses import Estimate
from .baseline_features import MediaFeatures
from .estimate import HeldOutPredictions, estimate

MAX_ROWS, MAX_VALUES, MIN_ROWS = 100_000, 5_000_000, 2_000
# Table cells that one core can prepare and begin to fit in a second.
VALUES_PER_SECOND = 1_000_000
MAX_LEVELS = 250
MAX_Z_SCORE = 100
MAX_TREES, MAX_LINEAR_STEPS = 1_000, 300
SECONDS_PER_YIELD = 1.0
LINEAR_SHARE = 0.3
FOLDS_FOR_LEAVE_ONE_OUT = 10

Predict = Callable[[Rows], Floats]
Fit = Generator[None, None, Predict]


class Baselines:
    """Iterate over `run()`, which yields about every second; then read `estimates`."""

    def __init__(self, problem: Problem, deadline: float) -> None:
        splits = problem.splits
        if splits.kind == "leave_one_out" and not len(splits.holdout):
            # A few folds score the same rows, without fitting a forest for each row.
            count = min(FOLDS_FOR_LEAVE_ONE_OUT, len(splits.folds))
            folds = Scheme(count, by_group=splits.by_group)
            splits = make_splits(problem.targets, splits.groups, folds, problem.seed)
        elif len(splits.holdout):
            last = splits.folds[-1]
            early, late = last.validation, last.test
            trained, stopping = (early, late) if splits.by_time else (late, early)
            fold = Fold(np.append(last.train, trained), stopping, splits.holdout)
            splits = replace(splits, folds=(fold,))
        self._problem, self._deadline = replace(problem, splits=splits), deadline
        self._truth, self._classes = problem.targets.values, problem.targets.classes
        # scikit-learn's trees hold their gradients in float32.
        self._scale = None if self._classes else safe_scale(self._truth, 0, SAFE_IN_FLOAT32)
        if self._scale is not None:
            self._truth = self._truth / self._scale
        self._media = MediaFeatures(problem.inputs, problem.targets)
        width = problem.inputs.numbers.shape[1] + len(problem.inputs.ordered) + self._media.width
        values = min(MAX_VALUES, (deadline - time.time()) * VALUES_PER_SECOND / len(splits.folds))
        self._max_rows = int(np.clip(values / width, MIN_ROWS, MAX_ROWS))
        self.estimates: dict[str, Estimate] = {}
        self.was_cut = False

    def run(self) -> Iterator[None]:
        models = {"constant": self._constant, "linear": self._linear, "trees": self._trees}
        for name, fit in models.items():
            share = LINEAR_SHARE if name == "linear" else 1
            unseen = yield from self._score(fit, _deadline(self._deadline, share))
            held_out = HeldOutPredictions.of(self._problem, unseen)
            self.estimates[name] = estimate(self._problem, held_out)

    def _score(
        self, fit: Callable[[Rows, Rows, float], Fit], end: float
    ) -> Generator[None, None, PooledPredictions]:
        folds = self._problem.splits.folds
        validation, test = [], []
        for done, fold in enumerate(folds):
            train, stop = self._sample(fold.train), self._sample(fold.validation)
            self.was_cut |= len(train) < len(fold.train)
            predict = yield from fit(train, stop, _deadline(end, 1 / (len(folds) - done)))
            # Only a threshold needs the validation rows.
            validation.append(predict(fold.validation) if self._problem.metric.ppv else np.zeros(0))
            predicted = predict(fold.test)
            test.append(predicted if self._scale is None else predicted * self._scale)
        # With a holdout there is one fold, and the holdout is its test rows.
        return held_out_predictions(self._problem, Predictions(validation, test, test[0]))[1]

    def _constant(self, train: Rows, stop: Rows, end: float) -> Fit:
        yield
        truth = self._truth[train]
        if self._classes:
            counts = np.bincount(truth, minlength=self._classes) + 0.5
            guess = counts / counts.sum()
        else:
            guess = (np.median if self._problem.metric.name == "mae" else np.mean)(truth, axis=0)
        return lambda rows: np.tile(guess, (len(rows), 1))

    def _linear(self, train: Rows, stop: Rows, end: float) -> Fit:
        numbers = make_pipeline(
            SimpleImputer(add_indicator=True, keep_empty_features=True),
            StandardScaler(),
            FunctionTransformer(lambda x: x.clip(-MAX_Z_SCORE, MAX_Z_SCORE)),
        )
        levels = OneHotEncoder(handle_unknown="ignore", max_categories=MAX_LEVELS)
        encode = self._encoder(numbers, levels, train, for_trees=False)
        x, truth = encode(train), self._truth[train]
        yield
        if not self._classes:
            ridge = Ridge().fit(x, truth)
            return lambda rows: ridge.predict(encode(rows)).reshape(len(rows), -1)
        model = LogisticRegression(warm_start=True)

        def grow(done: int, more: int) -> bool:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                return model.set_params(max_iter=more).fit(x, truth).n_iter_[0] == more

        yield from self._fit_gradually(grow, 20, MAX_LINEAR_STEPS, end)
        return lambda rows: self._probabilities(model, encode(rows), len(train))

    def _trees(self, train: Rows, stop: Rows, end: float) -> Fit:
        inputs = self._problem.inputs
        levels = OrdinalEncoder(
            handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=MAX_LEVELS
        )
        encode = self._encoder("passthrough", levels, train, for_trees=True)
        if self._classes:
            stop = stop[np.isin(self._truth[stop], self._truth[train])]
        stop = stop if len(stop) else train
        x, x_stop = encode(train), encode(stop)
        # A column with no value in these rows cannot be binned.
        x[:, np.isnan(x).all(axis=0)] = 0
        is_category = [False] * inputs.numbers.shape[1] + [not rank for rank in inputs.ordered]
        is_category += [False] * (x.shape[1] - len(is_category))
        forest = HistGradientBoostingClassifier if self._classes else HistGradientBoostingRegressor
        columns = self._truth.reshape(len(self._truth), -1).T
        models = []
        for position, truth in enumerate(columns):
            model = forest(
                categorical_features=is_category,
                early_stopping=True,
                min_samples_leaf=min(20, max(1, len(train) // 10)),
                l2_regularization=1.0,
                warm_start=True,
                random_state=self._problem.seed,
            )

            def grow(done: int, more: int, model: Any = model, truth: np.ndarray = truth) -> bool:
                model.set_params(max_iter=done + more)
                model.fit(x, truth[train], X_val=x_stop, y_val=truth[stop])
                return model.n_iter_ == done + more

            first = max(1, min(100, 2_000_000 // (x.size * (1 + self._problem.targets.outputs))))
            own_end = _deadline(end, 1 / (len(columns) - position))
            yield from self._fit_gradually(grow, first, MAX_TREES, own_end)
            models.append(model)
        if self._classes:
            return lambda rows: self._probabilities(models[0], encode(rows), len(train))
        return lambda rows: np.column_stack([model.predict(encode(rows)) for model in models])

    def _fit_gradually(
        self, grow: Callable[[int, int], bool], more: int, limit: int, end: float
    ) -> Iterator[None]:
        """Call `grow(steps done, steps more)` while it asks to go on, and time allows."""
        done = 0
        while done < limit:
            began = time.time()
            if not grow(done, more):
                return
            done += more
            step_seconds = (time.time() - began) / more
            yield
            more = min(8 * more, int(min(SECONDS_PER_YIELD, end - time.time()) / step_seconds))
            if time.time() + step_seconds > end:
                self.was_cut = True
                return
            more = max(1, more)

    def _encoder(
        self, numbers: Any, levels: Any, train: Rows, for_trees: bool
    ) -> Callable[[Rows], Any]:
        inputs = self._problem.inputs
        count = inputs.numbers.shape[1]

        def raw(rows: Rows) -> Floats:
            # In float64, so that squaring an outlier does not overflow.
            return np.hstack([inputs.numbers[rows], inputs.categories[rows]], dtype=np.float64)

        steps = [
            ("numbers", numbers, list(range(count))),
            ("levels", levels, list(range(count, count + len(inputs.ordered)))),
        ]
        parts = self._media.fit(train, for_trees)
        if count or inputs.ordered:
            transformer = ColumnTransformer(steps).fit(raw(train))
            parts.insert(0, lambda rows: transformer.transform(raw(rows)))

        def encode(rows: Rows) -> Any:
            blocks = [part(rows) for part in parts]
            if any(map(sparse.issparse, blocks)):
                return sparse.hstack([sparse.csr_array(block) for block in blocks], format="csr")
            return np.hstack(blocks)

        return encode

    def _probabilities(self, model: Any, x: Any, trained: int) -> Floats:
        """A class that the training rows lack gets the chance of one more row, not zero."""
        probabilities = np.full((x.shape[0], self._classes), 1 / (trained + 1))
        probabilities[:, model.classes_] = model.predict_proba(x)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def _sample(self, rows: Rows) -> Rows:
        sample = sample_rows(rows, self._max_rows, self._problem.seed)
        if not self._classes or len(sample) == len(rows):
            return sample
        return np.union1d(sample, rows[np.unique(self._truth[rows], return_index=True)[1]])


def _deadline(end: float, share: float) -> float:
    """When that share of the time left until `end` will have passed."""
    now = time.time()
    return now + share * (end - now)
