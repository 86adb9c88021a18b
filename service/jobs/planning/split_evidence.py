"""Whether a random split is too optimistic, by scoring a small forest on it and on another."""

import numpy as np

from foldwise.trainers.data.types import Floats, Rows

from ...datasets.columns.name_hints import names_entity
from ...datasets.load import Examples
from ...datasets.split_columns import EntityColumn, TimeColumn

MAX_ROWS, MAX_VALUES, MIN_ROWS = 4_000, 80_000, 1_000
MAX_CLASSES = 10
TREES, FOLDS = 8, 3
# Rows are sampled in runs of time, or by group, since scattered rows would hide how alike
# neighbours are.
ROWS_PER_RUN, MIN_SAMPLED_GROUPS = 20, 100
# The quantiles of time at which test blocks begin. On average, the forests then train on as many
# rows as those of the random folds do.
ORIGINS = (0.55, 0.7, 0.85)
# How much larger the stricter split's squared error must be, as a ratio and against chance.
MIN_ERROR_RATIO, MIN_STANDARD_ERRORS = 1.1, 2.5
# The ratio needed to tell an entity from an ordinary category, or from a measurement.
MIN_CLEAR_ERROR_RATIO = 1.5
# Rows with the same measurement are often somewhat alike, as cars with one engine are.
MIN_ERROR_RATIO_OF_NUMBERS = 3
# Targets are clipped to these quantiles, so that a few outliers do not decide the split.
CLIPPED_QUANTILES = (0.005, 0.995)


