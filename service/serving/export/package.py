"""Packing a model, with the code that runs it, in MLflow's format."""

import hashlib
import tempfile
from importlib.metadata import version
from pathlib import Path

import mlflow.pyfunc
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import AnyType

from foldwise import trainers
from foldwise.trainers.data.schema import Feature
from foldwise.trainers.inference.saved_model import SavedModel
from foldwise.trainers.learners.registry import learner_for
from foldwise.trainers.models.custom_loader import read_manifest

REQUIREMENTS = ("mlflow", "numpy", "pandas", "polars")


def export_model(model_folder: Path, destination: Path) -> None:
    saved = SavedModel.load(model_folder)
    # All of `trainers`, which imports nothing else of ours.
    root = Path(trainers.__file__).parent
    sources = {file.relative_to(root): file.read_bytes() for file in sorted(root.rglob("*.py"))}
    sources[Path("loader.py")] = Path(__file__).with_name("loader.py").read_bytes()
    # Named by content, so that models from different releases can share a process.
    package = f"_foldwise_{hashlib.sha256(b''.join(sources.values())).hexdigest()[:10]}"
    with tempfile.TemporaryDirectory(dir=destination.parent) as scratch:
        code = Path(scratch) / package
        for path, source in sources.items():
            (code / path).parent.mkdir(parents=True, exist_ok=True)
            (code / path).write_bytes(source)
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
    """None if possible, since a signature makes MLflow strict about names and types.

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
    for config in saved.configs.values():
        names.update(learner_for(config).requirements)
    if saved.schema.image_name:
        names.add("pillow")
    if saved.pretrained:
        names.update(("transformers", "torch"))
    if any(feature.embedding for feature in saved.schema.text_features):
        names.update(("sentence-transformers", "torch"))
    for archive in saved.code.values():
        names.update(read_manifest(archive)["requirements"])
    return sorted(names)
