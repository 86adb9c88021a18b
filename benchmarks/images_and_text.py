"""Digits, photos and sentences, scored on rows that the job never trained on.

DATA holds images/mnist_10k.npz, text/sentiment_sentences.csv, and zips of photos in images/, each
with train/ and either test/ or val/.
"""

import argparse
import base64
import io
import statistics
import time
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from common import RunningService, hardware, upload_frame, warm_service

TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
IMAGE_MODEL = "facebook/dinov2-small"
AUGMENTED = {"rotate": 10, "crop": 0.1, "brightness": 0.1}
FEW_DIGITS_SPACE = {"model": "cnn", "channels": 16, "layers": 1, "learning_rate": 0.006}
FEW_DIGITS_SPACE |= {"schedule": "cosine", "epochs": 40, "patience": None}


def parts(count: int, seed: int, trained: int | None = None) -> list[np.ndarray]:
    return np.split(np.random.default_rng(seed).permutation(count), [trained or count * 4 // 5])


def accuracy(
    service: RunningService, name: str, rows: list[Any], truth: np.ndarray, **spec: Any
) -> float:
    began = time.perf_counter()
    job = service.search(**spec)
    seconds, result = time.perf_counter() - began, service.tracked_result(job)
    right = float(np.mean(np.array(service.predict(job, rows)["predictions"]) == truth))
    losses = {"estimate": result["estimate"]} | (result["baselines"] or {})
    listed = ", ".join(f"{each} {loss['value']:.3f}" for each, loss in losses.items())
    print(f"{name}: {right:.2%} in {seconds:.1f} s; log loss {listed}; job {job}", flush=True)
    return right


def digits(
    service: RunningService, data: Path, name: str, seed: int, trained: int | None, **spec: Any
) -> float:
    with np.load(data / "images" / "mnist_10k.npz") as arrays:
        x, y = arrays["x"], arrays["y"]
    (train, test), file = parts(len(y), seed, trained), io.BytesIO()
    np.savez(file, x=x[train], y=y[train])
    dataset = service.call("POST", "/v1/datasets", files={"file": file.getvalue()})["id"]
    rows = [{"x": image.tolist()} for image in x[test]]
    return accuracy(service, name, rows, y[test], dataset=dataset, target="y", **spec)


def photos(service: RunningService, data: Path, seed: int, **spec: Any) -> None:
    """Only the first seed's time includes embedding, which is then cached."""
    for file in sorted((data / "images").glob("*.zip")):
        with zipfile.ZipFile(file) as archive:
            names = [n for n in archive.namelist() if n[-1] != "/" and not n.startswith("train/")]
            rows = [{"image": base64.b64encode(archive.read(name)).decode()} for name in names]
        began = time.perf_counter()
        dataset, search = service.upload(file), {"time": 55, "seed": seed}
        job = service.search(dataset=dataset, target="label", search=search, **spec)
        seconds, predicted, latencies = time.perf_counter() - began, [], []
        for row in rows:
            began = time.perf_counter()
            predicted += service.predict(job, [row])["predictions"]
            latencies.append(1000 * (time.perf_counter() - began))
        right = np.mean(np.array(predicted) == [name.split("/")[1] for name in names])
        print(
            f"{file.stem}: {right:.2%} of {len(names)} in {seconds:.1f} s with the upload; one "
            f"image in {statistics.median(latencies):.0f} ms, the first in {latencies[0]:.0f} ms",
            flush=True,
        )


def sentences(service: RunningService, data: Path, seed: int, embedding: str | None) -> float:
    table = pd.read_csv(data / "text" / "sentiment_sentences.csv")
    train, test = (table.iloc[part] for part in parts(len(table), seed))
    return accuracy(
        service,
        f"sentences, {embedding or 'n-grams'}",
        test.drop(columns="sentiment").to_dict("records"),
        test["sentiment"].to_numpy(),
        dataset=upload_frame(service, train),
        target="sentiment",
        search={"time": 60},
        columns={table.columns[0]: {"embedding": embedding}},
    )


def augmentation(service: RunningService, data: Path, seed: int) -> None:
    """The same network on 1,000 digits, scored on the other 9,000."""
    fixed = {"validation": {"folds": 5}, "baselines": False}
    for name, strengths in (("plain", {}), ("augmented", AUGMENTED)):
        space = FEW_DIGITS_SPACE | strengths
        digits(service, data, f"1,000 digits, {name}", seed, 1_000, space=space, **fixed)


def main() -> None:
    studies = {
        "digits": lambda s, d, seed: digits(s, d, "digits", seed, None, search={"time": 120}),
        "photos": photos,
        "pixels": lambda s, d, seed: photos(s, d, seed, columns={"image": {"embedding": "none"}}),
        "sentences": lambda s, d, seed: sentences(s, d, seed, None),
        "embeddings": lambda s, d, seed: sentences(s, d, seed, TEXT_MODEL),
        "augmentation": augmentation,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="*", choices=studies, default=list(studies))
    parser.add_argument("--seeds", nargs="*", type=int, default=[0], help="of the split")
    options = parser.parse_args()
    print(hardware())
    with warm_service(
        FOLDWISE_TEXT_MODELS=TEXT_MODEL, FOLDWISE_IMAGE_MODELS=IMAGE_MODEL
    ) as service:
        for name in options.only:
            for seed in options.seeds:
                studies[name](service, options.data, seed)


if __name__ == "__main__":
    main()
