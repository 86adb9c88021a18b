"""What the commands print. Everything that users wrote is shown as plain text."""

import json
import math
import time
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn
from rich.table import Table
from rich.text import Text

from ..report.formatting import (
    METHODS,
    ensemble_text,
    metric_name,
    number,
    population_text,
    split_text,
    target_name,
    values_text,
)

Json = dict[str, Any]
LOG_SECONDS = 5

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


def plain(text: object) -> str:
    """Escape control characters, which a terminal would take as commands."""
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in str(text))


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2))


def print_warnings(console: Console, warnings: Iterable[Json]) -> None:
    for warning in warnings:
        console.print(
            Text.assemble((f"warning [{warning['code']}] ", "yellow"), plain(warning["message"]))
        )


def follow(updates: Iterable[Json]) -> Json:
    """Show a job's progress on standard error, and return its final state."""
    columns = (SpinnerColumn(), BarColumn(24), TextColumn("{task.description}", markup=False))
    logged = -math.inf
    with Progress(*columns, console=err, transient=True, disable=not err.is_terminal) as bar:
        task = bar.add_task("", total=1)
        for job in updates:
            line = _progress_line(job)
            bar.update(task, description=line, completed=min(0.99, _fraction_done(job)))
            is_due = job["state"] == "running" and time.monotonic() - logged > LOG_SECONDS
            if is_due and not err.is_terminal:
                err.print(line)
                logged = time.monotonic()
    err.print(_progress_line(job))
    return job


def print_result(result: Json, job: Json) -> None:
    has_model = "estimate" in result
    (_print_model if has_model else _print_best_trial)(result, job)
    has_front = len(result.get("pareto") or ()) > 1 and len(job["spec"].get("objectives") or ()) > 1
    if has_front:
        out.print("\nPareto front: no other trial beats these on every objective", style="bold")
        for trial in result["pareto"]:
            text = _model_values(trial, result) if has_model else values_text(trial["values"])
            # `auto` searches too many hyperparameters for a line.
            config = "" if job["spec"].get("preset") == "auto" else f"  ({_searched(trial, job)})"
            out.print(plain(f"  Trial {trial['id']}: {text}{config}"))
    if result["warnings"]:
        out.print()
        print_warnings(out, result["warnings"])
    out.print()
    if has_model:
        out.print(f"Predict: foldwise predict {result['job']} FILE")
    if has_model and has_front:
        out.print(f"Deliver: foldwise deliver {result['job']} TRIAL")
    out.print(f"Report:  foldwise report {result['job']}")
    links = result["mlflow"] or {}
    for label, key in (("Model: ", "model_uri"), ("MLflow:", "url")):
        if links.get(key):
            out.print(f"{label}  {links[key]}")


def _model_values(trial: Json, result: Json) -> str:
    values = trial["values"]
    parts = [f"validation {result['metric']} {number(values['metric'])}"]
    if "size" in values:
        parts.append(f"{values['size']:,.0f} weights")
    if "latency" in values:
        parts.append(f"{1000 * values['latency']:g} ms a row")
    return ", ".join(parts)


def _print_best_trial(result: Json, job: Json) -> None:
    best = result["best"]
    headline = f"Best trial: {best['id']} of {_finished(job)}, with {values_text(best['values'])}"
    out.print(plain(headline), style="bold")
    out.print(plain(f"  {_searched(best, job)}"))


def _searched(trial: Json, job: Json) -> str:
    space, model = job["spec"]["space"], trial["config"].get("model")
    values = {
        name: value
        for name, value in trial["config"].items()
        if isinstance(space.get(f"{model}.{name}", space.get(name)), list | dict)
    }
    return values_text(values) or "Every hyperparameter was fixed."


