"""`foldwise.Study`: ask for configurations and tell their results, in a loop of your own."""

import numbers
import os
import secrets
import threading
import weakref
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Self

from ..errors import Invalid
from ..objectives.trial import Trial, named_values
from ..resources.call_limits import as_invalid
from ..schemas import responses
from ..schemas.shorthand import with_search
from ..schemas.studies import Ask, LeasedTrial, Report, StudyResult, StudySpec, Tell
from ..schemas.validation import parse
from .study_backends import Backend, Location

if TYPE_CHECKING:
    import pandas as pd

_OPENING_LOCKS: dict[int, threading.Lock] = {}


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
        self._location = Location.of(url, token)
        self._connection: _Connection | None = None
        if name and (space is None or objectives is None):
            job = self._backend.get(name)
            if job.spec.get("dataset"):
                raise Invalid(f"Job {job.id} is a search on a dataset, which runs its own trials.")
            if space or objectives or fields:
                space, objectives = space or job.spec["space"], objectives or job.spec["objectives"]
                job = self._backend.submit(
                    study_spec(space, objectives, name=job.name or name, **fields)
                )
        else:
            job = self._backend.submit(study_spec(space, objectives, name=name, **fields))
        self.id, self.name, self.objectives = job.id, job.name, dict(job.spec["objectives"])
        self._attempts: dict[int, int] = {}  # for trials that are told by their ids

    def ask(self) -> Trial | None:
        """The next trial to run, or None when there are no more."""
        if not (leased := self._backend.ask(self.id, Ask(key=secrets.token_hex(8)))):
            return None
        self._attempts[leased.id] = leased.attempt
        return _AskedTrial(self, leased)

    def tell(
        self, trial: Trial | int, value: Any = None, /, **values: Any
    ) -> responses.Trial | None:
        """End a trial with its values, as in `tell(trial, loss=0.31)`, or with `error=...`.

        Values that are left out are taken from its last report. NaN fails the trial. Returns the
        trial as stored, or None if its lease had run out and another holder now has it.
        """
        attempt: int | None
        if isinstance(trial, _AskedTrial):
            if trial.study.id != self.id:
                raise Invalid(f"{trial} belongs to the study {trial.study.id}, not to {self.id}.")
            number, attempt, reported = trial.id, trial.attempt, trial.last_values
        elif isinstance(trial, numbers.Integral):
            number, attempt, reported = int(trial), self._attempts.get(int(trial)), {}
        else:
            raise Invalid(f"tell needs a trial from `ask`, or its id. It got {trial!r}.")
        if isinstance(error := values.get("error"), str | BaseException):
            text = error if isinstance(error, str) else f"{type(error).__name__}: {error}"
            return self._backend.tell(self.id, number, Tell(error=text, attempt=attempt))
        given = reported | named_values(value, tuple(self.objectives), values)
        told = parse(Tell, {"values": given, "attempt": attempt})
        return self._backend.tell(self.id, number, told)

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

    def cancel(self) -> None:
        """End it before its budget is spent. Opening it again with a budget resumes it."""
        self._backend.cancel(self.id)

    def delete(self) -> None:
        """Delete it with its trials, which frees its name."""
        self.cancel()
        self._backend.delete(self.id)

    def close(self) -> None:
        """Give back the trials that are still held. This also happens when the program ends."""
        if self._connection:
            self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"Study(id={self.id!r}, name={self.name!r}, objectives={self.objectives})"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_connection": None}

    @property
    def _backend(self) -> Backend:
        """Opened anew after `close`, a fork or pickling."""
        if not (self._connection and self._connection.is_open):
            # Threads that each opened one would drop each other's, and its trials with it.
            with _opening_lock(os.getpid()):
                if not (self._connection and self._connection.is_open):
                    self._connection = _Connection(self._location.open())
        return self._connection.backend


class _Connection:
    """A backend that closes when it is dropped, and only in the process that opened it."""

    def __init__(self, backend: Backend) -> None:
        self.backend, self._pid = backend, os.getpid()
        self.close = weakref.finalize(self, _close_if_own, backend, self._pid)

    @property
    def is_open(self) -> bool:
        return self.close.alive and self._pid == os.getpid()


def _opening_lock(pid: int) -> threading.Lock:
    """One for each process, since a fork may copy a lock while it is held."""
    return _OPENING_LOCKS.setdefault(pid, threading.Lock())


def _close_if_own(backend: Backend, pid: int) -> None:
    # A forked child would otherwise give back the trials that its parent is running.
    if pid == os.getpid():
        backend.close()


class _AskedTrial(Trial):
    def __init__(self, study: Study, leased: LeasedTrial) -> None:
        super().__init__(leased.id, leased.config, tuple(study.objectives))
        self.study, self.attempt = study, leased.attempt

    def _send(self, step: int | None, values: dict[str, float]) -> bool:
        report = parse(Report, {"step": step, "values": values, "attempt": self.attempt})
        return self.study._backend.report(self.study.id, self.id, report)


def study_spec(space: Any, objectives: Any, **fields: Any) -> StudySpec:
    # None means not given, except that `scheduler=None` turns early stopping off.
    given = {name: v for name, v in fields.items() if v is not None or name == "scheduler"}
    if isinstance(earlier := given.get("warm_start"), Study):
        given["warm_start"] = earlier.id
    spec = parse(StudySpec, with_search(given) | {"space": space, "objectives": objectives})
    with as_invalid():
        # Tuples, ranges and NumPy's numbers become JSON.
        spec.space = spec.parsed_space().to_json()
    return spec
