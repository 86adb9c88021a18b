"""Rendering the HTML templates."""

import base64
import functools
import hashlib
import math
from importlib.resources import files
from typing import Any

import jinja2

from ..config import Settings
from ..evaluation.estimate import EVIDENCE_FILE, HeldOutPredictions
from ..evaluation.hard_examples import hard_example_page, saved_labels
from ..schemas.requests import JobSpec
from ..schemas.responses import JobPage, Result
from ..store.rows import StoredJob
from ..store.store import Store
from . import model_charts, prose, search_charts
from .analysis import SearchAnalysis
from .formatting import metric_name, number, population_text, target_name, value_text

MAX_CURVES, BEST_TRIALS, HARD_EXAMPLES = 60, 10, 10

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters |= {
    "number": number,
    "value": value_text,
    "metric": metric_name,
    "population": population_text,
    "target": target_name,
}


def report_page(job: StoredJob, store: Store, settings: Settings) -> str:
    """One file that needs no network. While the job runs, it shows the search so far."""
    spec, trials = JobSpec.model_validate(job.spec), store.trials_without_curves(job.id)
    analysis, dataset = SearchAnalysis(spec, trials), store.dataset(spec.dataset)
    page: dict[str, Any] = {"job": job, "dataset": dataset, "analysis": analysis, "result": None}
    page |= {"warnings": job.warnings, "best_trials": analysis.best_trials(BEST_TRIALS)}
    charts: dict[str, list[Any]] = {"model": [], "search": [], "hyperparameters": []}
    if analysis.scored:
        step = math.ceil(len(analysis.scored) / MAX_CURVES)
        drawn = {*analysis.order[:5].tolist(), *range(0, len(analysis.scored), step)}
        curves = store.trials(job.id, [analysis.scored[position].id for position in drawn])
        charts["search"] = list(search_charts.overview(analysis, trials, curves))
        charts["hyperparameters"] = list(search_charts.by_hyperparameter(analysis))
    if job.result and job.ended_at:
        folder = settings.version_folder(job.id, job.version)
        result = Result.model_validate(job.result)
        held_out = HeldOutPredictions.load(folder / EVIDENCE_FILE)
        if labels := saved_labels(folder):
            charts["model"] = list(model_charts.classification_charts(held_out, labels))
        else:
            targets = [spec.target] if isinstance(spec.target, str) else spec.target
            charts["model"] = list(model_charts.regression_charts(held_out, targets))
        page |= {
            "result": result,
            "warnings": result.warnings,
            "summary": list(prose.summary(result, spec)),
            "advice": list(prose.advice(result, spec, analysis)),
            "hard": hard_example_page(folder, 0, HARD_EXAMPLES).items,
        }
    script, digest = _script()
    return _templates.get_template("report.html").render(
        page, charts=charts, script=script, digest=digest
    )


def jobs_page(page: JobPage, names: dict[str, str], mlflow: str | None, ray: str | None) -> str:
    template = _templates.get_template("jobs.html")
    return template.render(jobs=page.items, older=page.next, names=names, mlflow=mlflow, ray=ray)


@functools.cache
def _script() -> tuple[str, str]:
    """Plotly and draw.js, with their hash for the page's Content-Security-Policy."""
    sources = (
        files("plotly") / "package_data" / "plotly.min.js",
        files(__package__) / "templates" / "draw.js",
    )
    script = "\n".join(source.read_text(encoding="utf-8") for source in sources)
    return script, base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
