import io

import numpy as np
import polars as pl
import pytest

from foldwise.service.datasets.ingest import ReadOptions
from foldwise.service.serving.prediction_files import as_csv, read_inputs
from foldwise.trainers.data.columns import Column
from foldwise.trainers.data.schema import Feature, Schema
from foldwise.trainers.data.types import DataError
from foldwise.trainers.inference.prediction import Prediction

FEATURES = (
    Feature(Column("price", "number")),
    Feature(Column("city", "category"), ("Oslo", "Paris")),
)
SCHEMA = Schema("regression", ("y",), (), FEATURES)


@pytest.fixture
def predict(save):
    def predict(content, schema=SCHEMA, **options):
        batches = read_inputs(save(content), schema, ReadOptions(**options))
        rows = [np.hstack([batch.numbers, batch.categories]) for batch, _ in batches]
        return np.nan_to_num(np.vstack(rows), nan=-9).tolist() if rows else []

    return predict


@pytest.mark.parametrize(
    "text",
    [
        "price,city\n1234.5,Paris",
        "City;note;Price\nPARIS;x;1.234,5\n",
        'Offers for May\n\nprice,city,y\n"1,234.5",Paris,\n \n',
        '{"city": "Paris", "price": 1234.5}',
    ],
)
def test_one_row_is_enough_in_any_spelling(predict, text):
    assert predict(text) == [[1234.5, 1]]


def test_lines_under_a_models_only_column_are_whole_texts(save):
    schema = Schema("binary", ("y",), (0, 1), (Feature(Column("review", "text")),))
    file = save('Review\ngood, very good; yes\n"bad, quoted"\nplain\n')

    ((inputs, _),) = read_inputs(file, schema, ReadOptions())

    assert inputs.texts[0].characters.lengths.tolist() == [24, 14, 7]


def test_every_row_keeps_its_place(predict):
    assert predict("price,city\n,Oslo\n,\n \n2,Rome\n") == [[-9, 0], [-9, -1], [2, -1]]
    assert predict("price,city\n") == []


@pytest.mark.parametrize("first", [",", "-,-"])
def test_a_first_row_of_gaps_does_not_shift_the_others(predict, first):
    assert predict(f"price,city\n{first}\n2,Rome\n3,Oslo\n") == [[-9, -1], [2, -1], [3, 0]]


def test_a_sparse_last_row_is_not_taken_for_a_note(predict):
    assert len(predict("city,price,a,b\nOslo,1,2,3\nParis,1,2,3\nNew York,,,\n")) == 3


def test_a_long_file_comes_in_batches_and_errors_name_the_true_row(save):
    text = "price,city\n" + "".join(f"{n},Oslo\n" for n in range(70_000))

    batches = list(read_inputs(save(text), SCHEMA, ReadOptions()))

    assert len(batches) > 1
    assert np.vstack([batch.numbers for batch, _ in batches]).ravel().tolist() == list(
        range(70_000)
    )
    with pytest.raises(DataError, match="row 70001 has 'cheap'"):
        list(read_inputs(save(text + "cheap,Oslo"), SCHEMA, ReadOptions()))


def test_a_missing_column_is_named(predict):
    with pytest.raises(DataError, match=r"lacks the column 'city'.*Did you mean 'citty'"):
        predict("price,citty\n1,Oslo\n")


def test_a_number_that_may_not_read_as_in_training_needs_the_option(predict):
    text = "price;city\n1,234;Oslo\n"

    with pytest.raises(DataError, match=r"'1,234'.*`decimal`"):
        predict(text)
    assert predict(text, decimal=".") == [[1234, 0]]


@pytest.mark.parametrize(("decimal", "price"), [(",", 1.25), (".", 1250)])
@pytest.mark.parametrize("spelling", ["1,250", "1.250"])
def test_a_data_frames_text_reads_as_it_does_in_rows(predict, decimal, price, spelling):
    schema = Schema("regression", ("y",), (), (Feature(Column("p", "number", decimal=decimal)),))
    pl.DataFrame({"p": [spelling]}).write_parquet(file := io.BytesIO())

    in_rows = schema.inputs_from_rows([{"p": spelling}]).numbers.tolist()

    assert predict(file.getvalue(), schema) == in_rows
    assert (in_rows == [[price]]) == ("," in spelling)


def test_a_date_in_doubt_reads_as_in_training(predict):
    def schema(day_first):
        return Schema(
            "regression", ("y",), (), (Feature(Column("day", "date", day_first=day_first)),)
        )

    assert predict("day\n01/02/1970\n", schema(True)) == [[31]]
    assert predict("day\n01/02/1970\n01/13/1970\n", schema(None)) == [[1], [12]]
    with pytest.raises(DataError, match="`day_first`"):  # not another answer than it had alone
        predict("day\n01/02/1970\n01/13/1970\n", schema(True))
    with pytest.raises(DataError, match="`day_first`"):
        predict("day\n01/02/1970\n", schema(None))