class SplitEvidence:
    """Its seed is fixed, so that every job on a table gets the same kind of split."""

    def __init__(self, examples: Examples, copies: Rows) -> None:
        self._examples, self._copies = examples, copies
        width = examples.inputs.numbers.shape[1] + len(examples.inputs.ordered)
        self._max_rows = int(np.clip(MAX_VALUES // max(1, width), MIN_ROWS, MAX_ROWS))

    def later_rows_are_harder(self, column: TimeColumn) -> bool:
        random = np.random.default_rng(0)
        dated = random.permutation(np.flatnonzero(~np.isnan(column.times)))
        dated = dated[column.times[dated].argsort(kind="stable")]
        runs = _shuffled(np.arange(len(dated)) // ROWS_PER_RUN)
        rows = dated[np.sort(runs.argsort(kind="stable")[: self._max_rows])]
        x, y, times = self._inputs(rows), self._targets(rows), column.times[rows]
        # Rows of one time stay on one side, and the first time is never tested.
        starts = np.quantile(times, ORIGINS, method="lower").clip(np.nextafter(times[0], np.inf))
        blocks = starts.searchsorted(times, "right")
        is_late = blocks > 0
        if not is_late.any():
            return False
        shuffled = _losses(_out_of_fold(x, y, self._copies[rows]))

        def is_harder(x: Floats) -> bool:
            forward = [
                _residuals(x, y, blocks < block, blocks == block)
                for block in np.unique(blocks[is_late])
            ]
            late = _losses(np.concatenate(forward))
            # Late rows may also be harder than early ones under any split, as when sales grow.
            return _exceeds(late, shuffled[is_late]) or _exceeds(late, shuffled, are_paired=False)

        # Trees predict a little worse past the last date even if dates mean nothing. So later
        # rows must also be harder for a forest that is not given the column.
        return is_harder(x) and is_harder(self._inputs(rows, without=column.name))

    def new_groups_are_harder(self, column: EntityColumn) -> bool:
        rows = self._sample_groups(column.groups)
        groups = np.unique(column.groups[rows], return_inverse=True)[1]
        x, y = self._inputs(rows), self._targets(rows)
        others = self._inputs(rows, without=column.name)

        def shuffled(x: Floats) -> Floats:
            return _losses(_out_of_fold(x, y, self._copies[rows]))

        if column.looks_like == "word":
            # New values of any category are harder. It is an entity only if the other columns
            # identify it, so that they are harder even without it.
            grouped, seen = _losses(_out_of_fold(others, y, groups)), shuffled(others)
            return _exceeds(grouped, seen, MIN_CLEAR_ERROR_RATIO)
        residuals = _out_of_fold(x, y, groups)
        grouped = _losses(residuals)
        if not names_entity(column.name):
            # A number that helps to predict its own unseen values is a measurement.
            without = _losses(_out_of_fold(others, y, groups))
            if without.mean() > MIN_CLEAR_ERROR_RATIO * grouped.mean():
                return False
        # A network learns each group's mean, which a few trees seldom do, so it is added here.
        sums = np.stack([np.bincount(groups, each) for each in residuals.T], axis=1)
        levels = (sums[groups] - residuals) / np.bincount(groups)[groups, None]
        ratio = MIN_ERROR_RATIO if column.looks_like == "id" else MIN_ERROR_RATIO_OF_NUMBERS
        seen = _losses(residuals - levels)
        return _exceeds(grouped, seen, ratio) or _exceeds(grouped, shuffled(x), ratio)

    def _sample_groups(self, groups: Rows) -> Rows:
        ranks = _shuffled(groups)
        rows = np.lexsort((np.random.default_rng(0).random(len(groups)), ranks))
        if len(rows) <= self._max_rows:
            return rows
        place_in_group = np.arange(len(rows)) - ranks[rows].searchsorted(ranks[rows])
        per_group = self._max_rows // min(MIN_SAMPLED_GROUPS, groups.max() + 1)
        return rows[place_in_group < per_group][: self._max_rows]

    def _inputs(self, rows: Rows, without: str | None = None) -> Floats:
        schema, inputs = self._examples.schema, self._examples.inputs
        table = np.hstack([inputs.numbers[rows], inputs.categories[rows]], dtype=np.float32)
        is_kept = [name != without for name in (*schema.number_names, *schema.category_names)]
        # A constant, since no other column may be left.
        parts: list[Floats] = [np.zeros((len(rows), 1)), table[:, np.array(is_kept, dtype=bool)]]
        if inputs.images is not None or inputs.texts:
            from ...evaluation.baseline_features import MediaFeatures

            media = MediaFeatures(inputs, self._examples.targets)
            parts += [part(rows) for part in media.fit(rows, for_trees=True)]
        return np.hstack(parts, dtype=np.float32)

    def _targets(self, rows: Rows) -> Floats:
        """(rows, outputs): numbers scaled to a range of 1, or the commonest classes one-hot."""
        values = self._examples.targets.values[rows]
        if self._examples.targets.classes:
            commonest = np.argsort(-np.bincount(values), kind="stable")[:MAX_CLASSES]
            return (values[:, None] == commonest).astype(np.float64)
        values = values.clip(*np.quantile(values, CLIPPED_QUANTILES, axis=0))
        spans = np.ptp(values, axis=0)
        return (values - values.min(axis=0)) / np.where(spans > 0, spans, 1)


def _shuffled(groups: Rows) -> Rows:
    """The same groups, numbered from 0 in a random order."""
    distinct, numbers = np.unique(groups, return_inverse=True)
    return np.random.default_rng(0).permutation(len(distinct))[numbers]


def _out_of_fold(x: Floats, y: Floats, groups: Rows) -> Floats:
    """Each row's residuals, from a cross-validation that keeps groups together."""
    folds, residuals = _shuffled(groups) % FOLDS, np.zeros_like(y)
    for fold in np.unique(folds) if folds.any() else ():
        residuals[folds == fold] = _residuals(x, y, folds != fold, folds == fold)
    return residuals


def _residuals(x: Floats, y: Floats, train: np.ndarray, test: np.ndarray) -> Floats:
    # scikit-learn takes a second to import, and most tables have no candidate to test.
    from sklearn.ensemble import ExtraTreesRegressor

    tried = min(x.shape[1], max(10, round(x.shape[1] ** 0.5)))
    forest = ExtraTreesRegressor(TREES, min_samples_leaf=2, max_features=tried, random_state=0)
    forest.fit(x[train], y[train, 0] if y.shape[1] == 1 else y[train])
    return y[test] - forest.predict(x[test]).reshape(-1, y.shape[1])


def _losses(residuals: Floats) -> Floats:
    return np.square(residuals).sum(axis=1)


def _exceeds(
    strict: Floats, shuffled: Floats, ratio: float = MIN_ERROR_RATIO, are_paired: bool = True
) -> bool:
    def is_beyond_chance(a: Floats, b: Floats) -> bool:
        variance = (a - b).var() / len(a) if are_paired else a.var() / len(a) + b.var() / len(b)
        return bool(a.mean() - b.mean() > MIN_STANDARD_ERRORS * variance**0.5)

    # A few large errors, as on holidays, hide a difference in squares that absolute errors show.
    return bool(strict.mean() > ratio * shuffled.mean()) and (
        is_beyond_chance(strict, shuffled) or is_beyond_chance(strict**0.5, shuffled**0.5)
    )
