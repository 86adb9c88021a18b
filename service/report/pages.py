"""Filling the templates."""

import base64
import functools
import hashlib
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

from ..config import Settings
from ..evaluation.estimate import EVIDENCE_FILE, HeldOutPredictions
from ..evaluation.hard_examples import hard_example_page, saved_labels
from ..schemas.requests import JobSpec
from ..schemas.responses import Health, Job, Result
from ..store.rows import StoredJob
from ..store.store import Store
from . import model_charts, prose, search_charts
from .analysis import SearchAnalysis
from .formatting import metric_name, number, population_text, setting_text, target_name

MAX_CURVES, LEADERS, HARD_EXAMPLES = 60, 10, 10

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters |= {
    "number": number,
    "setting": setting_text,
    "metric": metric_name,
    "population": population_text,
    "target": target_name,
}


def report_page(job: StoredJob, store: Store, settings: Settings) -> str:
    """One file that needs no network. While the job runs, it shows the search so far."""
    spec, trials = JobSpec.model_validate(job.spec), store.trials_without_curves(job.id)
    study, dataset = SearchAnalysis(spec, trials), store.dataset(job.dataset)
    page: dict[str, Any] = {"job": job, "dataset": dataset, "study": study, "result": None}
    page |= {"warnings": job.warnings, "leaders": study.leaders(LEADERS)}
    charts: dict[str, list[Any]] = {"model": [], "search": [], "settings": []}
    if study.scored:
        drawn = {
            *study.order[:5].tolist(),
            *range(0, len(study.scored), -(-len(study.scored) // MAX_CURVES)),
        }
        curves = store.trials(job.id, [study.scored[position].id for position in drawn])
        charts["search"] = list(search_charts.overview(study, trials, curves))
        charts["settings"] = list(search_charts.by_setting(study))
    if job.result and job.ended_at:
        folder = settings.version_folder(job.id, job.version)
        result, evidence = (
            Result.model_validate(job.result),
            HeldOutPredictions.load(folder / EVIDENCE_FILE),
        )
        if labels := saved_labels(folder):
            charts["model"] = list(model_charts.of_classes(evidence, labels))
        else:
            targets = [spec.target] if isinstance(spec.target, str) else spec.target
            charts["model"] = list(model_charts.of_numbers(evidence, targets))
        page |= {
            "result": result,
            "warnings": result.warnings,
            "answer": list(prose.answer(result, spec)),
            "advice": list(prose.advice(result, spec, study)),
            "hard": hard_example_page(folder, 0, HARD_EXAMPLES).items,
        }
    script, digest = _script()
    return _templates.get_template("report.html").render(
        page, charts=charts, script=script, digest=digest
    )


def jobs_page(jobs: Sequence[Job], names: dict[str, str], older: str | None, links: Health) -> str:
    return _templates.get_template("jobs.html").render(
        jobs=jobs, names=names, older=older, links=links
    )


@functools.cache
def _script() -> tuple[str, str]:
    """Plotly and our few lines, with the hash by which the page allows them and no others."""
    sources = (
        files("plotly") / "package_data" / "plotly.min.js",
        files(__package__) / "templates" / "draw.js",
    )
    script = "\n".join(source.read_text(encoding="utf-8") for source in sources)
    return script, base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