def test_a_file_with_no_header_may_have_the_target_or_not(load, predict):
    schema = load("1,2.5,7\n0,3.5,9\n1,1.5,8\n", target="column_1").schema

    assert predict("1,2.5,7\n", schema) == predict("2.5,7\n", schema) == [[2.5, 7]]
    assert predict("1,2.5,7,\n", schema) == [[2.5, 7]]
    assert predict("2.5,\n", schema) == [[2.5, -9]]
    with pytest.raises(DataError, match="no header and 1 columns"):
        predict("2.5\n", schema)


def predictions_csv(schema, predictions, probabilities, header):
    return as_csv(Prediction(schema, predictions, probabilities), header=header)


@pytest.mark.parametrize("labels", [(False, True), (1, 2.5), (10, 10**19), ("01", "x")])
def test_labels_are_written_as_they_were_read(labels):
    schema = Schema("binary", ("y",), labels, FEATURES)

    written = predictions_csv(schema, np.array([1, 0]), None, header=False)

    assert written.decode().split() == [str(label).lower() for label in labels[::-1]]


def test_text_stays_text_and_numbers_stay_numbers():
    classes = Schema("multiclass", ("@y",), ("-1", "=1+1", "a,b"), FEATURES)
    amounts = Schema("regression", ("a", "b"), (), FEATURES)

    assert predictions_csv(classes, np.arange(3), np.eye(3), header=True).decode().splitlines() == [
        '\'@y,probability_-1,probability_=1+1,"probability_a,b"',
        "-1,1.0,0.0,0.0",
        "'=1+1,0.0,1.0,0.0",
        '"a,b",0.0,0.0,1.0',
    ]
    assert predictions_csv(amounts, np.array([[-1.5, 2]]), None, header=False) == b"-1.5,2.0\n"


@pytest.mark.parametrize("label", ["+ve", "-", "+/-", "-5%", "-1e-3"])
def test_a_sign_does_not_make_a_label_a_formula(label):
    schema = Schema("binary", ("y",), (label, "-A1"), FEATURES)

    written = predictions_csv(schema, np.arange(2), None, header=False)

    assert written.decode().split() == [label, "'-A1"]


def test_a_last_row_named_total_gets_its_answer_unless_it_is_one(predict):
    brands = Feature(Column("city", "category"), ("BP", "Shell", "Total"))
    known = Schema("regression", ("y",), (), (FEATURES[0], brands))
    text = "city,price\nShell,1\nBP,2\nTotal,{}\n"

    assert predict(text.format(3), known) == [[1, 1], [2, 0], [3, 2]]
    assert len(predict(text.format(9))) == 3
    assert len(predict(text.format(3))) == 2


def test_a_last_row_with_only_its_text_is_no_note(save):
    schema = Schema("binary", ("y",), (0, 1), (Feature(Column("review", "text")), FEATURES[0]))
    file = save("review,price,a\ngood,1,2\nbad,1,2\nfine,1,2\nVerdict: not worth the money,,\n")

    assert len(next(read_inputs(file, schema, ReadOptions()))[0]) == 4


def test_rows_of_empty_cells_get_answers_at_the_end_too(predict):
    assert predict("price,city\n2,Oslo\n,\n\n") == [[2, 0], [-9, -1]]
    assert predict("price,city\n,\n") == [[-9, -1]]
    assert predict('price\n2\n""\n', Schema("regression", ("y",), (), FEATURES[:1])) == [[2], [-9]]


def test_a_shifted_row_is_refused(predict):
    with pytest.raises(DataError, match=r"Row 10 .* lacks fields"):
        predict("city,note,price\n" + "Oslo,big,1\n" * 9 + "big,2\n")


def test_json_lines_may_spell_keys_differently_but_not_misspell_them(predict):
    first = '{"price": 1, "city": "Oslo"}\n'

    assert predict(first + '{"Price": 2, "CITY": "Paris"}') == [[1, 0], [2, 1]]
    assert predict(first + '{"price": 2}') == [[1, 0], [2, -1]]
    with pytest.raises(DataError, match="Row 2 has 'prize' where other rows have 'price'"):
        predict(first + '{"prize": 2, "city": "Paris"}')


def test_another_row_never_changes_how_a_number_reads(predict):
    text = 'price,city\n"1,234",Oslo\n'

    assert predict(text) == [[1234, 0]]
    with pytest.raises(DataError, match="`decimal`"):
        predict(text + '"0,5",Oslo\n')
