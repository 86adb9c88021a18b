import functools
import importlib
import io
import sys
import threading
import zipfile
from typing import Annotated, Literal

import pytest
from pydantic import TypeAdapter

from foldwise.search_spaces.custom_models import CustomModel
from foldwise.search_spaces.distributions import SpaceError
from foldwise.search_spaces.parsing import parse_space
from foldwise.service.config import Settings
from foldwise.service.errors import Invalid
from foldwise.service.plugins.factory import ArchivedFactory
from foldwise.service.plugins.registry import ModelRegistry
from foldwise.service.plugins.signature import InvalidFactory, describe
from foldwise.trainers.models.custom_loader import load_factory, read_manifest


def factory(
    inputs,
    outputs,
    width: Annotated[int, {"int": [2, 9]}, "How wide."] = 4,
    dropout: float = 0.25,
    activation: Literal["mish", "elu"] = "elu",
    clip: float | None = None,
    gated=True,
):
    pass


MODELS = {"mine": TypeAdapter(CustomModel).validate_python(describe(factory) | {"digest": ""})}


def test_a_factorys_parameters_are_hyperparameters_with_its_defaults():
    (config,) = parse_space({"model": "mine", "clip": -2}, MODELS).grid()

    own = {"width": 4, "dropout": 0.25, "activation": "elu", "clip": -2.0, "gated": True}
    assert own.items() <= config.items()
    assert not config.keys() & {"units", "layers", "init", "pruning", "growth"}


def test_each_model_gets_only_its_own_settings():
    models = {
        "mine": TypeAdapter(CustomModel).validate_python(
            describe(lambda inputs, outputs, width=4, dropout=0.0: 0) | {"digest": ""}
        )
    }
    entries = {"model": ["mlp", "mine"], "width": [1, 2], "units": [8, 16], "dropout": 0.1}

    configs = parse_space(entries, models).grid()

    found = {(c["model"], c.get("width"), c.get("units"), c["dropout"]) for c in configs}
    assert found == {
        ("mlp", None, 8, 0.1),
        ("mlp", None, 16, 0.1),
        ("mine", 1, None, 0.1),
        ("mine", 2, None, 0.1),
    }


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"width": 2.5}, "space.width=2.5 must be an integer"),
        ({"width": "__import__('os')"}, "must be an integer"),
        ({"activation": "relu"}, "one of mish, elu"),
        ({"gated": 1}, "one of false, true"),
        ({"widht": 2}, "Did you mean 'width'"),
        ({"model": ["mlp", "mine"]}, "different defaults in the models mine, mlp"),
        ({"model": ["mlp", "mine"], "dropout": 0, "activation": "elu"}, "one of relu"),
    ],
)
def test_values_are_checked_against_the_types(entries, message):
    with pytest.raises(SpaceError, match=message):
        parse_space({"model": "mine"} | entries, MODELS)


def ranged(inputs, outputs, width: Annotated[int, {"uniform": [0, 1]}] = 1):
    pass


@pytest.mark.parametrize(
    ("unfit", "message"),
    [
        (lambda n_in, n_out: 0, "needs `outputs`, and `inputs` or `image`"),
        (lambda inputs, outputs, width: 0, "'width' has no default"),
        (lambda inputs, outputs, path="a": 0, "'path' is of type str"),
        (lambda inputs, outputs, epochs=1: 0, "name of a built-in hyperparameter"),
        (ranged, "Use int or log_int"),
    ],
)
def test_an_unfit_factory_is_explained(unfit, message):
    with pytest.raises(InvalidFactory, match=message):
        describe(unfit)


