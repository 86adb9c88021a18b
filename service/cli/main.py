"""The commands. Each imports what it needs, so that `--help` and `jobs` answer at once."""

import contextlib
import json
import os
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

from ..config import Settings
from ..errors import FoldwiseError, Invalid
from ..report.formatting import FILE_FORMATS
from ..sdk.http import HttpClient, checked_id
from ..sdk.upload import one_file
from . import display
from .job_options import job_body, read_options, with_model

if TYPE_CHECKING:
    from ..processes.group import ProcessGroup

app = typer.Typer(
    help="Hyperparameter search for tables, text and images.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
INTERRUPTED = 130

File = Annotated[Path, Argument(exists=True, help=f"{FILE_FORMATS} A folder stands for its zip.")]
Model = Annotated[
    str | None,
    Option(
        metavar="NAME", help="mlp, cnn or an installed model. `run` also takes FILE.py:FACTORY."
    ),
]
Files = Annotated[
    list[Path], Argument(exists=True, help="One table, or any number of images or folders of them.")
]
JobId = Annotated[str, Argument(metavar="JOB", help="The job's id.")]
Target = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="The column to predict. Repeat for several.")
]
Spec = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, metavar="JOB.yaml", help="The job's other fields."),
]
Time = Annotated[float | None, Option(metavar="SECONDS", help="How long the search may take.")]
Trials = Annotated[int | None, Option(metavar="N", help="The most configurations to train.")]
Seed = Annotated[int | None, Option(metavar="N", help="Decides folds, draws and initial weights.")]
Read = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="How to read an ambiguous file, as in decimal=,"),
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
    model: Model = None,
    read: Read = None,
    plan: PlanOnly = False,
    as_json: AsJson = False,
) -> None:
    """Search for a model, with nothing started beforehand."""
    from ..processes.group import ProcessGroup

    body, reading = job_body(spec, target, time, trials, seed), read_options(read)
    settings = Settings.from_environment()
    engine = ProcessGroup(settings, is_service=False)
    display.err.print(display.plain(f"Reading {file}" + ("" if plan else " and starting Ray")))
    # A plan needs Ray only to hear whether the resources that it asks for are there.
    with contextlib.nullcontext() if plan and "resources" not in body else engine:
        from ..jobs.local_search import LocalSearch
        from ..plugins.registry import ModelRegistry
        from ..resources.scratch import temporary_files_in_home
        from .home_commands import Run

        models = ModelRegistry(settings)
        body = with_model(body, models.add_file(model) if model and ":" in model else model)
        with temporary_files_in_home(settings), one_file([file]) as table:
            search = LocalSearch(settings, engine, table, reading, body, models)
        if plan:
            (display.print_json if as_json else display.print_plan)(
                search.plan().model_dump(mode="json")
            )
            return
        running = Run(search)
        _print_result(*running.to_the_end(), as_json)
    if running.was_interrupted:
        raise typer.Exit(INTERRUPTED)


