import base64
import io

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from running import until
from samples import TEXT_MODEL, bars, image_file, reviews

import foldwise

X, Y = bars(40, seed=1)
NAMES = np.array(["across", "=upright", "<b>none"])
TEXT_JOB = {"target": "liked", "validation": {"folds": 3}}
LINEAR = {"layers": 0, "learning_rate": 0.03, "epochs": 15}


def chances(answer):
    return pd.DataFrame(answer["probabilities"]).to_numpy()


@pytest.fixture(scope="module")
def texts(service):
    return service.upload(reviews().write_csv().encode())


def test_arrays_of_images_with_only_a_target_and_a_time(service, tmp_path):
    x, y = bars(300)
    dataset = foldwise.Client(service.url).upload(
        pd.DataFrame({"x": list(x), "y": y, "file": None})
    )
    job = service.search(dataset=dataset.id, target="y", search={"time": 4})

    answer = service.predict(job, [{"x": image.tolist()} for image in X])

    assert np.mean(answer["predictions"] == Y) > 0.9
    assert service.result(job)["baselines"].keys() == {"constant", "linear", "trees"}
    assert [t["config"]["flip"] for t in service.trials(job)[:2]] == [0, 0.5]
    assert "On new rows" in service.http.get(f"/v1/jobs/{job}/report").text
    encoded = [{"x": base64.b64encode(image_file(image)).decode()} for image in X]
    assert service.predict(job, encoded) == answer
    model = mlflow.pyfunc.load_model(service.export(job, tmp_path))
    for given in (X, [image_file(image) for image in X], pd.DataFrame(encoded), {"x": X}):
        np.testing.assert_allclose(
            model.predict(given, {"probabilities": True}), chances(answer), atol=1e-6
        )
    assert model.predict(X[0]).tolist() == model.predict({"x": X[0].tolist()}).tolist() == [Y[0]]
    # Too many for one request, and not for a file.
    flat = pd.DataFrame({"x": list(np.tile(X.reshape(len(X), -1), (40, 1)))})
    assert (
        foldwise.Client(service.url).predict(job, flat)["y"].tolist() == answer["predictions"] * 40
    )
    assert "pillow==" in (tmp_path / "requirements.txt").read_text()
    refused = service.http.post(f"/v1/jobs/{job}/predict", json={"rows": [{"x": "a.png"}]})
    assert (refused.status_code, "row 1" in refused.text) == (422, True)


def test_a_folder_of_files_in_mixed_sizes(service, tmp_path):
    for row, (image, label) in enumerate(zip(*bars(240), strict=True)):
        file = tmp_path / "bars" / NAMES[label] / f"{row}.{['png', 'jpeg'][row % 2]}"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(image_file(image, file.suffix[1:], size=(12 + row % 5, 12 + row % 3)))
    new = [tmp_path / f"={9 - row}.png" for row in range(6)]
    for file, image in zip(new, X, strict=False):
        file.write_bytes(image_file(image, size=(30, 30)))
    client = foldwise.Client(service.url)
    space = {"model": ["cnn", "mlp"], "channels": 8, "depth": 2, "dropout": 0.1, "crop": 0.1}
    space |= {"epochs": 20, "learning_rate": 0.005, "batch_size": 16, "misspell": 0.5}

    job = client.submit(
        client.upload(tmp_path / "bars"),
        "label",
        space=space,
        validation={"folds": 3},
        baselines=False,
        scheduler="none",
    )
    client.wait(job, progress=False)

    assert [warning.code for warning in job.warnings] == ["ignored_setting"]
    assert client.trials(job)["state"].tolist() == ["completed"] * 2
    hardest = service.call("GET", f"/v1/jobs/{job.id}/hard-examples")["items"]
    assert [each["file"].split("/")[-2] for each in hardest] == [each["target"] for each in hardest]
    assert "<b>none" not in service.http.get(f"/v1/jobs/{job.id}/report").text
    printed = pd.read_csv(io.StringIO(service.command("predict", job.id, *new).stdout))
    assert printed["label"].str.lstrip("'").tolist() == NAMES[Y[:6]].tolist()
    assert [name.rpartition("/")[2] for name in printed["file"]] == [file.name for file in new]
    printed["label"] = printed["label"].str.lstrip("'")
    pd.testing.assert_frame_equal(client.predict_files(job, *new), printed, atol=1e-6)
    assert client.predict(job, X[:6])["label"].tolist() == NAMES[Y[:6]].tolist()


