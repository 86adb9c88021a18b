"""Filling in a job's `validation` block, and refusing splits for which it has too few rows."""

from collections.abc import Iterator
from typing import Literal

import numpy as np

from foldwise.trainers.data.types import Rows
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.splits import MIN_ROWS_FOR_HOLDOUT, Scheme, Splits, make_splits

from ...datasets.load import Examples
from ...errors import Invalid
from ...schemas.requests import Validation
from ...schemas.responses import Split
from ...schemas.warnings import JobWarning
from .duplicates import copies, split_groups

MIN_GROUPS_FOR_HOLDOUT = 500
HOLDOUT_SHARE, MIN_HOLDOUT_ROWS, MAX_HOLDOUT_ROWS = 0.1, 400, 20_000
MIN_HOLDOUT_POSITIVES = 40
MAX_LEAVE_ONE_OUT = 1_000
# With more folds, each would test too short a period to say much about the next one.
MAX_DEFAULT_FOLDS_BY_TIME = 5
# With a larger group, the holdout's score would depend on whether that group fell into it.
MAX_GROUP_SHARE_OF_HOLDOUT = 0.2


class Splitter:
    def __init__(self, examples: Examples, validation: Validation, metric: Metric) -> None:
        if validation.group and validation.time:
            raise Invalid(
                f"validation.group={validation.group!r} cannot be combined with validation.time="
                f"{validation.time!r}, since a group may span all of time. Keep the one that "
                "describes your new rows: unseen groups, or later dates."
            )
        if validation.split == "random" and (validation.time or validation.group):
            field = "time" if validation.time else "group"
            raise Invalid(
                f"validation.split=random cannot be combined with validation.{field}="
                f"{getattr(validation, field)!r}. Remove one."
            )
        if validation.holdout == "test_folder" and examples.is_test is None:
            raise Invalid(
                "validation.holdout=test_folder needs a zip of images with a test/ or val/ folder. "
                "Remove it, or give a share."
            )
        if validation.fixed is not None and validation.folds is not None:
            raise Invalid(
                f"validation.fixed={validation.fixed} is a single split, so it cannot be combined "
                f"with validation.folds={validation.folds}. Remove one."
            )
        self.examples, self._asked, self._metric = examples, validation, metric
        self._rows = len(examples.inputs)
        self.copies = copies(examples.inputs, examples.targets)
        self._groups = split_groups(examples, self.copies)
        self._count = int(self._groups.max()) + 1
        rows = "rows" if self._count == self._rows else "distinct rows"
        self._noun = "times" if validation.time else "groups" if validation.group else rows
        self._class_groups = self._count_groups_per_class()

    def resolve(self, default_folds: int, seed: int) -> tuple[Validation, Splits]:
        """The `validation` block with its defaults filled in, and its splits."""
        validation = self._with_defaults(default_folds)
        try:
            return validation, self.split(validation, seed)
        except Invalid:
            if self._asked.folds is not None or validation.folds in (None, 3):
                raise
        # A rare class that some periods or groups lack may still be in each of three larger folds.
        validation = self._with_defaults(3)
        return validation, self.split(validation, seed)

    def _with_defaults(self, default_folds: int) -> Validation:
        asked = self._asked
        folds = asked.folds
        if folds is None and asked.fixed is None:
            most = min(self._count - 2, MAX_DEFAULT_FOLDS_BY_TIME) if asked.time else self._count
            if self._metric.name == "r2":
                most = min(most, self._rows // 2)
            if self.examples.targets.task == "binary":
                most = min(most, int(self._class_groups.min()))
            folds = max(3, min(default_folds, most))
        holdout = self._default_holdout() if asked.holdout == "auto" else asked.holdout
        split = asked.split if asked.time or asked.group else "random"
        return asked.model_copy(update={"split": split, "folds": folds, "holdout": holdout})

    def split(self, validation: Validation, seed: int) -> Splits:
        assert validation.holdout != "auto", "resolve() fills in the holdout"
        examples = self.examples
        holdout: float | Rows
        if validation.holdout == "test_folder":
            assert examples.is_test is not None
            holdout = np.flatnonzero(examples.is_test)
            share = len(np.unique(self._groups[holdout])) / self._count
        else:
            holdout = share = validation.holdout
        self._check_counts(validation, share)
        by_time, by_group = bool(validation.time), bool(validation.group)
        scheme = Scheme(validation.folds, validation.fixed, holdout, by_time, by_group)
        splits = make_splits(examples.targets, self._groups, scheme, seed)
        self._check_parts(splits, validation)
        return splits

    def warnings(self, validation: Validation, splits: Splits) -> Iterator[JobWarning]:
        examples, repeated = self.examples, self._rows - int(self.copies.max()) - 1
        if repeated and not validation.time:
            pairs = np.unique(self.copies * self._count + self._groups)
            remedy = (
                "Copies are kept on one side of every split, so no model is scored on a row it saw."
                if len(pairs) == self._rows - repeated
                else "They are spread over too many groups to be kept together, so they count as "
                "separate observations. If they are not, remove them."
            )
            message = f"{repeated:,} row(s) repeat the inputs of an earlier row. {remedy}"
            yield JobWarning(code="duplicates", message=message)
        reserved = splits.holdout if splits.is_holdout_reserved else splits.holdout[:0]
        if examples.is_test is not None and (moved := (~examples.is_test[reserved]).sum()):
            message = (
                f"{moved:,} image(s) outside the test folder are copies of images in it. They "
                "are held out with them, and never trained on."
            )
            yield JobWarning(code="duplicates", message=message)
        if examples.times is not None and (undated := np.isinf(examples.times).sum()):
            message = (
                f"{undated:,} row(s) have no value for the time {validation.time!r}. They are "
                "trained on as if they were the earliest, and never scored."
            )
            yield JobWarning(code="missing_time", column=validation.time, message=message)
        if classes := examples.targets.classes:
            labels = np.delete(examples.targets.values, reserved).astype(np.int64)
            counts = np.bincount(labels, minlength=classes)
            fewest = max(10, validation.folds if isinstance(validation.folds, int) else 0)
            if len(rare := np.flatnonzero(counts < fewest)):
                named = ", ".join(f"{examples.schema.labels[c]!r} ({counts[c]})" for c in rare[:10])
                more = f" and {len(rare) - 10} more" if len(rare) > 10 else ""
                message = (
                    f"These classes have very few rows: {named}{more}. The model will seldom "
                    "predict them, and the scores say little about them."
                )
                target = examples.schema.targets[0]
                yield JobWarning(code="rare_class", column=target, message=message)

    def describe(self, splits: Splits) -> Split:
        names = {"fixed": "one fixed split", "leave_one_out": "leave-one-out"}
        how = names.get(splits.kind, f"{len(splits.folds)} folds")
        by = self._asked.time or self._asked.group
        order = f"{'ordered' if splits.by_time else 'grouped'} by {by}" if by else "stratified"
        return Split(
            method=f"{how}, {order}",
            rows=self._rows,
            holdout=len(splits.holdout),
            train=[len(fold.train) for fold in splits.folds],
            validation=[len(fold.validation) for fold in splits.folds],
            test=[len(fold.test) for fold in splits.folds],
        )

    def _count_groups_per_class(self) -> Rows:
        targets = self.examples.targets
        if targets.task == "regression":
            return np.zeros(0, dtype=int)
        pairs = np.unique(self._groups * targets.classes + targets.values.astype(np.int64))
        return np.bincount(pairs % targets.classes, minlength=targets.classes)

    def _default_holdout(self) -> float | Literal["test_folder"]:
        """0 where its score would be too noisy. The estimate is then nested in the folds."""
        if self.examples.is_test is not None:
            return "test_folder"
        is_small = self._rows < MIN_ROWS_FOR_HOLDOUT
        # A holdout by time would deny the model its most useful rows, the latest.
        is_unsuited = self._asked.time or self._asked.folds == "leave_one_out"
        if is_small or is_unsuited or self._count < MIN_GROUPS_FOR_HOLDOUT:
            return 0.0
        rows = np.clip(HOLDOUT_SHARE * self._rows, MIN_HOLDOUT_ROWS, MAX_HOLDOUT_ROWS)
        if np.bincount(self._groups).max() > MAX_GROUP_SHARE_OF_HOLDOUT * rows:
            return 0.0
        share = round(float(rows) / self._rows, 4)
        if self.examples.targets.task == "binary":
            positives = np.bincount(self.examples.targets.values.astype(np.int64)).min()
            # One fixed split would score even fewer of them than a holdout.
            if positives * share < MIN_HOLDOUT_POSITIVES and self._asked.fixed is None:
                return 0.0
        return share

    def _check_counts(self, validation: Validation, holdout: float) -> None:
        folds, count = validation.folds, int(self._count * (1 - holdout))
        have = f"{count:,} {self._noun}" + (" outside the holdout" if holdout else "")
        if isinstance(folds, int) and folds + 2 * bool(validation.time) > count:
            most = count - 2 * bool(validation.time)
            fix = f"Set folds to at most {most}, or add" if most >= 3 else "Add"
            raise Invalid(f"validation.folds={folds} is too many for {have}. {fix} more rows.")
        if folds == "leave_one_out" and validation.time:
            raise Invalid(
                "validation.folds=leave_one_out would train on later rows than it tests on, which "
                "validation.time forbids. Give a number of folds."
            )
        if folds == "leave_one_out" and not 6 <= count <= MAX_LEAVE_ONE_OUT:
            raise Invalid(
                f"validation.folds=leave_one_out takes from 6 to {MAX_LEAVE_ONE_OUT:,} "
                f"{self._noun}, and there are {have}. Give a number of folds, such as 10."
            )
        if self.examples.targets.task == "binary" and self._class_groups.min() < 3:
            label = self.examples.schema.labels[int(self._class_groups.argmin())]
            raise Invalid(
                f"target: the class {label!r} is in only {self._class_groups.min()} {self._noun}, "
                "and training, stopping and testing need one each. Add more rows of that class."
            )

    def _check_parts(self, splits: Splits, validation: Validation) -> None:
        field = "fixed" if validation.fixed else "folds"
        asked = f"validation.{field}={getattr(validation, field)}"
        fix = "Change that share" if validation.fixed else "Use fewer folds"
        if validation.holdout:
            held = f"validation.holdout={validation.holdout}"
            change = "Set it to a share" if splits.is_holdout_reserved else "Raise it, set it to 0"
            self._check_part(splits.holdout, f"{held} leaves the holdout", change)
        for fold in splits.folds:
            self._check_part(fold.validation, f"{asked} leaves a validation fold", fix)
            if splits.kind != "leave_one_out":
                self._check_part(fold.test, f"{asked} leaves a test fold", fix)
            self._check_part(fold.train, f"{asked} leaves a training set", fix, trains=True)

    def _check_part(self, rows: Rows, cause: str, fix: str, trains: bool = False) -> None:
        targets, name = self.examples.targets, self._metric.name
        if len(rows) < (2 if name == "r2" else 1):
            raise Invalid(
                f"{cause} with {len(rows)} row(s), of {self._count:,} {self._noun} in all. "
                f"{fix}, or add more rows."
            )
        if targets.classes and (trains or name in ("auroc", "tpr_at_ppv")):
            counts = np.bincount(targets.values[rows].astype(np.int64), minlength=targets.classes)
            if np.count_nonzero(counts) < 2:
                lacking = int(counts.argmin())
                raise Invalid(
                    f"{cause} without the class {self.examples.schema.labels[lacking]!r}, which "
                    f"is in {self._class_groups[lacking]:,} {self._noun}, and "
                    f"{'training' if trains else name} needs two classes. "
                    f"{fix}, or add rows of that class."
                )