@app.command()
def serve(
    host: Annotated[str, Option(help="Any but loopback needs FOLDWISE_TOKENS.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
) -> None:
    """Start the API, Ray with its dashboard, and MLflow."""
    display.err.print("Starting the API, Ray and MLflow")
    from ..api import server

    server.serve(Settings.from_environment(), host, port, _announce)


@app.command()
def submit(
    file: File,
    target: Target = None,
    spec: Spec = None,
    time: Time = None,
    trials: Trials = None,
    seed: Seed = None,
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
    body, remote = with_model(job_body(spec, target, time, trials, seed), model), HttpClient(url)
    with one_file([file]) as table:
        body["dataset"] = remote.upload(table, read_options(read))["id"]
    request: dict[str, Any] = {
        "content": json.dumps(body, default=str),
        "headers": {"Content-Type": "application/json"},
    }
    if plan:
        (display.print_json if as_json else display.print_plan)(
            remote.call("POST", "/v1/plans", **request)
        )
        return
    job = remote.call("POST", "/v1/jobs", **request)
    display.print_warnings(display.err, job["warnings"])
    if wait:
        watch(job["id"], as_json, url)
    elif as_json:
        display.print_json(job)
    else:
        print(job["id"])


@app.command()
def jobs(
    limit: Annotated[int, Option(min=1, max=1000, help="How many to show.")] = 50,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the service's jobs, newest first."""
    items = HttpClient(url).call("GET", "/v1/jobs", params={"limit": limit})["items"]
    (display.print_json if as_json else display.print_jobs)(items)


@app.command()
def watch(job: JobId, as_json: AsJson = False, url: Url = None) -> None:
    """Follow a job to its end and print its result. Ctrl-C leaves the job running."""
    remote = HttpClient(url)
    ended = display.follow(remote.events(checked_id(job)))
    _print_result(remote.awaited_result(job), ended, as_json)


@app.command()
def cancel(job: JobId, url: Url = None) -> None:
    """Stop a job. Its best model so far is kept."""
    remote = HttpClient(url)
    remote.call("POST", f"/v1/jobs/{checked_id(job)}/cancel")
    display.follow(remote.events(job))


@app.command()
def extend(job: JobId, time: Time = None, trials: Trials = None, url: Url = None) -> None:
    """Continue a job that has ended, for that much more."""
    more = {"time": time, "trials": trials}
    print(HttpClient(url).call("POST", f"/v1/jobs/{checked_id(job)}/extend", json=more)["id"])


@app.command()
def delete(job: JobId, url: Url = None) -> None:
    """Delete a job that has ended, with its model and its MLflow runs."""
    HttpClient(url).call("DELETE", f"/v1/jobs/{checked_id(job)}")


@app.command()
def compare(
    job: JobId,
    other: Annotated[str, Argument(help="The other job's id.")],
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Say which of two jobs on the same folds is better."""
    answer = HttpClient(url).call("GET", f"/v1/jobs/{checked_id(job)}/compare/{checked_id(other)}")
    (display.print_json if as_json else display.print_comparison)(answer)


@app.command()
def predict(job: JobId, files: Files, read: Read = None, url: Url = None) -> None:
    """Print predictions as CSV, a row for each row of the file.

    A job in the home folder needs no service.
    """
    settings, reading = Settings.from_environment(), read_options(read)
    with one_file(files) as file, file.open("rb") as content:
        if settings.job_folder(checked_id(job)).exists():
            from . import home_commands

            pieces = home_commands.predict(settings, job, file, reading)
        else:
            pieces = HttpClient(url).predict(job, content, reading)
        sys.stdout.buffer.writelines(pieces)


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
    if settings.job_folder(checked_id(job)).exists():
        from . import home_commands

        page = home_commands.report(settings, job)
    else:
        page = HttpClient(url).download(f"/v1/jobs/{job}/report")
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
        int | None, Option(min=0, envvar="FOLDWISE_CPUS", help="Cores to offer.")
    ] = None,
    head: Annotated[
        bool, Option("--head", help="Be the head, at this machine's --address.")
    ] = False,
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


def _announce(url: str, engine: "ProcessGroup") -> None:
    lines = (
        f"API            {url} (docs at /docs)",
        f"Ray dashboard  {engine.dashboard_url or 'not running'} "
        "(log in with the output of `foldwise dashboard-token`)",
        f"MLflow         {engine.mlflow_url(url) or 'not running'}",
    )
    with contextlib.suppress(OSError):  # it may be going to a file on a full disk
        print("\n".join(lines), flush=True)


def _print_result(result: display.Json, job: display.Json, as_json: bool) -> None:
    if as_json:
        display.print_json(result)
    else:
        display.print_result(result, job)


def main() -> None:
    try:
        app()
    except BrokenPipeError:
        os._exit(1)
    except (FoldwiseError, OSError) as error:
        display.err.print(f"Error: {display.plain(error)}", style="red")
        sys.exit(1)
