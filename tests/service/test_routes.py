"""Whatever a frame holds, each row gets one answer: by every route, and alone or among others."""

import io
import json
from dataclasses import asdict
from datetime import date, time
from decimal import Decimal

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch
from mlflow.pyfunc.scoring_server import invocations

from foldwise.service.datasets.ingest import ReadOptions, ingest
from foldwise.service.datasets.load import load_examples
from foldwise.service.evaluation.baselines import Baselines
from foldwise.service.evaluation.estimate import HeldOutPredictions, estimate
from foldwise.service.sdk.estimators import Classifier
from foldwise.service.sdk.frames import as_records, to_file, to_json
from foldwise.service.serving import predict
from foldwise.service.serving.export.package import export_model
from foldwise.trainers.config import TrainConfig
from foldwise.trainers.evaluation.metrics import Metric
from foldwise.trainers.evaluation.problem import Problem
from foldwise.trainers.evaluation.selection import Candidate, select
from foldwise.trainers.evaluation.splits import Scheme, make_splits
from foldwise.trainers.inference.predictor import EnsemblePredictor
from foldwise.trainers.inference.saved_model import SavedModel
from foldwise.trainers.learners.network_hyperparameters import DEFAULTS
from foldwise.trainers.training.data_cache import ProblemCache
from foldwise.trainers.training.trainer import Trainer

ROWS = 90
CONFIG = TrainConfig(**DEFAULTS | {"units": 8, "epochs": 5, "learning_rate": 0.02, "cuts": 2})
DAYS = pd.to_datetime(["2023-11-05", "2024-02-01", "2024-07-13"])
LONG = [10**18 + 1, 10**18 + 2, 10**18 + 3]
# Three values of each type.
COLUMNS = {
    "int8": pd.array([-1, 0, 7], "int8"),
    "uint64": pd.array([1, 2**63 + 1, 2**64 - 9], "UInt64"),
    "nullable": pd.array([1, 5, 9], "Int64"),
    "long": pd.array([10**18 + 1, 3 * 10**18 + 2, -5], "Int64"),
    "float16": np.array([0.5, 1.5, -2], "float16"),
    "float32": pd.array([0.1, 0.2, 0.7], "Float32"),
    "tiny": np.array([1e-15, 2e-15, 4e-15]),
    "huge": np.array([1e40, 2e40, 4e40]),
    "complex": np.array([1j, 2 + 0j, 1 + 1j]),
    "bool": np.array([True, False, True]),
    "boolean": pd.array([True, False, False], "boolean"),
    "string": pd.array(["EU", "APAC", "LATAM"], "string"),
    "spelt": pd.array(["250.1", "250.10", "01"], "string"),
    "mixed": np.array([1, "a", 2.5], object),
    "objects": np.array([1, 2, 7], object),
    "decimal": np.array([Decimal("1.50"), Decimal("2.25"), Decimal("9.00")]),
    "dates": np.array([date(2024, 1, 2), date(2024, 3, 4), date(2024, 9, 1)]),
    "times": np.array([time(8), time(12, 30), time(22, 45, 10)]),
    "datetime": DAYS.as_unit("ns"),
    "zoned": DAYS.tz_localize("Asia/Tokyo"),
    "timedelta": pd.to_timedelta([-3600, 90.5, 200_000], unit="s").as_unit("ns"),
    "months": DAYS.to_period("M"),
    "quarters": DAYS.to_period("Q"),
    "weeks": DAYS.to_period("W"),
    "period objects": np.array(list(DAYS.to_period("D"))),
    "interval": pd.interval_range(0.0, 3.0),
    "cut": pd.cut([1, 5, 9], 3),
    "codes": pd.Categorical([17, 402, 93]),
    "float codes": pd.Categorical([1e-5, 0.5, 2.0]),
    "ordered": pd.Categorical(["S", "M", "L"], ["S", "M", "L"], ordered=True),
    "day codes": pd.Categorical(DAYS),
    "sparse": pd.arrays.SparseArray([0.0, 0.0, 3.5], fill_value=0.0),
    "arrow int": pd.array([3, 4, 8], pd.ArrowDtype(pa.int32())),
    "arrow string": pd.array(["x", "y", "z"], pd.ArrowDtype(pa.string())),
    "arrow duration": pd.array([1, 60, 7200], pd.ArrowDtype(pa.duration("s"))),
    "arrow dictionary": pd.arrays.ArrowExtensionArray(pa.array([5, 3, 90]).dictionary_encode()),
}
LABELS = [["250.1", "250.10", "NA"], [False, True], LONG]


