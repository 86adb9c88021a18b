"""The commands. Each imports what it needs, so that `--help` and `jobs` answer at once."""

import contextlib
import json
import os
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer import Argument, Option

from ..config import Settings
from ..errors import FoldwiseError, Invalid
from ..report.formatting import FILE_FORMATS
from ..sdk.http import HttpClient, job_path, url_part
from ..sdk.upload import as_one_file
from . import display
from .job_options import job_body, parse_read_options, with_model

app = typer.Typer(
    help="Hyperparameter search for tables, text, images and your own training code.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
INTERRUPTED = 130

File = Annotated[Path, Argument(exists=True, help=f"{FILE_FORMATS} A folder is read as a zip.")]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="mlp, cnn, lightgbm, linear or an installed model, or several with commas. `run` also "
        "takes FILE.py:FACTORY.",
    ),
]
Files = Annotated[
    list[Path], Argument(exists=True, help="One table, or any number of images or folders of them.")
]
JobId = Annotated[str, Argument(metavar="JOB", help="The job's id or name.")]
Target = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="The column to predict. Repeat for several.")
]
Spec = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, metavar="JOB.yaml", help="A YAML file of job fields."),
]
Time = Annotated[float | None, Option(metavar="SECONDS", help="How long the search may take.")]
Trials = Annotated[int | None, Option(metavar="N", help="The maximum number of trials.")]
Seed = Annotated[int | None, Option(metavar="N", help="Seeds folds, sampler and initial weights.")]
Name = Annotated[str | None, Option("--name", metavar="NAME", help="The job's name.")]
Read = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="How to read an ambiguous file, as in decimal=,"),
]
Command = Annotated[
    list[str],
    Argument(help="After --, with {NAME} for each hyperparameter. It prints lines like loss=0.31."),
]
Pattern = Annotated[
    str | None,
    Option(metavar="REGEX", help="For other output: a named group for each objective."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
PlanOnly = Annotated[bool, Option("--plan", help="Show the resolved job and run nothing.")]
Url = Annotated[
    str | None,
    Option(
        "--url",
        envvar="FOLDWISE_URL",
        metavar="URL",
        help="The service; http://127.0.0.1:8000 if not given.",
    ),
]


@app.command()
def run(
    file: File,
    target: Target = None,
    spec: Spec = None,
    time: Time = None,
    trials: Trials = None,
    seed: Seed = None,
    name: Name = None,
    model: Model = None,
    read: Read = None,
    plan: PlanOnly = False,
    as_json: AsJson = False,
) -> None:
    """Run a search on this machine. It needs no service."""
    from ..processes.group import ProcessGroup

    body, read_options = job_body(spec, target, time, trials, seed, name), parse_read_options(read)
    settings = Settings.from_environment()
    processes = ProcessGroup(settings, is_service=False)
    display.err.print(display.plain(f"Reading {file}" + ("" if plan else " and starting Ray")))
    # A plan needs Ray only to check that the requested resources exist.
    with contextlib.nullcontext() if plan and "resources" not in body else processes:
        from ..jobs.local_search import LocalJobs
        from ..plugins.registry import ModelRegistry
        from ..resources.scratch import temporary_files_in_home
        from .home_commands import ForegroundSearch

        models = ModelRegistry(settings)
        body = with_model(body, models.add_file(model) if model and ":" in model else model)
        with temporary_files_in_home(settings), as_one_file([file]) as table:
            local = LocalJobs(settings, processes, models)
            job_spec = local.spec_for(table, read_options, body)
        if plan:
            _print(local.jobs.plan(job_spec).model_dump(mode="json"), as_json, display.print_plan)
            return
        running = ForegroundSearch(local)
        result, job = running.follow(local.jobs.submit(job_spec))
        _print(result, as_json, display.print_result, job)
    if running.was_interrupted:
        raise typer.Exit(INTERRUPTED)


@app.command()
def serve(
    host: Annotated[
        str, Option(help="Other than loopback, it needs FOLDWISE_TOKENS.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 picks a free port.")] = 8000,
) -> None:
    """Start the API, Ray with its dashboard, and MLflow."""
    display.err.print("Starting the API, Ray and MLflow")
    from ..api import server

    server.serve(Settings.from_environment(), host, port)


@app.command()
def submit(
    file: Annotated[
        Path | None,
        Argument(exists=True, help="As for `run`. Leave it out for a job that agents will run."),
    ] = None,
    target: Target = None,
    spec: Spec = None,
    time: Time = None,
    trials: Trials = None,
    seed: Seed = None,
    name: Name = None,
    model: Model = None,
    read: Read = None,
    plan: PlanOnly = False,
    wait: Annotated[bool, Option("--watch", help="Follow the job and print its result.")] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Send a search to a running service, and print the job's id."""
    if model and ":" in model:
        raise Invalid(
            f"--model {model} is code, which is never sent to a service. Use `foldwise run`, or "
            "have the operator install the model and give its name."
        )
    body = with_model(
        job_body(spec, target, time, trials, seed, name, needs_target=bool(file)), model
    )
    http = HttpClient(url)
    if file:
        with as_one_file([file]) as table:
            body["dataset"] = http.upload(table, parse_read_options(read))["id"]
    elif "objectives" not in body:
        raise Invalid("Give a FILE to search on, or a --spec with `objectives` for agents to run.")
    request: dict[str, Any] = {
        "content": json.dumps(body, default=str),
        "headers": {"Content-Type": "application/json"},
    }
    if plan:
        _print(http.call("POST", "/v1/plans", **request), as_json, display.print_plan)
        return
    job = http.call("POST", "/v1/jobs", **request)
    display.print_warnings(display.err, job["warnings"])
    if wait:
        watch(job["id"], as_json, url)
    else:
        _print(job if as_json else job["id"], as_json, print)


@app.command()
def tune(
    command: Command,
    spec: Spec,
    time: Time = None,
    trials: Trials = None,
    seed: Seed = None,
    name: Name = None,
    pattern: Pattern = None,
    as_json: AsJson = False,
) -> None:
    """Tune your own program: run it for each trial, in parallel on Ray Tune."""
    body = job_body(spec, None, time, trials, seed, name, needs_target=False)
    display.err.print("Starting Ray")
    from . import study_commands

    result, job, was_interrupted = study_commands.tune(body, command, pattern)
    _print(result, as_json, display.print_result, job)
    if was_interrupted:
        raise typer.Exit(INTERRUPTED)


@app.command()
def agent(job: JobId, command: Command, pattern: Pattern = None, url: Url = None) -> None:
    """Run your own program for the trials of a job on a service, until the job ends."""
    from . import study_commands

    study_commands.agent(job, command, pattern, url)


@app.command()
def jobs(
    limit: Annotated[int, Option(min=1, max=1000, help="How many to show.")] = 50,
    state: Annotated[list[str] | None, Option(help="Only jobs in this state.")] = None,
    tag: Annotated[list[str] | None, Option(metavar="KEY:VALUE", help="Only jobs with it.")] = None,
    name: Name = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the service's jobs, newest first."""
    query = {"limit": limit, "state": state or [], "tag": tag or []}
    query |= {"name": name} if name else {}
    items = HttpClient(url).call("GET", "/v1/jobs", params=query)["items"]
    _print(items, as_json, display.print_jobs)


@app.command()
def watch(job: JobId, as_json: AsJson = False, url: Url = None) -> None:
    """Follow a job to its end and print its result. Ctrl-C leaves the job running."""
    http = HttpClient(url)
    ended = display.follow(http.events(job))
    _print(http.final_result(ended), as_json, display.print_result, ended)


@app.command()
def cancel(job: JobId, url: Url = None) -> None:
    """Stop a job. Its best model so far is kept.

    A study in the home folder needs no service.
    """
    if _done_in_home("cancel", job, url):
        return
    http = HttpClient(url)
    http.call("POST", f"{job_path(job)}/cancel")
    display.follow(http.events(job))


@app.command()
def extend(job: JobId, time: Time = None, trials: Trials = None, url: Url = None) -> None:
    """Resume an ended job with more time or trials."""
    more = {"time": time, "trials": trials}
    print(HttpClient(url).call("POST", f"{job_path(job)}/extend", json=more)["id"])


@app.command()
def deliver(
    job: JobId,
    trial: Annotated[int, Argument(metavar="TRIAL", help="A trial on the job's Pareto front.")],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Make a smaller or faster trial the job's model, as a new version.

    A job in the home folder needs no service.
    """
    from ..processes.group import SERVICE, is_alive

    settings = Settings.from_environment()
    in_home = _id_in_home(settings, job, url)
    if in_home and not (url and is_alive(settings, SERVICE)):
        from . import home_commands

        result, ended = home_commands.deliver(settings, in_home, trial)
        _print(result, as_json, display.print_result, ended)
    else:
        HttpClient(url).call("POST", f"{job_path(job)}/deliver", json={"trial": trial})
        watch(job, as_json, url)


@app.command()
def delete(job: JobId, url: Url = None) -> None:
    """Delete a job that has ended, with its model and its MLflow runs.

    A study in the home folder needs no service.
    """
    if not _done_in_home("delete", job, url):
        HttpClient(url).call("DELETE", job_path(job))


@app.command()
def compare(
    job: JobId,
    other: Annotated[str, Argument(help="The other job's id or name.")],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Say which of two jobs on the same folds is better."""
    comparison = HttpClient(url).call("GET", f"{job_path(job)}/compare/{url_part(other)}")
    _print(comparison, as_json, display.print_comparison)


@app.command()
def predict(
    job: JobId,
    files: Files,
    read: Read = None,
    version: Annotated[
        int | None, Option(min=1, metavar="N", help="The model version; the latest if not given.")
    ] = None,
    url: Url = None,
) -> None:
    """Print predictions as CSV, a row for each row of the file.

    A job in the home folder needs no service.
    """
    settings, read_options = Settings.from_environment(), parse_read_options(read)
    with as_one_file(files) as file, file.open("rb") as content:
        if in_home := _id_in_home(settings, job, url):
            from . import home_commands

            chunks = home_commands.predict(settings, in_home, file, read_options, version)
        else:
            query = {"version": version} if version else {}
            chunks = HttpClient(url).predict(job, content, read_options, params=query)
        sys.stdout.buffer.writelines(chunks)


@app.command()
def report(
    job: JobId,
    output: Annotated[
        Path | None, Option("--output", "-o", dir_okay=False, help="The file to write.")
    ] = None,
    url: Url = None,
) -> None:
    """Write a job's report as one HTML page: to --output, a pipe, or else JOB.html."""
    settings = Settings.from_environment()
    if in_home := _id_in_home(settings, job, url):
        from . import home_commands

        page = home_commands.report(settings, in_home)
    else:
        page = HttpClient(url).download(f"{job_path(job)}/report")
    if output or sys.stdout.isatty():
        output = output or Path(f"{job}.html")
        output.write_bytes(page)
        print(output)
    else:
        sys.stdout.buffer.write(page)


@app.command()
def worker(
    address: Annotated[
        str | None, Option(envvar="FOLDWISE_RAY_ADDRESS", metavar="HOST:PORT", help="The Ray head.")
    ] = None,
    cpus: Annotated[
        int | None, Option(min=0, envvar="FOLDWISE_CPUS", help="Cores for trials.")
    ] = None,
    head: Annotated[bool, Option("--head", help="Start the Ray head here, at --address.")] = False,
) -> None:
    """Add this machine to a Ray cluster, until stopped."""
    from ..processes.node import run_node

    if not address or ":" not in address:
        raise Invalid("Name the Ray head as HOST:PORT, with --address or FOLDWISE_RAY_ADDRESS.")
    run_node(replace(Settings.from_environment(), ray_address=address, cpus=cpus), head)


@app.command()
def dashboard_token() -> None:
    """Print the token that the Ray dashboard asks for."""
    from ..processes.environment import ray_token

    print(ray_token(Settings.from_environment()))


def _id_in_home(settings: Settings, job: str, url: str | None) -> str | None:
    """A name is looked for in the home only if no service is named, since both may have it."""
    if settings.job_folder(url_part(job)).exists():
        return job
    if url or not (settings.home / "jobs").exists():
        return None
    from . import home_commands

    return home_commands.id_of_name(settings, job)


def _done_in_home(action: Literal["cancel", "delete"], job: str, url: str | None) -> bool:
    """False if it is for a service to do."""
    settings = Settings.from_environment()
    if url or not (in_home := _id_in_home(settings, job, url)):
        return False
    from . import home_commands

    return home_commands.end_study(settings, in_home, action)


def _print(value: Any, as_json: bool, print_text: Callable[..., None], *context: Any) -> None:
    if as_json:
        display.print_json(value)
    else:
        print_text(value, *context)


def main() -> None:
    try:
        app()
    except BrokenPipeError:
        os._exit(1)
    except (FoldwiseError, OSError) as error:
        display.err.print(f"Error: {display.plain(error)}", style="red")
        sys.exit(1)
