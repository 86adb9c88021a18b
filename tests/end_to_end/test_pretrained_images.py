import base64
import io
import pickle
import shutil

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from running import until
from samples import image_file, npz, photos, zipped

import foldwise

NAMES = np.array(["red", "blue"])
HEAD = {"layers": 0, "learning_rate": 0.03, "epochs": 30}


def folders(seed=0):
    return zipped(
        {
            f"{'test' if row < 20 else 'train'}/{NAMES[label]}/{row}.png": image_file(image)
            for row, (image, label) in enumerate(zip(*photos(80, seed), strict=True))
        }
    )


def test_auto_embeds_photos_once_and_every_route_gives_the_same_answer(
    service, image_model, tmp_path
):
    dataset, client = service.upload(folders()), foldwise.Client(service.url)
    fields = {"dataset": dataset, "target": "label"}
    job = service.search(**fields, preset="auto", search={"trials": 5}, space={"epochs": 20})
    (cached,) = service.home.glob(f"datasets/{dataset}-embeddings/*.npz")
    computed = cached.stat().st_mtime_ns
    explicit = {"columns": {"image": {"embedding": str(image_model)}}, "baselines": False}
    families = {"model": ["linear", "lightgbm"], "lightgbm.min_data_in_leaf": 5}
    others = service.search(**fields, **explicit, space=families, validation={"folds": 4})

    assert cached.stat().st_mtime_ns == computed
    assert service.job(job)["spec"]["columns"]["image"]["embedding"] == str(image_model)
    assert [each["config"]["model"] for each in service.trials(job)] == ["mlp"] * 4 + ["cnn"]
    assert [each["validation"]["mean"] < 0.5 for each in service.trials(others)] == [True] * 2
    result = service.result(job)
    assert result["estimate"]["method"] == "holdout"
    assert result["baselines"]["linear"]["value"] < result["baselines"]["constant"]["value"]

    shutil.rmtree(cached.parent)  # the delivered model has its own copy
    new, labels = photos(6, seed=1, size=(150, 100))
    files = [tmp_path / f"{row}.png" for row in range(len(new))]
    for file, image in zip(files, new, strict=True):
        file.write_bytes(image_file(image))
    rows = [{"image": base64.b64encode(file.read_bytes()).decode()} for file in files]
    answer = service.predict(job, rows)
    assert answer["predictions"] == NAMES[labels].tolist()
    exported = mlflow.pyfunc.load_model(service.export(job, tmp_path / "export"))
    assert "\ntransformers==" in (tmp_path / "export" / "requirements.txt").read_text()
    printed = pd.read_csv(io.StringIO(service.command("predict", job, *files).stdout))
    tables = [printed, client.predict_files(job, *files), client.predict(job, new)]
    by_route = [table["probability_red"] for table in tables] + [
        exported.predict(given, {"probabilities": True})["red"]
        for given in (new, [file.read_bytes() for file in files])
    ]
    for chances in by_route:
        np.testing.assert_allclose(chances, [p["red"] for p in answer["probabilities"]], atol=1e-6)


@pytest.mark.slow
def test_a_pickled_estimator_carries_the_model_for_images_beside_a_number(
    image_model, tmp_path, monkeypatch
):
    def table(rows, seed):
        images, colors = photos(rows, seed)
        dose = np.random.default_rng(seed).normal(size=rows)
        return pd.DataFrame({"photo": list(images / 255), "dose": dose}), 2 * colors + dose

    folder = shutil.copytree(image_model, tmp_path / "model")
    monkeypatch.setenv("FOLDWISE_IMAGE_MODELS", str(folder))
    columns = {"photo": {"embedding": str(folder)}}
    estimator = foldwise.Regressor(
        columns=columns, space=HEAD | {"epochs": 100}, validation={"folds": 4}, baselines=False
    )
    pickled = pickle.dumps(estimator.fit(*table(80, 0)))
    shutil.rmtree(folder)

    # Either column alone explains half of the variance.
    assert pickle.loads(pickled).score(*table(20, 1)) > 0.85


def test_jobs_can_be_cancelled_while_their_images_are_embedded(service):
    images, labels = photos(seed=2)
    dataset = service.upload(npz(x=images, y=labels))
    jobs = [
        service.submit(dataset=dataset, target="y") for _ in range(2)
    ]  # one waits for the other
    until(lambda: list(service.home.glob("scratch/*/task.json")))

    for job in reversed(jobs):
        service.call("POST", f"/v1/jobs/{job}/cancel")

    assert [(service.wait(job)["state"], service.trials(job)) for job in jobs] == [
        ("cancelled", [])
    ] * 2
    assert not list(service.home.glob(f"datasets/{dataset}-embeddings/*"))