def random_frame(random):
    """With blanks in every column that can have them."""
    columns = {}
    for name, values in COLUMNS.items():
        cells = pd.Series(values).take(random.integers(3, size=ROWS)).reset_index(drop=True)
        can_be_blank = not (isinstance(cells.dtype, np.dtype) and cells.dtype.kind in "bi")
        rows = np.where((random.random(ROWS) < 0.1) & can_be_blank, -1, np.arange(ROWS))
        columns[name] = pd.Series(
            cells.array.take(rows, allow_fill=can_be_blank), dtype=cells.dtype
        )
    return pd.DataFrame(columns)


def train(folder, frame, task=None, metric=None):
    """Upload a frame, and save a model of its column `y`."""
    folder.mkdir(exist_ok=True)
    (folder / "upload").write_bytes(to_file(frame))
    info = ingest(folder / "upload", folder / "table", ReadOptions())
    examples = load_examples(
        folder / "table", info, target="y", task=task, overrides={}, group=None, time=None
    )
    targets = examples.targets
    splits = make_splits(targets, np.arange(len(frame)), Scheme(folds=3), 0)
    problem = Problem(examples.inputs, targets, splits, Metric(metric or "log_loss"), seed=0)
    training = Trainer(ProblemCache(problem, torch.device("cpu")), CONFIG, np.inf, None, None)
    list(training.run())
    outcome = training.result()
    selection = select(problem, {1: Candidate(outcome.validation, outcome.predictions)}, True)
    saved = SavedModel(
        examples.schema, selection.ensemble, None, {1: asdict(CONFIG)}, {1: outcome.artifacts}
    )
    saved.save(folder / "model")
    return saved, problem, selection


def by_rows(folder, frame):
    answer = json.loads(predict.predict_rows(folder / "model", to_json(as_records(frame))))
    return answer["predictions"], [list(row.values()) for row in answer["probabilities"]]


def by_file(folder, content):
    (folder / "rows").write_bytes(content)
    predict.write_parquet(folder / "model", folder / "rows", ReadOptions(), folder / "answer")
    table = pd.read_parquet(folder / "answer")
    return table["y"].tolist(), table.drop(columns="y")


def exported(folder):
    export_model(folder / "model", folder / "export")
    return mlflow.pyfunc.load_model(str(folder / "export"))


def served(model, body, media_type):
    answer = invocations(body, media_type, model, model.metadata.get_input_schema())
    return json.loads(answer.response)["predictions"]


@pytest.mark.parametrize("seed", range(len(LABELS)))
def test_frames_of_every_type_get_one_answer_by_every_route(tmp_path, seed):
    random, labels = np.random.default_rng(seed), LABELS[seed]
    frame = random_frame(random)
    frame = frame[random.permutation(frame.columns)]
    if seed % 2:  # with no signature in its export, under which MLflow refuses a repeated name
        frame = frame.drop(columns="spelt")
        frame.insert(0, "sparse", random.normal(size=ROWS), allow_duplicates=True)
    y = [labels[at] for at in random.integers(len(labels), size=ROWS)]
    saved, problem, _ = train(tmp_path, frame.assign(y=y), task="multiclass")
    answer = EnsemblePredictor(saved).predict(problem.inputs)
    expected = answer.values.tolist()
    estimator, model = Classifier(), exported(tmp_path)
    estimator.classes_, estimator._class_positions = (
        np.array(sorted(labels)),
        np.arange(len(labels)),
    )
    estimator._predictor, estimator.feature_names_in_ = EnsemblePredictor(saved), frame.columns
    csv = frame.set_axis(as_records(frame[:1])[0], axis=1).to_csv(index=False).encode()
    alone = [by_rows(tmp_path, frame[at : at + 1]) for at in range(ROWS)]
    chances = {"probabilities": True}

    routes = {
        "rows": by_rows(tmp_path, frame),
        "alone": ([each[0][0] for each in alone], [each[1][0] for each in alone]),
        "parquet": by_file(tmp_path, to_file(frame)),
        "csv": by_file(tmp_path, csv),
        "estimator": (estimator.predict(frame).tolist(), estimator.predict_proba(frame)),
        "export": (model.predict(frame).tolist(), model.predict(frame, params=chances)),
        "served csv": (served(model, csv, "text/csv"), model.predict(frame, params=chances)),
    }

    assert len(saved.schema.features) == frame.shape[1]
    assert repr(saved.schema.labels) == repr(tuple(sorted(labels)))
    for route, (predictions, probabilities) in routes.items():
        assert repr(predictions) == repr(expected), route
        np.testing.assert_allclose(probabilities, answer.probabilities, atol=1e-5, err_msg=route)
    pieces = predict.predict_file(tmp_path / "model", tmp_path / "rows", ReadOptions())
    written = pd.read_csv(io.BytesIO(b"".join(pieces)), dtype=str, keep_default_na=False)["y"]
    assert written.tolist() == [json.dumps(each).strip('"') for each in expected]


