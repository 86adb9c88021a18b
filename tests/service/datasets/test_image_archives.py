import io
import struct
import zipfile
import zlib

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import bars, image_file, npz, zipped

from foldwise.service.datasets.ingest import Table
from foldwise.service.datasets.readers.limits import TooLarge
from foldwise.service.datasets.readers.options import ReadOptions
from foldwise.service.jobs.planning.duplicates import copies
from foldwise.service.serving.prediction_files import read_inputs
from foldwise.trainers.data.types import DataError

X, Y = bars(30)
NAMES = ["across", "upright", "none"]
FILES = {
    f"{NAMES[y]}/{row:02}.png": image_file(x) for row, (x, y) in enumerate(zip(X, Y, strict=True))
}


def claiming(width, height):
    """A PNG whose header has that size."""
    content = bytearray(image_file(X[0]))
    content[16:24] = struct.pack(">II", width, height)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    return bytes(content)


@pytest.mark.parametrize(
    "x",
    [X, X[..., None], X[:, None], X.astype(">i4"), np.asfortranarray(X), X.astype(np.float16)],
    ids=["plain", "channels last", "channels first", "big-endian", "column-major", "floats"],
)
@pytest.mark.parametrize(
    "y", [Y, Y[:, None].astype(np.uint8), np.eye(3)[Y]], ids=["flat", "column", "one-hot"]
)
def test_arrays_become_the_columns(read, load, x, y):
    info, _ = read(npz(x=x, y=y))
    examples = load(npz(x=x, y=y))

    assert [(c.name, c.kind, c.missing) for c in info.columns] == [
        ("x", "image", 0),
        ("y", "number", 0),
    ]
    assert (examples.inputs.images[..., 0] == X).all()
    assert (examples.schema.labels, examples.warnings) == ((0, 1, 2), [])


def test_other_arrays_are_ordinary_columns(load):
    examples = load(npz(x=X, size=np.c_[Y * 0.5, -Y], y=np.array(NAMES, "S")[Y], version=3))

    assert examples.schema.number_names == ("size_1", "size_2")
    assert examples.schema.labels == ("across", "none", "upright")


def test_many_numbered_classes_of_images_are_not_amounts(load):
    assert load(npz(x=bars(400)[0], y=np.arange(400) % 100)).targets.classes == 100


@pytest.mark.parametrize(
    "place",
    [
        "{}",
        "./{}",
        "data/{}",
        "data\\{}",
        "set/{split}/{}",
        "seg_{split}Images/{}",
        "{kind}/deeper/{name}",
    ],
)
def test_a_folder_for_each_class_however_it_is_wrapped(load, place):
    files = {}
    for row, (path, content) in enumerate(FILES.items()):
        kind, name = path.split("/")
        files[place.format(path, split=["train", "Test"][row % 2], kind=kind, name=name)] = content
    clutter = [
        "__MACOSX/across/._00.png",
        "across/._01.png",
        ".DS_Store",
        "none/Thumbs.db",
        "empty/",
    ]

    examples = load(zipped(files | dict.fromkeys(clutter, b"")), target="label")

    labels = np.array(examples.schema.labels)[examples.targets.values]
    found = {
        image.tobytes(): label for image, label in zip(examples.inputs.images, labels, strict=True)
    }
    assert found == {x.tobytes(): NAMES[y] for x, y in zip(X, Y, strict=True)}


@pytest.mark.parametrize("classes", [["not_valid", "valid"], ["test_negative", "test_positive"]])
def test_classes_that_sound_like_one_split_stay_classes(read, classes):
    files = {f"{name}/{name}_batch/1.png": image_file(X[0]) for name in classes}

    assert read(zipped(files))[1]["label"] == classes


@pytest.mark.parametrize(
    ("places", "held_out"),
    [
        (["train/{}", "test/{}"], "test/"),
        (["data/Training/{}", "data/Testing/{}", "data/Validation/{}"], "Testing/"),
        (["seg_train/seg_train/{}", "seg_test/seg_test/{}", "seg_pred/seg_pred"], "seg_test/"),
        (["{}/train", "{}/test"], "test/"),
        (["train/{}", "val/{}"], "val/"),
        (["train/{}", "valid/{}", "test/unknown"], "valid/"),
        (["train/{}", "test"], None),
        (["{}"], None),
    ],
)
def test_the_owners_test_set_is_recorded(read, tmp_path, places, held_out):
    files = {f"{each.format(name)}/1.png": image_file(X[0]) for each in places for name in NAMES}

    table = Table(tmp_path / "stored", read(zipped(files))[0])

    if held_out:
        assert table.holdout().tolist() == [held_out in name for name in table.files()]
    else:
        assert table.holdout() is None


