from dataclasses import dataclass, field

from foldwise.search_spaces.early_stopping import EarlyStopper
from foldwise.search_spaces.parsing import parse_space
from foldwise.search_spaces.samplers import make_sampler
from foldwise.search_spaces.study import Study


@dataclass
class Trial:
    id: int
    config: dict
    state: str = "running"
    rungs: list = field(default_factory=list)


class ListLog:
    def __init__(self):
        self.trials = {}

    def add(self, config):
        return self.trials.setdefault(number := len(self.trials) + 1, Trial(number, config))

    def finish(self, trial, state):
        trial.state = state

    def losses(self, trial):
        return trial.rungs[-1:] or None


def open_study(log, max_trials=None):
    sampler = make_sampler("random", parse_space({"units": [1, 2, 3, 4]}), seed=0)
    return Study(sampler, EarlyStopper("asha", seed=0), log, max_trials)


def test_reopened_study_goes_on_from_its_log():
    study = open_study(log := ListLog(), max_trials=2)
    first, second = study.ask(), study.ask()
    assert study.ask() is None
    assert study.report(first, 3, loss=0.1)
    study.tell(first, "completed")

    study = open_study(log)

    assert study.ask() is second
    assert not study.report(second, 1, loss=0.9)
    assert sorted(trial.config["units"] for trial in (first, second, study.ask(), study.ask())) == [
        *range(1, 5)
    ]
    assert study.ask() is None
    assert not study.has_new_trials
