"""The delivered model on disk: a JSON description and arrays, with no pickle."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..data.npz import Arrays, load_arrays
from ..data.pretrained.image_embeddings import MODEL_FILES
from ..data.schema import Schema
from ..data.types import DataError
from .ensemble import Ensemble

FORMAT = 3


@dataclass(frozen=True)
class SavedModel:
    schema: Schema
    ensemble: Ensemble
    threshold: float | None  # the least probability that is called positive, if one was chosen
    configs: dict[int, dict[str, Any]]  # by trial id
    artifacts: dict[int, Arrays]  # which only the trial's learner reads
    code: dict[str, bytes] = field(default_factory=dict)  # custom models' archives, by name
    pretrained: Path | None = None  # the folder of the model that embeds its images

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        description = {
            "format": FORMAT,
            "schema": self.schema.to_json(),
            "blend": asdict(self.ensemble),
            "threshold": self.threshold,
            "configs": self.configs,
            "code": list(self.code),
        }
        (folder / "model.json").write_text(json.dumps(description), encoding="utf-8")
        for trial, arrays in self.artifacts.items():
            np.savez(folder / f"trial-{trial}.npz", allow_pickle=False, **arrays)
        for position, archive in enumerate(self.code.values()):
            (folder / f"code-{position}.zip").write_bytes(archive)
        if self.pretrained:
            for name in MODEL_FILES:
                shutil.copyfile(self.pretrained / name, folder / name)

    @classmethod
    def load(cls, folder: Path) -> "SavedModel":
        description = json.loads((folder / "model.json").read_bytes())
        if description["format"] > FORMAT:
            raise DataError("The model is from a newer Foldwise. Upgrade to use it.")
        shares = {int(trial): share for trial, share in description["blend"]["shares"].items()}
        schema = Schema.from_json(description["schema"])
        return cls(
            schema=schema,
            ensemble=Ensemble(**description["blend"] | {"shares": shares}),
            threshold=description["threshold"],
            configs={trial: description["configs"][str(trial)] for trial in shares},
            artifacts={trial: load_arrays(folder / f"trial-{trial}.npz") for trial in shares},
            code={
                name: (folder / f"code-{position}.zip").read_bytes()
                for position, name in enumerate(description.get("code", []))
            },
            pretrained=folder if schema.embedded_image else None,
        )