def test_mixed_sizes_and_formats_meet_at_the_median(read):
    colour = np.dstack([X[0]] * 3)
    files = {
        "1/a.PNG": image_file(X[0], size=(10, 20)),
        "1/b.jpeg": image_file(colour, "JPEG", size=(100, 200)),
        "2/c.png": image_file(colour, "JPEG", size=(900, 300)),
        "2/notes.txt": b"",
    }

    info, _ = read(zipped(files))

    assert [(c.name, c.kind) for c in info.columns] == [("image", "image"), ("label", "category")]
    assert info.columns[0].frame.shape == (64, 32, 3)
    assert [warning.code for warning in info.warnings] == ["ignored_files", "resized"]
    assert read(zipped(files), image_size=128)[0].columns[0].frame.shape == (128, 64, 3)


def test_copies_of_an_image_stay_on_one_side_of_a_split(load):
    examples = load(npz(x=X[np.arange(60) % 30], y=Y[np.arange(60) % 30]))

    assert copies(examples.inputs, examples.targets).tolist() == [*range(30)] * 2


def test_files_to_predict_keep_their_order_and_names(load, save):
    schema, names = load(npz(x=X, y=Y)).schema, list(FILES)[::-1]

    def batches(content):
        return list(read_inputs(save(content), schema, ReadOptions()))

    ((inputs, files),) = batches(zipped({name: FILES[name] for name in names}))
    assert (files, inputs.images[..., 0].tolist()) == (names, X[::-1].tolist())
    assert batches(image_file(X[4]))[0][0].images[..., 0].tolist() == [X[4].tolist()]
    assert batches(npz(x=X[:2]))[0][0].images[..., 0].tolist() == X[:2].tolist()


def lying_header():
    file = io.BytesIO()
    header = {"descr": "|u1", "fortran_order": False, "shape": (10**6,) * 3}
    np.lib.format.write_array_header_1_0(file, header)
    return zipped({"x.npy": file.getvalue()})


REFUSED = {
    "is damaged|not PNG": zipped(FILES | {"none/empty.png": b""}),
    "'across/cut.png' is damaged": zipped(FILES | {"across/cut.png": image_file(X[0])[:90]}),
    "'none/huge.png' has more than the limit": zipped(
        FILES | {"none/huge.png": claiming(10**5, 10**5)}
    ),
    "for each byte": zipped({f"{n % 2}/{n}.png": claiming(8000, 8000) for n in range(20)}),
    "'../up.png', whose path leaves": zipped(FILES | {"../up.png": image_file(X[0])}),
    "'/root.png', whose path leaves": zipped(FILES | {"/root.png": image_file(X[0])}),
    "pickles are never loaded": npz(x=X, y=np.array([print] * 30)),
    "'x' has 30, 'y' has 29": npz(x=X, y=Y[1:]),
    "'x' is damaged": lying_header(),
    "holds complex": npz(x=X * 1j, y=Y),
    r"shape \(30, 12, 12, 1, 1\)": npz(x=X[..., None, None], y=Y),
    "row 1 has a value that is missing": npz(x=np.where(X[0, 0, 0] == X, np.nan, X), y=Y),
    "not in a folder for each class": zipped(
        {f"{s}/1.png": FILES["none/02.png"] for s in ("train", "test")}
    ),
    "one image": image_file(X[0]),
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_named(read, message):
    with pytest.raises(DataError, match=message):
        read(REFUSED[message])


def test_an_archive_that_unpacks_without_end_is_refused(read):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", bytes(130 * 2**20))

    with pytest.raises(TooLarge, match="times its size"):
        read(file.getvalue())


@settings(max_examples=60, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([npz(x=X[:4], y=Y[:4]), zipped(dict(list(FILES.items())[:4]))]), st.data())
def test_a_damaged_archive_is_read_or_refused_but_never_crashes(read, content, data):
    damaged = bytearray(content)
    for _ in range(3):
        damaged[data.draw(st.integers(4, len(content) - 1))] = data.draw(st.integers(0, 255))

    try:
        assert read(bytes(damaged))[0].rows <= 4
    except DataError as error:
        assert str(error).endswith(".")  # noqa: PT017


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target": "x"}, "holds images"),
        ({"group": "x"}, "holds images"),
        ({"columns": {"x": {"kind": "text"}}}, "kind is image"),
        ({}, "one column of images"),
    ],
)
def test_images_are_only_ever_the_input(load, options, message):
    with pytest.raises(DataError, match=message):
        load(npz(x=X, mask=X, y=Y), **options)
