from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import reviews

from foldwise.trainers.config import EncodingConfig
from foldwise.trainers.data.columns import as_strings
from foldwise.trainers.data.ragged import Ragged
from foldwise.trainers.data.text import Texts, Thesaurus, as_characters, ngrams
from foldwise.trainers.data.words import read_characters
from foldwise.trainers.encoding.augment_text import SimilarWords, misspell
from foldwise.trainers.encoding.encoder import fit_encoder


def read(*texts):
    return read_characters(as_strings(list(texts)))


def spelt(texts):
    return [texts.values[a:b].tobytes().decode("utf-16-le") for a, b in pairwise(texts.edges)]


def keys(texts, row=0):
    owners, found = ngrams(texts)
    return sorted(found[owners == row].tolist())


@pytest.fixture
def problem(make_problem_of):
    table = reviews()
    texts = (Texts(read_characters(table["review"])),)
    return make_problem_of((table["liked"] == "yes").to_numpy().astype(int), texts=texts)


def test_words_of_any_script():
    texts = read("Don\u2019t  STOP,\nnow!", "很好吃", "बहुत अच्छा", "\uff21 😀", None, "N/A", 12)

    assert spelt(texts) == [
        " don't stop , now ! ",
        " 很 好 吃 ",
        " बहुत अच्छा ",
        " a 😀 ",
        " ",
        " ",
        " 12 ",
    ]


def test_stored_models_depend_on_these_keys():
    assert keys(read("good dog")) == [
        90090,
        131380,
        479779,
        485305,
        607094,
        622235,
        1233805,
        1338404,
        1447282,
        1500561,
        1765492,
    ]


@given(st.lists(st.text(max_size=30), min_size=1, max_size=5))
def test_a_text_has_the_same_ngrams_whatever_lies_beside_it(texts):
    for row, text in enumerate(texts):
        assert keys(read(*texts), row) == keys(read(text))


def test_texts_share_the_ngrams_that_they_have_in_common():
    def shared(first, second):
        return len(set(keys(read(first))) & set(keys(read(second)))) - 1  # less the empty word

    assert shared("cat", "dog") == 0
    assert shared("cats", "scat") == 0
    assert shared("catalog", "cattle") == 1
    assert shared("a b", "b a") == 2


def test_only_a_members_training_rows_shape_its_inputs(problem):
    rows, (texts,) = problem.splits.folds[0].train, problem.inputs.texts
    others = np.setdiff1d(np.arange(len(problem.inputs)), rows)
    order, labels = np.arange(len(problem.inputs)), problem.targets.values.copy()
    order[others], labels[others] = others[0], 1 - labels[others]

    def state(texts, targets):
        inputs = replace(problem.inputs, texts=(texts,))
        return fit_encoder(
            inputs, targets, [rows], EncodingConfig(ngrams=50), torch.device("cpu")
        ).state

    before = state(texts, problem.targets)
    np.testing.assert_equal(
        state(texts.take(order), replace(problem.targets, values=labels)), before
    )
    assert before["text0/keys"].shape == (1, 50)


def test_rows_that_members_share_are_encoded_as_their_own_are(problem):
    training = [fold.train for fold in problem.splits.folds]
    cpu, rows, models = torch.device("cpu"), np.arange(20)[None], np.array([2, 0])
    encoder = fit_encoder(
        problem.inputs, problem.targets, training, EncodingConfig(ngrams=500), cpu
    )

    shared = encoder.encode(problem.inputs, rows, models)

    assert shared.equal(encoder.encode(problem.inputs, rows.repeat(2, axis=0), models))
    assert not shared[0].equal(shared[1])
    np.testing.assert_allclose(shared.norm(dim=2), 4, rtol=1e-5)


def test_misspelling_makes_one_slip_in_that_share_of_the_words():
    texts = read(*["quick brown dogs, ox"] * 500)

    changed = spelt(misspell(texts, 0.3, np.random.default_rng(0)))

    pairs = [
        (a, b)
        for text in changed
        for a, b in zip(spelt(texts)[0].split(), text.split(), strict=True)
    ]
    slips = [(a, b) for a, b in pairs if a != b]
    assert 0.25 < len(slips) / 1500 < 0.33
    assert {len(b) - len(a) for a, b in slips} == {-1, 0, 1}
    assert all(len(a) > 2 and (Counter(a) - Counter(b)).total() <= 1 for a, b in slips)


def test_words_give_way_to_their_similar_ones():
    similar = Ragged.of_lengths(np.array([1, 2]), np.array([2, 0, 0]))
    thesaurus = Thesaurus(as_characters([" big", " enormous", " huge"]), similar)
    texts = read(*["a big dog", "", "huge"] * 200)

    changed = spelt(SimilarWords(thesaurus).swap(texts, 0.5, np.random.default_rng(0)))

    counts = Counter(changed)
    assert counts.keys() == {" a big dog ", " a enormous dog ", " a huge dog ", " ", " huge "}
    assert (counts[" "], counts[" huge "]) == (200, 200)
    assert 80 < counts[" a big dog "] < 120


def test_only_training_rows_are_misspelt(problem, train):
    settings = {"ngrams": 500, "layers": 0}
    frozen = settings | {"learning_rate": 1e-30}

    assert train(problem, **frozen, misspell=1).test == train(problem, **frozen).test
    assert train(problem, **settings, misspell=1).test != train(problem, **settings).test


@pytest.mark.parametrize("settings", [{}, {"category_encoding": "embedding"}, {"ngrams": 0}])
def test_text_beside_other_columns(make_problem, train, settings):
    problem = make_problem(noise=3, rows=300)
    told = pl.Series(["it went badly", "it went well"]).gather(problem.targets.values)
    problem = replace(
        problem, inputs=replace(problem.inputs, texts=(Texts(read_characters(told)),))
    )

    outcome = train(problem, **{"ngrams": 100, "epochs": 10} | settings)

    assert (outcome.test.mean < 0.2) == (settings != {"ngrams": 0})
