"""Named spaces. A job's `space` overrides their entries one by one."""

import math
from typing import Any, Literal

from .auto import DatasetProfile, auto_entries

Preset = Literal["auto", "plain", "comp135_grid", "comp135_random", "comp135_sizing", "comp652"]

# The comp135 presets follow "Neural Nets in Practice" (Tufts COMP 135, Mike Hughes), and comp652
# follows lecture 6 of COMP 652, Machine Learning.
MAX_FIRST_UNITS, DOUBLINGS = 128, 4

_FIXED_PRESETS: dict[Preset, dict[str, Any]] = {
    "plain": {},
    "comp135_grid": {
        "layers": 1,
        "learning_rate": [0.1, 0.01, 0.001, 0.0001, 0.00001],
        "units": [50, 100, 200, 500, 1000, 2000],
    },
    "comp135_random": {
        "layers": 1,
        "optimizer": "sgd",
        "learning_rate": {"log_uniform": [0.001, 10]},
        "units": {"log_int": [18, 1024]},
    },
}
ALGORITHM_OF_PRESET: dict[Preset, Literal["grid", "random"]] = {
    "comp135_grid": "grid",
    "comp135_random": "random",
    "comp135_sizing": "grid",
}


def preset_entries(preset: Preset, profile: DatasetProfile) -> dict[str, Any]:
    sized = {"auto": auto_entries, "comp135_sizing": _comp135_sizing, "comp652": _comp652}
    return sized[preset](profile) if preset in sized else _FIXED_PRESETS[preset]


def _comp135_sizing(profile: DatasetProfile) -> dict[str, Any]:
    start = min(max(2, profile.inputs), MAX_FIRST_UNITS)
    return {
        "units": [start * 2**doubling for doubling in range(DOUBLINGS + 1)],
        "layers": [1, 2, 3],
        "l2": [0.00001, 0.0001, 0.001, 0.01],
    }


def _comp652(profile: DatasetProfile) -> dict[str, Any]:
    smallest = max(2, math.ceil(math.log2(max(1, profile.inputs))))
    return {
        "layers": [1, 2],
        "units": {"log_int": [smallest, smallest * 2**DOUBLINGS]},
        "activation": "sigmoid",
        "init": "uniform",
        "init_scale": 0.1,
        "optimizer": "sgd",
        "learning_rate": {"log_uniform": [0.01, 1]},
        "momentum": {"uniform": [0.5, 0.95]},
        "batch_size": 32,
        "epochs": 300,
        # Sigmoids with small weights start on a plateau.
        "patience": 50,
    }
