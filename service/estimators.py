"""Loads the estimators that 0.2.0 pickled. Nothing imports this module but such a pickle.

The pickle names this module first, then others that have since moved. Those names are pointed here,
where each of their classes is a plain record, which is converted to today's pickled state.
"""

import io
import json
import sys
from typing import Any

import numpy as np

import foldwise

from .store.rows import add_population

_MOVED_MODULES = ["service.records", "service.notices"]
_MOVED_MODULES += [
    f"trainers.{name}" for name in ("model_files", "schema", "columns", "images", "blend")
]
sys.modules.update({f"foldwise.{name}": sys.modules[__name__] for name in _MOVED_MODULES})


class _Record:
    def __setstate__(self, state: dict[str, Any]) -> None:
        fields = state.get("__dict__", state)  # Pydantic nests them
        vars(self).update({name: v for name, v in fields.items() if not name.startswith("_")})


Result = Trial = Scores = Estimate = Share = Threshold = Weights = Notice = _Record
SavedModel = Schema = Feature = Column = Frame = Blend = _Record


class Classifier:
    def __setstate__(self, state: dict[str, Any]) -> None:
        estimator: Any = self
        estimator.__class__ = getattr(foldwise, type(self).__name__)
        estimator.__setstate__(_upgraded(state) if "_saved" in state else state)


class Regressor(Classifier):
    pass


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    model = vars(state.pop("_saved"))
    networks = model.pop("networks")
    files = {"model.json": json.dumps(model | {"format": 2, "code": []}, default=vars).encode()}
    for trial, arrays in networks.items():
        np.savez(file := io.BytesIO(), **arrays)
        files[f"trial-{trial}.npz"] = file.getvalue()
    result = json.loads(json.dumps(state["result_"], default=vars))
    add_population(result, {"validation": state["validation"] or {}})
    for each in result["ensemble"]:
        each["model"] = model["configs"][each["trial"]].get("model", "mlp")
    if "classes_" in state:  # the model's labels were positions in it
        state["_class_positions"] = np.array(model["schema"].labels)
    return state | {"_model_files": files, "result_": result}
