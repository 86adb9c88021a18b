import base64
import io

import numpy as np
import pytest
import torch
from PIL import Image
from samples import image_file

from foldwise.trainers.config import AugmentConfig
from foldwise.trainers.data.images import BadImage, ImageFormat
from foldwise.trainers.encoding.augment_image import augment_images

GREY = np.random.default_rng(0).integers(0, 256, (6, 8), dtype=np.uint8)
COLOUR = np.dstack([GREY] * 3)


def npy(array):
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def turned_by_its_tag():
    tags = Image.Exif()
    tags[0x0112] = 6
    return image_file(np.rot90(GREY), exif=tags)


SPELLINGS = {
    "lists": GREY.tolist(),
    "flat": GREY.ravel().tolist(),
    "floats": GREY.astype(float),
    "channels first": COLOUR.transpose(2, 0, 1),
    "npy": npy(GREY),
    "png": image_file(GREY),
    "colour png": image_file(COLOUR),
    "16 bits": image_file(GREY.astype(np.uint16) * 257),
    "opaque": image_file(np.dstack([COLOUR, np.full_like(GREY, 255)])),
    "ink on nothing": image_file(np.dstack([0 * COLOUR, 255 - GREY])),
    "bmp": image_file(GREY, "BMP"),
    "gif": image_file(GREY, "GIF"),
    "exif": turned_by_its_tag(),
    "base64": base64.b64encode(image_file(GREY)).decode(),
    "data address": "data:image/png;base64," + base64.encodebytes(image_file(GREY)).decode(),
}


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("name", SPELLINGS)
def test_one_image_in_every_spelling(name, channels):
    cell = COLOUR.ravel().tolist() if (name, channels) == ("flat", 3) else SPELLINGS[name]

    (image,) = ImageFormat(6, 8, channels).read([cell])

    np.testing.assert_allclose(image, COLOUR[..., :channels], atol=0.01)


def test_files_take_the_scale_and_size_of_the_training_arrays():
    large = GREY.repeat(2, axis=0).repeat(2, axis=1)

    from_file, from_array = ImageFormat(6, 8, 1, black=-1, white=1).read(
        [image_file(large), large / 127.5 - 1]
    )

    np.testing.assert_allclose(from_file, from_array, atol=0.01)


@pytest.mark.parametrize(
    ("cell", "white", "message"),
    [
        (None, 255, "is missing"),
        ("/etc/hostname.png", 255, "paths and addresses are not opened"),
        ([[1, 2], [3]], 255, "all of one length"),
        ([["a"]], 255, "not an array of numbers"),
        ([1, 2, 3], 255, r"the shape \(3,\)"),
        ([GREY.ravel().tolist()], 255, "nothing like the model's"),
        ([[1, float("nan")]], 255, "not finite"),
        (GREY / 255, 255, "run from 0 to 255"),
        (GREY, 1, "run from 0 to 1"),
        (image_file(GREY)[:60], 255, "is damaged"),
        (image_file(GREY, "TIFF"), 255, "not PNG, JPEG"),
        (npy(np.array([{}])), 255, "not an array of numbers"),
    ],
    ids=range(12),
)
def test_a_bad_cell_is_refused_with_its_row(cell, white, message):
    with pytest.raises(BadImage, match=f"row 12 .*{message}"):
        ImageFormat(6, 8, 1, white=white).read([np.zeros((6, 8)), cell], first_row=10)


def augmented(image, **strengths):
    batch = torch.tensor(image, dtype=torch.float32).expand(400, *image.shape).clone()
    return augment_images(batch, AugmentConfig(**strengths), np.random.default_rng(0)).numpy()


def centres(images):
    """Of brightness, in pixels from the middle: (images, 2)."""
    weights = images[..., 0] / images.sum(axis=(1, 2))[..., None]
    offsets = [np.arange(n) - (n - 1) / 2 for n in images.shape[1:3]]
    return np.c_[weights.sum(axis=2) @ offsets[0], weights.sum(axis=1) @ offsets[1]]


def test_that_share_of_the_images_is_mirrored():
    images = augmented(COLOUR / 255, flip=0.25)

    mirrored, same = (
        np.isclose(images, e / 255).all(axis=(1, 2, 3)) for e in (COLOUR[:, ::-1], COLOUR)
    )
    assert (mirrored ^ same).all()
    assert 0.2 < mirrored.mean() < 0.3


def test_a_turn_keeps_distances_in_an_oblong_image():
    dot = np.zeros((31, 61, 1))
    dot[15, 40] = 1

    down, right = centres(augmented(dot, rotate=60)).T

    np.testing.assert_allclose(np.hypot(down, right), 10, atol=0.2)
    assert np.degrees(np.arctan2(down, right)).max() == pytest.approx(60, abs=2)
    assert np.degrees(np.arctan2(down, right)).min() == pytest.approx(-60, abs=2)


def test_a_crop_moves_the_image_by_up_to_half_its_share():
    dot = np.zeros((41, 41, 1))
    dot[19:22, 19:22] = 1

    moves = np.abs(centres(augmented(dot, crop=0.2)))

    assert 41 * 0.1 < moves.max() < 41 * 0.1 / 0.8 + 0.2


def test_brightness_keeps_hue_and_recolouring_changes_it():
    image = np.full((4, 4, 3), [0.5, 0.25, 0.25])

    brighter, recoloured = (
        augmented(image, **{n: 0.4})[:, 0, 0] for n in ("brightness", "recolor")
    )

    np.testing.assert_allclose(brighter[:, 0] / brighter[:, 1], 2, rtol=1e-5)
    assert (brighter[:, 0].min(), brighter[:, 0].max()) == pytest.approx((0.3, 0.7), abs=0.01)
    assert (recoloured[:, 1] / recoloured[:, 2]).std() > 0.1
