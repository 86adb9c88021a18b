"""Packing a delivered model, with the code that runs it, in MLflow's format."""

import ast
import hashlib
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ParamSchema, ParamSpec

from foldwise import trainers
from foldwise.trainers.model_files import SavedModel
from foldwise.trainers.own_code import description_of

REQUIREMENTS = ("mlflow", "numpy", "pandas", "polars", "torch")


def export_model(model_folder: Path, destination: Path) -> None:
    sources = _sources("model", {}) | {"loader": Path(__file__).with_name("loader.py").read_bytes()}
    # Named by content, so that models from different releases can share a process.
    package = f"_foldwise_{hashlib.sha256(b''.join(sources.values())).hexdigest()[:10]}"
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        code = Path(scratch) / package
        code.mkdir()
        for module, source in (sources | {"__init__": b""}).items():
            (code / f"{module}.py").write_bytes(source)
        mlflow.pyfunc.save_model(
            destination,
            loader_module=f"{package}.loader",
            data_path=str(model_folder),
            code_paths=[str(code)],
            # Inputs have no signature: MLflow would refuse the blanks and extras that we accept.
            signature=ModelSignature(
                params=ParamSchema([ParamSpec("probabilities", "boolean", False)])
            ),
            # A local suffix, as in 2.13.0+cpu, is not on PyPI.
            pip_requirements=[
                f"{name}=={version(name).partition('+')[0]}" for name in _requirements(model_folder)
            ],
        )


def _requirements(model_folder: Path) -> list[str]:
    saved, names = SavedModel.load(model_folder), set(REQUIREMENTS)
    if saved.schema.image_name:
        names.add("pillow")
    if any(feature.embedding for feature in saved.schema.features):
        names.add("sentence-transformers")
    for archive in saved.code.values():
        names.update(description_of(archive)["requirements"])
    return sorted(names)


def _sources(module: str, found: dict[str, bytes]) -> dict[str, bytes]:
    """A module of `trainers` and those that it imports."""
    if module not in found:
        found[module] = Path(trainers.__file__).with_name(f"{module}.py").read_bytes()
        for node in ast.walk(ast.parse(found[module])):
            if isinstance(node, ast.ImportFrom) and node.level:
                for name in [node.module] if node.module else [alias.name for alias in node.names]:
                    _sources(name, found)
    return found