def test_text_beside_a_number_with_only_a_target_and_a_time(service, texts, tmp_path):
    new = reviews(60, seed=1)
    job = service.search(dataset=texts, target="liked", search={"time": 3})

    answer = service.predict(job, new.to_dicts())

    assert answer["predictions"] == new["liked"].to_list()
    baselines = service.result(job)["baselines"]
    assert max(baselines[name]["value"] for name in ("linear", "trees")) < 0.5
    model = mlflow.pyfunc.load_model(service.export(job, tmp_path))
    np.testing.assert_allclose(
        model.predict(new.to_pandas(), {"probabilities": True}), chances(answer), atol=1e-6
    )
    (tmp_path / "new.csv").write_text('review,price\n"Well, wonderful; really",1\n')
    assert service.command("predict", job, tmp_path / "new.csv").stdout.splitlines()[1][:3] == "yes"
    odd = [{"review": text, "price": None} for text in (None, "", "☃", 7, "wonderfull " * 9999)]
    assert service.predict(job, odd)["predictions"][-1] == "yes"


def test_embeddings_know_words_that_the_table_lacks_and_are_computed_once(service, texts, tmp_path):
    spec = TEXT_JOB | {"dataset": texts, "columns": {"review": {"embedding": TEXT_MODEL}}}
    job = service.search(**spec, space=LINEAR | {"ngrams": 0}, baselines=False)
    (file,) = service.home.glob(f"datasets/{texts}-embeddings/*")
    computed = file.stat().st_mtime_ns

    again = service.search(**spec, space=LINEAR | {"similar_words": [0, 0.5]}, scheduler="none")

    rows = [{"review": f"The meal was {word}.", "price": 0} for word in ("superb", "dreadful")]
    assert service.predict(job, rows)["predictions"] == ["yes", "no"]
    assert file.stat().st_mtime_ns == computed
    plain, reworded = service.trials(again)
    assert plain["train"] != reworded["train"]
    with np.load(next(file.parent.glob("*thesaurus*"))) as thesaurus:
        words = thesaurus["words"].tolist()
        assert words.index("movie") in thesaurus["similar"][words.index("film")]
        assert words.index("awful") not in thesaurus["similar"][words.index("wonderful")]
    assert (
        "sentence-transformers=="
        in (service.export(job, tmp_path) / "requirements.txt").read_text()
    )


def test_a_job_can_be_cancelled_while_its_texts_are_embedded(service):
    dataset = service.upload(reviews(seed=2).write_csv().encode())
    job = service.submit(**TEXT_JOB, dataset=dataset, columns={"review": {"embedding": TEXT_MODEL}})
    until(lambda: service.job(job)["state"] == "running")

    service.call("POST", f"/v1/jobs/{job}/cancel")

    assert (service.wait(job)["state"], service.trials(job)) == ("cancelled", [])


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"columns": {"review": {"embedding": "someone/else"}}}, "not in FOLDWISE_TEXT_MODELS"),
        ({"columns": {"review": {"embedding": "/etc"}}}, "not in FOLDWISE_TEXT_MODELS"),
        ({"space": {"model": "cnn"}}, "reads images, and the dataset has none"),
        ({"space": {"misspell": 2}}, "space.misspell=2 must be"),
    ],
)
def test_refusals(service, texts, fields, message):
    response = service.http.post("/v1/jobs", json=TEXT_JOB | {"dataset": texts} | fields)

    assert response.status_code == 422
    assert message in response.json()["detail"]
