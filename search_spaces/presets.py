"""Named spaces. A job's `space` overrides their entries one by one."""

from typing import Any, Literal

from .auto import Situation, auto_entries

Preset = Literal["auto", "plain", "comp135_grid", "comp135_random"]

# The lecture presets follow "Neural Nets in Practice" (Tufts COMP 135, Mike Hughes).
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
}


def preset_entries(preset: Preset, situation: Situation) -> dict[str, Any]:
    return auto_entries(situation) if preset == "auto" else _FIXED_PRESETS[preset]
