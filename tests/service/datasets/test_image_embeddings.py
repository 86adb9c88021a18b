import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from samples import bars, image_file, npz, photos, save_image_model, zipped

from foldwise.service.config import Settings
from foldwise.service.datasets.embeddings.cache import EmbeddingTask, prepare
from foldwise.service.datasets.embeddings.cache_keys import EmbeddingKey, PretrainedModels
from foldwise.service.datasets.embeddings.compute import compute
from foldwise.service.datasets.ingest import Table, TableInfo, ingest
from foldwise.service.datasets.readers.options import ReadOptions
from foldwise.service.errors import Invalid, Unavailable
from foldwise.service.jobs.planning.plan import make_plan
from foldwise.service.resources.cluster import Cluster
from foldwise.service.schemas.requests import JobSpec
from foldwise.trainers.data.images import BadImage, ImageFormat
from foldwise.trainers.data.pretrained.image_embeddings import ImageEmbedder
from foldwise.trainers.data.types import DataError

PHOTOS, LABELS = photos(40)
FRAME = ImageFormat(48, 64, 3)
ALLOWED = PretrainedModels(image=("first", "second"), threads=2)
DIGITS = np.where(bars(40, side=28)[0] == 255, 255, 0).astype(np.uint8)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save_image_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def upload(tmp_path):
    def stored(content):
        source, file = tmp_path / "upload", tmp_path / "t.parquet"
        source.write_bytes(content if isinstance(content, bytes) else npz(x=content, y=LABELS))
        return Table(file, ingest(source, file, ReadOptions()))

    return stored


def planned(table, allowed=ALLOWED, **fields):
    """The plan, the model that it chose, and its advice on pretrained models."""
    spec = JobSpec.model_validate({"dataset": "d", "target": "y"} | fields)
    plan = make_plan(spec, table, Cluster.guess(2), allowed)
    chosen = [each.get("embedding") for each in plan.spec["columns"].values()]
    advice = [each.message for each in plan.warnings if each.code == "pretrained_model"]
    return plan, next(iter(chosen), None), "".join(advice)


def stored_earlier(table):
    return replace(table, info=TableInfo(**table.info.model_dump(exclude={"originals"})))


@pytest.mark.parametrize(
    ("images", "is_photo"),
    [
        (PHOTOS, True),
        (PHOTOS / 255, True),
        (PHOTOS[..., 0], True),
        (PHOTOS[:, :32, :32], True),
        (PHOTOS[:, :16, :16], False),
        (PHOTOS[:, :28, :28, 0], False),
        (np.concatenate([PHOTOS, PHOTOS], axis=3), False),
        (DIGITS, False),
        (DIGITS.repeat(4, 1).repeat(4, 2)[..., None].repeat(3, 3), False),
    ],
)
def test_auto_takes_the_first_allowed_model_for_photos_only(upload, images, is_photo):
    table = upload(images)

    assert planned(table)[1:] == ("first" if is_photo else None, "")
    _, chosen, advice = planned(table, PretrainedModels())
    assert (chosen, "FOLDWISE_IMAGE_MODELS=facebook/dinov2-small" in advice) == (None, is_photo)


@pytest.mark.parametrize(
    ("fields", "chosen"),
    [
        ({"columns": {"X": {"embedding": "none"}}}, "none"),
        ({"columns": {"X": {"embedding": "second"}}}, "second"),
        ({"columns": {"X": {"kind": "image"}}}, "first"),
        ({"preset": "auto", "space": {"model": "mlp"}}, "first"),
        ({"preset": "auto", "space": {"model": "cnn"}}, None),
        ({"preset": "auto", "space": {"model": "lightgbm"}}, "first"),
        ({"preset": "auto", "space": {"model": ["linear", "mlp", "cnn"]}}, "first"),
        ({"preset": "plain"}, None),
        ({"objectives": {"metric": "minimize", "size": "minimize"}}, None),
    ],
)
def test_the_job_overrules_auto(upload, fields, chosen):
    assert planned(upload(PHOTOS), **fields)[1:] == (chosen, "")


def test_without_a_model_the_plan_is_the_one_for_pixels(upload):
    table = upload(PHOTOS)
    declined, *_ = planned(table, columns={"x": {"embedding": "none"}})

    assert declined.spec["space"] == planned(table, PretrainedModels())[0].spec["space"]
    assert declined.spec["space"]["model"] == "cnn"


def test_embedding_takes_up_to_half_of_the_time_and_auto_declines_a_long_one(
    upload, tmp_path, monkeypatch
):
    table, cached = upload(PHOTOS), replace(ALLOWED, cache=tmp_path)
    EmbeddingKey("images", "x", "first").file(tmp_path).touch()
    # Which makes 104 s in all.
    monkeypatch.setattr("foldwise.service.jobs.planning.image_embedding.SECONDS_PER_IMAGE", 5)

    def outcome(allowed, time, **fields):
        plan, chosen, advice = planned(table, allowed, search={"time": time}, **fields)
        return plan.estimated_seconds, chosen, "set search.time to 208" in advice

    assert outcome(ALLOWED, 60) == (60, None, True)
    assert outcome(ALLOWED, 208) == (208, "first", False)
    assert outcome(ALLOWED, 60, columns={"x": {"embedding": "first"}}) == (134, "first", False)
    assert outcome(cached, 60) == (60, "first", False)


