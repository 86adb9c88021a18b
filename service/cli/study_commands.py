"""`foldwise tune` and `foldwise agent`, which run a user's command for each trial."""

import secrets
import signal
import time
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from pathlib import Path

from foldwise.search_spaces.distributions import Choice

from ..config import Settings
from ..errors import Conflict, Invalid
from ..objectives.command import OPTION, Command
from ..report.formatting import values_text
from ..schemas.responses import ENDED, Trial
from ..schemas.studies import Ask, LeasedTrial, Report, StudySpec, Tell
from ..schemas.validation import parse
from ..sdk.study import study_spec
from ..sdk.study_backends import ServiceBackend
from . import display
from .display import Json

WAIT_SECONDS = 1
# A broken machine would otherwise use up the trials of a job that works everywhere else.
MAX_FAILURES_BEFORE_SUCCESS = 10


def tune(body: Json, arguments: list[str], pattern: str | None) -> tuple[Json, Json, bool]:
    """Returns the result, the job, and whether it was interrupted."""
    from ..studies.tuning import trial_environment, tuning
    from .home_commands import ForegroundSearch

    settings = Settings.from_environment()
    spec = study_spec(body.pop("space", None), body.pop("objectives", None), **body)
    command = _command(spec, arguments, pattern, trial_environment(settings))
    with tuning(settings, spec, command, is_tracked=True) as (local, job):
        search = ForegroundSearch(local)
        return *search.follow(job), search.was_interrupted


def agent(job_id: str, arguments: list[str], pattern: str | None, url: str | None) -> None:
    """Run trials one at a time until the job has ended."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with closing(ServiceBackend(url)) as service:
        job = service.get(job_id)
        if job.spec.get("dataset"):
            raise Invalid(f"Job {job.id} is a search on a dataset, which runs its own trials.")
        command, states = _command(parse(StudySpec, job.spec), arguments, pattern, None), []
        while job.state not in ENDED:
            if not (trial := service.ask(job.id, Ask(key=secrets.token_hex(8)))):
                # Others hold the last trials, and one of them may yet lose its lease.
                if (job := service.get(job.id)).state not in ENDED:
                    time.sleep(WAIT_SECONDS)
            elif ended := _run_trial(service, job.id, trial, command):
                outcome = ended.error or values_text(ended.values or {})
                display.err.print(display.plain(f"Trial {ended.id} {ended.state}: {outcome}"))
                states.append(ended.state)
                _check_failures(states, service, job.id)
    if job.state == "failed":
        raise Conflict(f"Job {job.id} failed. {job.error}")
    display.err.print(f"Job {job.id} {job.state}. This agent ran {len(states)} trial(s).")


def _check_failures(states: Sequence[str], service: ServiceBackend, job: str) -> None:
    if (
        list(states) == ["failed"] * MAX_FAILURES_BEFORE_SUCCESS
        and service.get(job).progress.best_trial
    ):
        raise Conflict(
            f"This agent's first {len(states)} trials all failed, while others have succeeded. "
            "Check the command on this machine."
        )


def _run_trial(
    service: ServiceBackend, job: str, trial: LeasedTrial, command: Command
) -> Trial | None:
    with closing(command.run(trial, {})) as run:
        try:
            reports = next(run)
            while True:
                # With nothing to report, an empty report finds out whether the job was cancelled.
                for report in reports or [Report()]:
                    should_stop = service.report(job, trial.id, trial.own(report))
                reports = run.send(should_stop)
        except StopIteration as end:
            told: Tell | None = end.value
    if not told:
        service.release(job, trial.id)
        return None
    with suppress(Conflict):  # a holder whose lease had run out told it first
        try:
            return service.tell(job, trial.id, trial.own(told))
        except Invalid as error:  # it stopped without some objective
            return service.tell(job, trial.id, trial.own(Tell(error=str(error))))
    return None


def _command(
    spec: StudySpec,
    arguments: list[str],
    pattern: str | None,
    environment: Mapping[str, str] | None,
) -> Command:
    names, objectives = tuple(spec.space), tuple(spec.objectives)
    flags = tuple(
        name
        for name, entry in spec.parsed_space().entries.items()
        if isinstance(choice := entry.distribution, Choice)
        and any(isinstance(value, str) and OPTION.match(value) for value in choice.options)
    )
    cwd = str(Path.cwd())
    command = Command(tuple(arguments), names, objectives, pattern, cwd, environment, flags)
    command.check()
    if unused := command.unused(spec.parsed_space().searched):
        message = (
            f"The command has no {', '.join(f'{{{name}}}' for name in unused)}. That changes "
            "nothing, unless the program reads the variable FOLDWISE_CONFIG."
        )
        display.print_warnings(display.err, [{"code": "unused", "message": message}])
    return command
