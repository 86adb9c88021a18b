"""Settling a job's `validation` block, and refusing splits that its rows cannot fill."""

from typing import Literal

import numpy as np

from foldwise.trainers.data.types import Rows
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.splits import Scheme, Splits, make_splits

from ...datasets.load import Examples
from ...errors import Invalid
from ...schemas.requests import Validation
from ...schemas.responses import Split
from ...schemas.warnings import JobWarning
from .duplicates import copies, join_groups

MIN_ROWS_FOR_HOLDOUT = 2_000
MIN_UNITS_FOR_HOLDOUT = 500
HOLDOUT_SHARE, MIN_HOLDOUT_ROWS, MAX_HOLDOUT_ROWS = 0.1, 400, 20_000
MIN_HOLDOUT_POSITIVES = 40
MAX_LEAVE_ONE_OUT = 1_000
MAX_RARE_CLASSES_NAMED = 10
# More would test only the next few rows, and so say little of the next stretch of time.
MAX_DEFAULT_FOLDS_BY_TIME = 5
# Of a holdout's rows. Its score would hang on whether a larger unit happened to fall into it.
MAX_UNIT_SHARE_OF_HOLDOUT = 0.2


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
                f"validation.fixed={validation.fixed} is one rotation, so it cannot be combined "
                f"with validation.folds={validation.folds}. Remove one."
            )
        self.examples, self._asked, self._metric = examples, validation, metric
        self._rows = len(examples.inputs)
        self.copies = copies(examples.inputs, examples.targets)
        self._units: Rows
        if examples.times is not None:
            self._units, self._noun = np.unique(examples.times, return_inverse=True)[1], "times"
        elif examples.groups is not None:
            self._units, self._noun = join_groups(examples.groups, self.copies), "groups"
        else:
            self._units = self.copies
            self._noun = "rows" if self._units.max() + 1 == self._rows else "distinct rows"
        self._count = int(self._units.max()) + 1
        self._class_units = self._units_of_classes()

    def settle(self, usual_folds: int, seed: int) -> tuple[Validation, Splits]:
        """The block with its blanks filled in, and its splits."""
        validation = self._resolve(usual_folds)
        try:
            return validation, self.split(validation, seed)
        except Invalid:
            if self._asked.folds is not None or validation.folds in (None, 3):
                raise
        # Larger folds may each have the rare class that a stretch of time or some groups lack.
        validation = self._resolve(3)
        return validation, self.split(validation, seed)

    def _resolve(self, usual_folds: int) -> Validation:
        asked = self._asked
        folds = asked.folds
        if folds is None and asked.fixed is None:
            most = min(self._count - 2, MAX_DEFAULT_FOLDS_BY_TIME) if asked.time else self._count
            if self._metric.name == "r2":
                most = min(most, self._rows // 2)
            if self.examples.targets.task == "binary":
                most = min(most, int(self._class_units.min()))
            folds = max(3, min(usual_folds, most))
        holdout = self._usual_holdout() if asked.holdout == "auto" else asked.holdout
        split = asked.split if asked.time or asked.group else "random"
        return asked.model_copy(update={"split": split, "folds": folds, "holdout": holdout})

    def split(self, validation: Validation, seed: int) -> Splits:
        assert validation.holdout != "auto", "settle() fills in the holdout"
        examples = self.examples
        holdout: float | Rows
        if validation.holdout == "test_folder":
            assert examples.is_test is not None
            holdout = np.flatnonzero(examples.is_test)
            self._check_counts(validation, len(np.unique(self._units[holdout])) / self._count)
        else:
            holdout = validation.holdout
            self._check_counts(validation, holdout)
        scheme = Scheme(validation.folds, validation.fixed, holdout)
        splits = make_splits(examples.targets, self._units, examples.times, scheme, seed)
        self._check_parts(splits, validation)
        return splits

    def warnings(self, validation: Validation, splits: Splits) -> list[JobWarning]:
        warnings = []
        repeated = self._rows - int(self.copies.max()) - 1
        if repeated and not validation.time:
            pairs = np.unique(self.copies * self._count + self._units)
            remedy = (
                "Copies are kept on one side of every split, so no model is scored on a row it saw."
                if len(pairs) == self._rows - repeated
                else "Some copies lie in different groups, and may flatter the score. If they are "
                "not separate observations, remove them."
            )
            message = f"{repeated:,} row(s) repeat the inputs of an earlier row. {remedy}"
            warnings.append(JobWarning(code="duplicates", message=message))
        if splits.is_holdout_reserved:
            assert self.examples.is_test is not None
            if moved := len(splits.holdout) - int(self.examples.is_test.sum()):
                message = (
                    f"{moved:,} image(s) outside the test folder are copies of images in it. They "
                    "are held out with them, and never trained on."
                )
                warnings.append(JobWarning(code="duplicates", message=message))
        times = self.examples.times
        if times is not None and (undated := int(np.isinf(times).sum())):
            message = (
                f"{undated:,} row(s) have no value for the time {validation.time!r}. They are "
                "trained on as if they were the earliest, and never scored."
            )
            warnings.append(
                JobWarning(code="missing_time", column=validation.time, message=message)
            )
        if self._class_units.size:
            folds = validation.folds if isinstance(validation.folds, int) else 5
            labels = self.examples.targets.values.astype(np.int64)
            if splits.is_holdout_reserved:
                labels = np.delete(labels, splits.holdout)
            counts = np.bincount(labels, minlength=self.examples.targets.classes)
            rare = np.flatnonzero(counts < max(folds, 10))
            if rare.size:
                schema = self.examples.schema
                named = [
                    f"{schema.labels[c]!r} ({counts[c]})" for c in rare[:MAX_RARE_CLASSES_NAMED]
                ]
                more = f" and {len(rare) - len(named)} more" if len(rare) > len(named) else ""
                message = (
                    f"These classes have very few rows: {', '.join(named)}{more}. The model will "
                    "seldom predict them, and the scores say little about them."
                )
                warnings.append(
                    JobWarning(code="rare_class", column=schema.targets[0], message=message)
                )
        return warnings

    def describe(self, splits: Splits) -> Split:
        how = {
            "folds": f"{len(splits.folds)} folds",
            "fixed": "one fixed split",
            "leave_one_out": "leave-one-out",
        }[splits.kind]
        by = self._asked.time or self._asked.group
        return Split(
            method=f"{how}, {'ordered' if splits.by_time else 'grouped'} by {by}"
            if by
            else f"{how}, stratified",
            rows=self._rows,
            holdout=len(splits.holdout),
            train=[len(fold.train) for fold in splits.folds],
            validation=[len(fold.validation) for fold in splits.folds],
            test=[len(fold.test) for fold in splits.folds],
        )

    def _units_of_classes(self) -> Rows:
        targets = self.examples.targets
        if targets.task == "regression":
            return np.zeros(0, dtype=int)
        pairs = np.unique(self._units * targets.classes + targets.values.astype(np.int64))
        return np.bincount(pairs % targets.classes, minlength=targets.classes)

    def _usual_holdout(self) -> float | Literal["test_folder"]:
        """None where it would be too noisy; the choice is then nested in the rotations."""
        if self.examples.is_test is not None:
            return "test_folder"
        is_small = self._rows < MIN_ROWS_FOR_HOLDOUT
        # In time, the latest rows are worth the most to the model, and each rotation tests ahead.
        is_unsuited = self._asked.time or self._asked.folds == "leave_one_out"
        if is_small or is_unsuited or self._count < MIN_UNITS_FOR_HOLDOUT:
            return 0.0
        rows = np.clip(HOLDOUT_SHARE * self._rows, MIN_HOLDOUT_ROWS, MAX_HOLDOUT_ROWS)
        if np.bincount(self._units).max() > MAX_UNIT_SHARE_OF_HOLDOUT * rows:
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
        if self.examples.targets.task == "binary" and self._class_units.min() < 3:
            label = self.examples.schema.labels[int(self._class_units.argmin())]
            raise Invalid(
                f"target: the class {label!r} is in only {self._class_units.min()} {self._noun}, "
                "and training, stopping and testing need one each. Add more rows of that class."
            )

    def _check_parts(self, splits: Splits, validation: Validation) -> None:
        field = "fixed" if validation.fixed else "folds"
        setting = f"validation.{field}={getattr(validation, field)}"
        fix = "Change that share" if validation.fixed else "Use fewer folds"
        if validation.holdout:
            held = f"validation.holdout={validation.holdout}"
            change = "Set it to a share" if splits.is_holdout_reserved else "Raise it, set it to 0"
            self._check_part(splits.holdout, f"{held} leaves the holdout", change)
        for fold in splits.folds:
            self._check_part(fold.validation, f"{setting} leaves a validation fold", fix)
            if splits.kind != "leave_one_out":
                self._check_part(fold.test, f"{setting} leaves a test fold", fix)
            self._check_part(fold.train, f"{setting} leaves a training set", fix, trains=True)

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
                    f"is in {self._class_units[lacking]:,} {self._noun}, and "
                    f"{'training' if trains else name} needs two classes. "
                    f"{fix}, or add rows of that class."
                )