def _print_model(result: Json, job: Json) -> None:
    best, estimate, metric = result["best"], result["estimate"], result["metric"]
    headline = f"Expected {metric} on {population_text(job['spec'])}: {number(estimate['value'])}"
    out.print(headline, style="bold")
    interval = f"{number(estimate['low'])} to {number(estimate['high'])}"
    out.print(f"  95% interval {interval}, measured {METHODS[estimate['method']]}")
    out.print(plain(f"  {split_text(job['spec'])}"))
    if baselines := result["baselines"]:
        scores = (f"{name} {number(each['value'])}" for name, each in baselines.items())
        out.print(f"  Baselines: {', '.join(scores)}")
    if threshold := result["threshold"]:
        ppv = threshold["ppv"]
        reached = "no row reached it" if ppv is None else f"precision {number(ppv)}"
        label, cutoff = plain(threshold["label"]), number(threshold["value"])
        out.print(f"  Predicts {label} from a probability of {cutoff} ({reached})")
    if len(result["ensemble"]) > 1:
        out.print(plain(f"  {ensemble_text(result['ensemble'])}"))

    label = "Best" if best["id"] == job["progress"]["best_trial"] else "Delivered"
    out.print(f"\n{label} trial: {best['id']} of {_finished(job)}", style="bold")
    parts = (
        f"{part} {number(best[part]['mean'])} +/- {number(best[part]['std'])}"
        for part in ("train", "validation", "test")
    )
    out.print("  " + ", ".join(parts))
    out.print(f"  {_searched(best, job)}")


def print_plan(plan: Json) -> None:
    spec, split = plan["spec"], plan["split"]
    if split:
        headline = f"Predict {target_name(spec)} ({spec['task']}), scored by {metric_name(spec)}"
        out.print(plain(headline), style="bold")
        held = f", {split['holdout']:,} held out" if split["holdout"] else ""
        out.print(plain(f"  {split['rows']:,} rows{held}; {split['method']}"))
    else:
        out.print(plain(f"Tune your own code for {target_name(spec)}"), style="bold")
    seconds = f", about {number(plan['estimated_seconds'])} s" if plan["estimated_seconds"] else ""
    trials = f"{plan['trials']:,} trial(s)" if plan["trials"] else "as many trials as fit"
    out.print(
        f"  {spec['search']['algorithm']} search, scheduler {spec['scheduler']}: {trials}{seconds}"
    )
    out.print(f"Space (preset {spec['preset']})" if split else "Space", style="bold")
    for name, entry in spec["space"].items():
        out.print(plain(f"  {name}: {json.dumps(entry)}"))
    print_warnings(out, plan["warnings"])


def print_comparison(comparison: Json) -> None:
    better, (first, second) = comparison["better"], comparison["jobs"]
    value, low, high = (number(comparison["difference"][end]) for end in ("value", "low", "high"))
    out.print(f"Job {better} is better." if better else "Neither is clearly better.", style="bold")
    subject = f"{comparison['metric']} of {first} minus {second}"
    out.print(f"  {subject}: {value} (95% interval {low} to {high})")


def print_jobs(jobs: list[Json]) -> None:
    if not jobs:
        out.print("No jobs yet. Start one with `foldwise submit FILE --target COLUMN`.")
        return
    table = Table(box=None, pad_edge=False)
    for heading in ("job", "name", "state", "target", "trials", "best score", "submitted"):
        table.add_column(heading, no_wrap=heading not in ("name", "target"), overflow="fold")
    for job in jobs:
        best = job["progress"]["best"]
        score = "" if best is None else f"{number(best)} {metric_name(job['spec'])}"
        when = datetime.fromisoformat(job["created_at"]).astimezone().strftime("%Y-%m-%d %H:%M")
        target = plain(target_name(job["spec"]))
        cells = (
            job["id"],
            plain(job["name"] or ""),
            job["state"],
            target,
            _trials(job),
            plain(score),
            when,
        )
        table.add_row(*map(Text, cells))
    out.print(table, soft_wrap=False)


def _progress_line(job: Json) -> str:
    progress = job["progress"]
    line = f"Job {job['id']} {job['state']}: {_trials(job)} trials"
    states = ("running", "stopped", "failed")
    counts = [f"{progress[state]} {state}" for state in states if progress[state]]
    line += f" ({', '.join(counts)})" if counts else ""
    if progress["best"] is not None:
        kind = "best validation" if "dataset" in job["spec"] else "best"
        line += f", {kind} {plain(metric_name(job['spec']))} {number(progress['best'])}"
    return f"{line}, {progress['seconds']:.0f} s"


def _fraction_done(job: Json) -> float:
    progress, seconds = job["progress"], job["spec"]["search"]["time"]
    return max(
        _finished(job) / (progress["trials"] or math.inf),
        progress["seconds"] / (seconds or math.inf),
    )


def _finished(job: Json) -> int:
    return sum(job["progress"][state] for state in ("completed", "stopped", "failed"))


def _trials(job: Json) -> str:
    planned = job["progress"]["trials"]
    return f"{_finished(job)}/{planned}" if planned else str(_finished(job))
