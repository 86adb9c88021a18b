from dataclasses import fields
from pathlib import Path

import pytest

from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.reference import page
from foldwise.trainers.config import TrainConfig
from foldwise.trainers.learners.network_hyperparameters import HYPERPARAMETERS


def test_the_page_of_settings_is_current():
    assert (Path(__file__).parents[2] / "docs" / "hyperparameters.md").read_text() == page()


def test_the_trainer_reads_exactly_the_settings():
    assert {field.name for field in fields(TrainConfig)} == {*HYPERPARAMETERS, "own"}


@pytest.mark.parametrize(
    ("optimizer", "drawn"),
    [
        ("adamw", {"learning_rate", "batch_size", "dropout", "adamw_decay"}),
        ("delta_bar_delta", {"learning_rate", "dropout", "dbd_kappa"}),
        ("newton", {"damping"}),
        ("lbfgs", set()),
    ],
)
def test_an_optimizer_is_drawn_with_its_own_settings_only(optimizer, drawn):
    (config,) = parse_space({"optimizer": optimizer}).grid()

    some = {"learning_rate", "batch_size", "dropout", "adamw_decay", "dbd_kappa", "damping"}
    assert some & config.keys() == drawn
