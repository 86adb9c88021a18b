"""A job's folds, split once and kept, so that later trials are scored on the same rows."""

from pathlib import Path

import numpy as np

from foldwise.trainers.data.npz import Arrays, load_arrays, section
from foldwise.trainers.evaluation.splits import Fold, Splits

from ..datasets.load import Examples
from ..errors import Conflict
from ..jobs.planning.duplicates import copies, split_groups
from ..resources.disk import atomic_write
from ..schemas.requests import Validation

FOLDS_FILE = "folds.npz"


def save_folds(folder: Path, examples: Examples, splits: Splits) -> None:
    arrays: Arrays = {
        "rows": examples.source_rows,
        "holdout": splits.holdout,
        "units": splits.groups,
    }
    for number, fold in enumerate(splits.folds):
        arrays |= {f"validation/{number}": fold.validation, f"test/{number}": fold.test}
    with atomic_write(folder / FOLDS_FILE) as file:
        np.savez(file, allow_pickle=False, **arrays)


def load_folds(folder: Path, examples: Examples, validation: Validation) -> Splits | None:
    """None if the job has not been split yet."""
    if not (folder / FOLDS_FILE).exists():
        return None
    arrays = load_arrays(folder / FOLDS_FILE)
    if not np.array_equal(arrays["rows"], examples.source_rows):
        raise Conflict(
            "This release would use other rows of the table than the job's trials did, so it "
            "cannot add to them. Submit the job again."
        )
    units = arrays.get("units")
    if units is None:  # jobs of 0.1.0 and 0.2.0 did not store them
        units = split_groups(examples, copies(examples.inputs, examples.targets))
    by_time, tests = validation.time is not None, section(arrays, "test")
    folds = []
    for number in map(str, range(len(tests))):
        stopping, test = arrays[f"validation/{number}"], tests[number]
        trains = units < units[stopping].min() if by_time else np.ones(len(units), dtype=bool)
        trains[np.concatenate([stopping, test, arrays["holdout"]])] = False
        folds.append(Fold(np.flatnonzero(trains).astype(np.int32), stopping, test))
    return Splits(
        tuple(folds),
        arrays["holdout"],
        units,
        "fixed"
        if validation.fixed is not None
        else "leave_one_out"
        if validation.folds == "leave_one_out"
        else "folds",
        by_time,
        is_holdout_reserved=validation.holdout == "test_folder",
        by_group=validation.group is not None,
    )