@pytest.mark.parametrize(
    "codes",
    [
        list(map(str, LONG)),
        ["1.1", "1.10"],
        [3 * 10**18 + 1, 5 * 10**18 + 7],
        ["1.10", "01"],
        ["EU", "NA"],
    ],
    ids=str,
)
def test_mlflows_server_reads_codes_from_csv_as_from_json(tmp_path, codes):
    cells = pd.Series([codes[at % len(codes)] for at in range(ROWS)], dtype=object)
    x = np.random.default_rng(0).normal(size=ROWS)
    frame = pd.DataFrame({"code": cells, "Unit Price": x})
    train(tmp_path, frame.assign(y=x + np.arange(ROWS) % len(codes)), metric="rmse")
    model, frame = exported(tmp_path), frame[:6].copy()
    if "NA" not in codes:  # which MLflow cannot tell from a blank in CSV
        frame.loc[5, "code"] = None
    expected = json.loads(predict.predict_rows(tmp_path / "model", to_json(as_records(frame))))
    rows = [row | {"code": row["code"] and str(row["code"])} for row in as_records(frame)]

    answers = [served(model, frame.to_csv(index=False), "text/csv")] + [
        served(model, json.dumps({form: rows}), "application/json")
        for form in ("dataframe_records", "inputs", "instances")
    ]

    np.testing.assert_allclose(answers, [expected["predictions"]] * 4, atol=1e-5)


def test_an_export_matches_each_records_keys_by_themselves(tmp_path):
    x = np.random.default_rng(0).normal(size=ROWS)
    train(tmp_path, pd.DataFrame({"Unit Price": x, "y": 2 * x}), metric="rmse")
    model, rows = exported(tmp_path), [{"Unit Price": 1}, {"unit_price": 1}]

    for given in (rows, pd.DataFrame(rows)):
        assert model.predict(given) == pytest.approx([model.predict(rows[0])[0]] * 2)
    with pytest.raises(ValueError, match="Row 2 has 'Unit Prize'"):
        model.predict(pd.DataFrame([rows[0], {"Unit Prize": 1}]))


@pytest.mark.parametrize(
    ("inputs", "target", "metric"), [(1e40, 1e-200, "rmse"), (1e-60, 1e160, "r2")]
)
def test_the_scale_of_inputs_and_targets_changes_nothing(tmp_path, inputs, target, metric):
    x, noise = np.random.default_rng(0).normal(size=(2, ROWS))

    def scores(inputs, target):
        frame = pd.DataFrame({"x": x * inputs, "y": (x + 0.3 * noise) * target})
        _, problem, selection = train(tmp_path, frame, metric=metric)
        baselines = Baselines(problem, 1e12)
        list(baselines.run())
        found = [estimate(problem, HeldOutPredictions.of(problem, selection.held_out))]
        found += baselines.estimates.values()
        unit = target if metric == "rmse" else 1
        return [bound / unit for each in found for bound in (each.low, each.value, each.high)]

    assert scores(inputs, target) == pytest.approx(scores(1, 1), rel=0.01)
