"""`foldwise.Study`: ask for configurations and tell their results, in a loop of your own."""

import secrets
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from ..errors import Invalid
from ..objectives.trial import Trial, named_values
from ..resources.call_limits import as_invalid
from ..schemas import responses
from ..schemas.shorthand import with_search
from ..schemas.studies import Ask, Report, StudyResult, StudySpec, Tell
from ..schemas.validation import parse
from .study_backends import Backend, open_backend

if TYPE_CHECKING:
    import pandas as pd


class Study:
    """A search over `space` for the best `objectives`, such as `{"loss": "minimize"}`.

    It is kept in the home folder, or with `url` by a service. If a study of that `name` exists it
    is resumed, and `space` and `objectives` may be left out. `fields` are the job's others, such as
    `trials` (in all), `time`, `seed`, `algorithm`, `scheduler`, `tags` and `warm_start`.
    Any number of threads and processes may share a study. It starts no Ray.
    """

    __module__ = "foldwise"

    def __init__(
        self,
        space: Mapping[str, Any] | None = None,
        objectives: Mapping[str, str] | None = None,
        *,
        name: str | None = None,
        url: str | None = None,
        token: str | None = None,
        **fields: Any,
    ) -> None:
        self._backend: Backend = open_backend(url, token)
        self._close = weakref.finalize(self, self._backend.close)
        self._attempts: dict[int, int] = {}
        if space is None and objectives is None and name and not fields:
            job = self._backend.get(name)
        else:
            job = self._backend.submit(study_spec(space, objectives, name=name, **fields))
        if job.spec.get("dataset"):
            raise Invalid(f"Job {job.id} is a search on a dataset, which runs its own trials.")
        self.id, self.name, self.objectives = job.id, job.name, dict(job.spec["objectives"])

    def ask(self) -> Trial | None:
        """The next trial to run, or None when there are no more."""
        if not (leased := self._backend.ask(self.id, Ask(key=secrets.token_hex(8)))):
            return None
        self._attempts[leased.id] = leased.attempt
        return Trial(leased.id, leased.config, tuple(self.objectives), self._report)

    def tell(
        self, trial: Trial | int, value: Any = None, /, **values: Any
    ) -> responses.Trial | None:
        """End a trial with its values, as in `tell(trial, loss=0.31)`, or with `error=...`.

        Values that are left out are taken from its last report. NaN fails the trial. Returns the
        trial as stored, or None if its lease had run out and another holder now has it.
        """
        number = trial if isinstance(trial, int) else trial.id
        attempt, error = self._attempts.get(number), values.get("error")
        if isinstance(error, str | BaseException):
            text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
            return self._backend.tell(self.id, number, Tell(error=text, attempt=attempt))
        names = tuple(self.objectives)
        reported = {} if isinstance(trial, int) else trial.last_values
        given = reported | named_values(value, names) | named_values(values, names)
        return self._backend.tell(
            self.id, number, parse(Tell, {"values": given, "attempt": attempt})
        )

    @property
    def best(self) -> responses.Trial:
        """The best trial so far on the first objective, with its `config` and `values`."""
        return self.result().best

    @property
    def pareto(self) -> list[responses.Trial]:
        """The trials that no other beats on every objective."""
        return self.result().pareto

    def result(self) -> StudyResult:
        return self._backend.result(self.id)

    def job(self) -> responses.Job:
        """Its state and progress."""
        return self._backend.get(self.id)

    def trials(self) -> "pd.DataFrame":
        """A row for each trial, with columns such as `state`, `config.lr` and `values.loss`."""
        from .frames import trial_frame  # pandas is slow to import

        return trial_frame(self._backend.trials(self.id))

    def close(self) -> None:
        """Give back the trials that are still held. This also happens when the program ends."""
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Study(id={self.id!r}, name={self.name!r}, objectives={self.objectives})"

    def _report(self, trial: Trial, step: int | None, values: dict[str, float]) -> bool:
        report = {"step": step, "values": values, "attempt": self._attempts[trial.id]}
        return self._backend.report(self.id, trial.id, parse(Report, report))


def study_spec(space: Any, objectives: Any, **fields: Any) -> StudySpec:
    given = {name: value for name, value in fields.items() if value is not None}
    if isinstance(earlier := given.get("warm_start"), Study):
        given["warm_start"] = earlier.id
    spec = parse(StudySpec, with_search(given) | {"space": space, "objectives": objectives})
    with as_invalid():
        # Tuples, ranges and NumPy's numbers become JSON.
        spec.space = spec.parsed_space().to_json()
    return spec
