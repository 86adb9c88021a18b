"""Packing a delivered model, with the code that runs it, in MLflow's format."""

import ast
import hashlib
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from foldwise import trainers
from foldwise.trainers.model_files import SavedModel
from foldwise.trainers.own_code import description_of
from foldwise.trainers.schema import Feature

REQUIREMENTS = ("mlflow", "numpy", "pandas", "polars", "torch")
MODULES_OF_LOADER = ("model", "frame_columns", "record_keys")


def export_model(model_folder: Path, destination: Path) -> None:
    saved = SavedModel.load(model_folder)
    sources = {"loader": Path(__file__).with_name("loader.py").read_bytes()}
    for module in MODULES_OF_LOADER:
        _sources(module, sources)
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
            signature=ModelSignature(
                inputs=_input_schema(saved),
                params=ParamSchema([ParamSpec("probabilities", "boolean", False)]),
            ),
            # A local suffix, as in 2.13.0+cpu, is not on PyPI.
            pip_requirements=[
                f"{name}=={version(name).partition('+')[0]}" for name in _requirements(saved)
            ],
        )


def _input_schema(saved: SavedModel) -> Schema | None:
    """None where that will do, since under one MLflow is strict about names and types.

    Its server reads a CSV column as text only if the signature says so. Codes such as 250.1 and
    250.10 need that, and long ones that differ only in their last digits.
    """
    features = saved.schema.features
    if saved.schema.image_name or not any(map(_needs_text, features)):
        return None
    return Schema(
        [
            ColSpec("string" if _needs_text(each) else AnyType(), each.column.name, required=False)
            for each in features
        ]
    )


def _needs_text(feature: Feature) -> bool:
    """Not if it came as integers or a Categorical, which MLflow would then refuse."""
    column = feature.column
    is_text = column.is_verbatim and column.declared != "category"
    return is_text and column.kind == "category" and feature.categories.differ_only_as_text


def _requirements(saved: SavedModel) -> list[str]:
    names = set(REQUIREMENTS)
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
