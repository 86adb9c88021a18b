"""Small tables, texts and images with known structure."""

import io
import zipfile

import numpy as np
import polars as pl
from PIL import Image


def loans(rows=400, seed=0):
    """Numbers and categories with blanks; `repaid`, `grade` and `amount` depend on them."""
    random = np.random.default_rng(seed)
    income, age, noise = random.normal(size=(3, rows))
    region = random.choice(["north", "south", "east"], rows)
    signal = income - 0.8 * age + 1.2 * (region == "north")
    return pl.DataFrame(
        {
            "income": (40_000 + 9_000 * income).round(2),
            "age": pl.Series((45 + 10 * age).round(1)).scatter(range(0, rows, 17), None),
            "region": pl.Series(region).scatter(range(0, rows, 23), None),
            "repaid": np.where(signal + 0.5 * noise > 0.3, "yes", "no"),
            "grade": 10 * (1 + np.digitize(signal + 0.3 * noise, [-0.5, 1])),
            "amount": (5_000 + 1_000 * (signal + 0.3 * noise)).round(2),
        }
    )


def store_sales(weeks=100, drift=1.0, seed=0):
    """Twenty stores by week. Each has its own level, and all follow one random walk."""
    random = np.random.default_rng(seed)
    store, week = np.divmod(np.arange(20 * weeks), weeks)
    price, noise = random.normal(size=(2, len(week)))
    walk = drift * random.normal(0.3, 1, weeks).cumsum()
    sales = random.normal(100, 20, 20)[store] + walk[week] - 6 * price + noise
    dates = np.datetime64("2020-01-03") + 7 * week
    return pl.DataFrame(
        {"store": [f"S{s}" for s in store], "date": dates, "price": price, "y": sales}
    )


def visits(patients=60, each=10, seed=0):
    """Patients whose age and height give them away, and whose own level decides most of `y`."""
    random = np.random.default_rng(seed)
    who = np.repeat(np.arange(patients), each)
    age, height, level = random.normal(size=(3, patients))[:, who]
    dose, noise = random.normal(size=(2, len(who)))
    traits = {"age": (60 + 9 * age).round(1), "height": (170 + 9 * height).round(1)}
    return pl.DataFrame(
        {"patient": who, **traits, "dose": dose, "y": 3 * level + dose + 0.3 * noise}
    )


def oversampled(positives=15, values=10**6):
    """Noise: 500 negatives, and a few positives resampled to 500. With each row's original."""
    random = np.random.default_rng(0)
    origin = np.append(np.arange(500), 500 + random.integers(positives, size=500))
    inputs = random.integers(values, size=(500 + positives, 10)) / 7
    return pl.DataFrame(inputs[origin]).with_columns(y=origin >= 500), origin


def bars(rows=120, seed=0, side=12):
    """Noisy grey images with a bright bar: 0 lies across, 1 stands upright, 2 has none."""
    random, labels = np.random.default_rng(seed), np.arange(rows) % 3
    images = random.integers(0, 60, (rows, side, side), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        if label < 2:
            place = random.integers(2, side - 3)
            (image.T if label else image)[place : place + 2] = 255
    return images, labels


def photos(rows=60, seed=0, size=(90, 120)):
    """Smooth colour images, (height, width), that are mostly red (0) or mostly blue (1)."""
    random, labels = np.random.default_rng(seed), np.arange(rows) % 2
    coarse = random.integers(0, 150, (rows, 6, 6, 3), dtype=np.uint8)
    coarse[np.arange(rows), :, :, 2 * labels] += 100
    return np.stack([Image.fromarray(each).resize(size[::-1]) for each in coarse]), labels


def save_image_model(folder, architecture="ResNet"):
    """A tiny vision model with seeded random weights, saved as a pretrained one is."""
    import torch
    import transformers

    torch.manual_seed(0)
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    small |= {"intermediate_size": 16}
    vision = small | {"image_size": 32, "patch_size": 8}
    if architecture == "ResNet":
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[32], depths=[1])
        network = transformers.ResNetModel(config)
    elif architecture == "CLIP":
        config = transformers.CLIPConfig(text_config=small, vision_config=vision)
        network = transformers.CLIPModel(config)
    else:
        network = transformers.ViTForImageClassification(transformers.ViTConfig(**vision))
    network.save_pretrained(folder)
    sizes = {"size": {"shortest_edge": 32}, "crop_size": {"height": 32, "width": 32}}
    transformers.BitImageProcessorPil(**sizes).save_pretrained(folder)
    return folder


def image_file(pixels, kind="PNG", size=None, **options):
    image, file = Image.fromarray(pixels), io.BytesIO()
    (image.resize(size) if size else image).save(file, kind, **options)
    return file.getvalue()


def zipped(files):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file.getvalue()


def npz(**arrays):
    file = io.BytesIO()
    np.savez_compressed(file, **arrays)
    return file.getvalue()


def reviews(rows=240, seed=0):
    """Sentences whose adjective gives `liked` away, beside a number that says nothing."""
    random = np.random.default_rng(seed)
    things = ["meal", "film", "movie", "phone", "room", "service", "story", "staff"]
    moments = ["today", "last night", "on Monday", "as ever", "this time", "at first", "in May"]
    adjectives = [["awful", "terrible", "horrible"], ["wonderful", "excellent", "fantastic"]]
    liked = random.integers(2, size=rows)
    texts = [
        f"The {random.choice(things)} was {random.choice(adjectives[each])} "
        f"{random.choice(moments)}, said guest {random.integers(1000)}."
        for each in liked
    ]
    stars = random.normal(size=rows).round(2)
    return pl.DataFrame({"review": texts, "price": stars, "liked": np.array(["no", "yes"])[liked]})


TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TARGETS = ("repaid", "grade", "amount")


def only(target):
    """The job fields that predict one target without sight of the others."""
    return {"target": target, "columns": {t: {"drop": True} for t in TARGETS if t != target}}


QUICK = {
    "space": {"units": 16, "layers": 1, "epochs": 15, "learning_rate": [0.03, 0.01]},
    "validation": {"folds": 4},
    "baselines": False,
}
# Trains until it is cancelled.
ENDLESS = {
    "space": {
        "units": 16,
        "layers": 1,
        "epochs": 1_000_000,
        "patience": None,
        "l2": [0, 1e-6, 1e-5],
    },
    "validation": {"folds": 3},
    "scheduler": "none",
    "baselines": False,
}
# Many trials of a fraction of a second each.
STEADY = {
    "space": {
        "units": 16,
        "layers": 1,
        "epochs": 120,
        "patience": None,
        "l2": {"log_uniform": [1e-6, 0.1]},
    },
    "validation": {"folds": 3},
    "scheduler": "none",
    "baselines": False,
}