def test_a_file_is_packed_with_its_neighbours_and_outlives_them(tmp_path):
    (tmp_path / "model.py").write_text(
        "import json, yaml\n"
        "def cnn(inputs, outputs):\n    from parts.sizes import SIZE\n    return SIZE\n"
    )
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "sizes.py").write_text("SIZE = 7\n")
    (tmp_path / "secrets.txt").write_text("not part of the model")
    settings = Settings(tmp_path / "home")
    registry = ModelRegistry(settings)

    name = registry.add_file(f"{tmp_path}/model.py:cnn")
    file = settings.code_file(registry.find([name, "mlp"])[name].digest)
    (tmp_path / "parts" / "sizes.py").unlink()

    assert name == "model_cnn"
    assert zipfile.ZipFile(file).namelist()[:-1] == ["model.py", "parts/sizes.py"]
    assert read_manifest(file.read_bytes())["requirements"] == ["PyYAML"]
    assert load_factory(file.read_bytes())(inputs=1, outputs=1) == 7


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("1 / 0", r'(?s)model.py", line 1.*ZeroDivisionError'),
        ("other = 1", "has no attribute 'make'"),
        ("import os; os._exit(3)", "import crashed"),
    ],
)
def test_a_file_that_does_not_import_is_refused_with_the_cause(tmp_path, source, message):
    (tmp_path / "model.py").write_text(source)
    registry = ModelRegistry(Settings(tmp_path / "home"))

    with pytest.raises(Invalid, match=message):
        registry.find([registry.add_file(f"{tmp_path}/model.py:make")])


def test_a_closure_is_packed_with_its_values_and_the_local_modules_it_uses(tmp_path, monkeypatch):
    for name, size in {"first_size": 3, "second_size": 4}.items():
        (tmp_path / f"{name}.py").write_text(f"SIZE = {size}\n")
    with monkeypatch.context() as patch:
        patch.syspath_prepend(tmp_path)
        first, offset = importlib.import_module("first_size"), 10

        def make(inputs, outputs):
            import second_size
            import yaml

            return yaml.safe_load("100") + offset + first.SIZE + second_size.SIZE

        archived = ArchivedFactory.of(make)
    del sys.modules["first_size"]
    offset = 20

    assert archived(inputs=1, outputs=1) == 117
    assert read_manifest(archived.archive)["requirements"] == ["PyYAML", "cloudpickle"]
    assert zipfile.ZipFile(io.BytesIO(archived.archive)).namelist()[:-2] == [
        "first_size.py",
        "second_size.py",
    ]


def test_loading_a_class_changes_neither_the_users_own_nor_an_earlier_copy():
    scale = 1

    class Net:
        def __init__(self, inputs, outputs):
            super().__init__()

        def forward(self):
            return scale

    first, scale = ArchivedFactory.of(Net), 2
    second, scale = ArchivedFactory.of(Net), 3

    built = [make(inputs=1, outputs=1) for make in (first, second, Net)]

    assert [each.forward() for each in built] == [1, 2, 3]


@functools.cache
def widths(depth):
    return (*widths(depth - 1), 2**depth) if depth else ()


def test_a_cached_function_of_the_factorys_module_is_copied(monkeypatch):
    archived = ArchivedFactory.of(lambda inputs, outputs: widths(inputs))
    monkeypatch.delitem(globals(), "widths")

    assert archived(inputs=3, outputs=1) == (2, 4, 8)
    assert "test_plugins.py" not in zipfile.ZipFile(io.BytesIO(archived.archive)).namelist()


def test_an_object_that_is_no_factory_or_cannot_travel_is_refused():
    lock = threading.Lock()

    with pytest.raises(ValueError, match="It is a list"):
        ArchivedFactory.of([])
    with pytest.raises(ValueError, match=r"cannot be sent to a worker.*lock"):
        ArchivedFactory.of(lambda inputs, outputs: lock)


def test_another_pythons_bytecode_is_refused(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "version_info", (3, 99, 0))
        archived = ArchivedFactory.of(lambda inputs, outputs: 0)

    with pytest.raises(ValueError, match=r"pickled by Python 3\.99"):
        archived(inputs=1, outputs=1)