def test_a_dataset_stored_without_its_originals_must_be_uploaded_again(upload):
    table = stored_earlier(upload(PHOTOS))

    _, chosen, advice = planned(table)

    assert (chosen, "Upload the file again" in advice) == (None, True)
    with pytest.raises(Invalid, match="Upload the file again"):
        planned(table, columns={"x": {"embedding": "first"}})


@pytest.mark.parametrize(
    ("images", "allowed", "fields", "message"),
    [
        (PHOTOS, PretrainedModels(text=("first",)), {}, "allows one with FOLDWISE_IMAGE_MODELS"),
        (PHOTOS, PretrainedModels(image=("other",)), {}, "not in FOLDWISE_IMAGE_MODELS"),
        (PHOTOS, ALLOWED, {"space": {"model": "cnn"}}, "no effect on cnn"),
        (PHOTOS[..., :2], ALLOWED, {}, "these have 2 channels"),
    ],
)
def test_refusals(upload, images, allowed, fields, message):
    with pytest.raises(Invalid, match=message):
        planned(upload(images), allowed, columns={"x": {"embedding": "first"}}, **fields)


def test_an_embedding_is_neither_augmented_nor_reduced(upload):
    plan, *_ = planned(upload(PHOTOS), columns={"x": {"embedding": "first"}}, space={"flip": 0.5})

    assert [each.code for each in plan.warnings if "flip" in each.message] == ["ignored_setting"]
    assert "resized" not in [each.code for each in plan.warnings]


@pytest.mark.parametrize("form", ["files", "large arrays", "small arrays", "floats"])
def test_training_embeds_the_full_size_image_as_prediction_does(
    upload, model, tmp_path, monkeypatch, form
):
    images = PHOTOS[:, :40, :50] if form == "small arrays" else PHOTOS
    files = {f"{row // 20}/{row:02}.png": image_file(each) for row, each in enumerate(images)}
    table = upload({"files": zipped(files), "floats": images / 255}.get(form, images))
    key = EmbeddingKey("images", table.info.columns[0].name, str(model))
    monkeypatch.setattr("foldwise.service.datasets.embeddings.compute.BYTES_PER_READ", 50_000)

    cached = compute(EmbeddingTask(key=key, table=table, destination=tmp_path, threads=2))

    predicted = ImageEmbedder(key.model_folder(tmp_path)).embed(list(files.values()), FRAME)
    np.testing.assert_allclose(cached["vectors"], predicted, atol=1e-6)


@pytest.mark.parametrize("architecture", ["ViT", "CLIP"])
def test_a_model_gives_the_same_vectors_each_time_it_is_loaded(tmp_path, architecture):
    save_image_model(tmp_path, architecture)

    first, second = (ImageEmbedder(tmp_path).embed(PHOTOS[:3], FRAME) for _ in range(2))

    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(np.linalg.norm(first, axis=1), 1, atol=1e-6)
    assert len(np.unique(first, axis=0)) == 3


def test_odd_images_are_embedded_and_broken_ones_named(model):
    sizes = [(1, 1), (3, 3), (50, 3), (60_000, 1), (2_100, 2_100)]
    files = [image_file(np.asarray(Image.new("RGB", size, "teal"))) for size in sizes]
    embedder = ImageEmbedder(model)

    vectors = embedder.embed(files, FRAME)

    np.testing.assert_allclose(vectors, vectors[[0] * len(sizes)], atol=1e-6)
    assert [FRAME.read_full_size(file).size for file in files[3:]] == [(4, 1), (1_050, 1_050)]
    with pytest.raises(BadImage, match="row 12 is damaged"):
        embedder.embed([files[0], b"no image"], FRAME, first_row=10)


def test_a_model_with_missing_weights_or_code_of_its_own_is_refused(model, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"depths": [2]}))
    with pytest.raises(DataError, match="lacks the weights"):
        ImageEmbedder(folder)

    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.A", "AutoModel": "own.B"}}
    (folder / "config.json").write_text(json.dumps(config | own))
    with pytest.raises(ValueError, match="custom code"):
        ImageEmbedder(folder)
    assert not (tmp_path / "ran").exists()


def test_a_model_without_safetensors_fails_with_the_cause_and_caches_nothing(
    upload, model, tmp_path
):
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "model.safetensors").rename(folder / "pytorch_model.bin")
    settings, key = Settings(tmp_path / "home"), EmbeddingKey("images", "x", str(folder))

    with pytest.raises(Unavailable, match=r"cannot be run: FileNotFoundError.*model\.safetensors"):
        prepare(key, upload(PHOTOS), settings, lambda: False)

    assert not settings.embeddings_folder("t").exists()


def test_a_model_from_the_hub_tells_two_scenes_apart(upload, tmp_path):
    from sklearn.datasets import load_sample_images

    parts = [scene[:, at : at + 427] for scene in load_sample_images().images for at in (0, 200)]
    table = upload(npz(x=np.stack(parts), y=np.arange(4) // 2))
    key = EmbeddingKey("images", "x", "facebook/dinov2-small")

    cached = compute(EmbeddingTask(key=key, table=table, destination=tmp_path, threads=2))

    cosines = cached["vectors"] @ cached["vectors"].T
    assert min(cosines[0, 1], cosines[2, 3]) > 0.5 > cosines[:2, 2:].max()
    assert len(str(cached["revision"])) == 40
