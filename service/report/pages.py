"""Rendering the HTML templates."""

import base64
import functools
import hashlib
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files
from typing import Any

import jinja2

from foldwise.search_spaces.space import Space

from ..config import Settings
from ..evaluation.estimate import EVIDENCE_FILE, HeldOutPredictions
from ..evaluation.hard_examples import hard_example_page, saved_labels
from ..jobs.delivery import deliverable_front
from ..schemas.requests import JobSpec
from ..schemas.responses import JobPage, Result, Trial
from ..schemas.studies import StudySpec
from ..store.rows import StoredJob, StoredTrial
from ..store.store import Store
from ..studies.scores import front_of
from ..studies.service import study_result
from . import formatting, model_charts, prose, search_charts
from .analysis import SearchAnalysis
from .charts import spread
from .objectives import objectives_of
from .pareto_charts import front_charts

MAX_CURVES, BEST_TRIALS, HARD_EXAMPLES = 60, 10, 10
MAX_FRONT_ROWS, MAX_HYPERPARAMETER_CHARTS = 50, 36

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
)
_templates.filters |= {
    "number": formatting.number,
    "value": formatting.value_text,
    "values": formatting.values_text,
    "exact": formatting.exact_text,
    "metric": formatting.metric_name,
    "population": formatting.population_text,
    "target": formatting.target_name,
}


def report_page(job: StoredJob, store: Store, settings: Settings) -> str:
    """One file that needs no network. While the job runs, it shows the search so far."""
    trials = store.trials_without_curves(job.id)
    front = (deliverable_front if job.dataset else front_of)(
        trials, job.spec.get("objectives") or {}
    )
    page: dict[str, Any] = {"job": job, "result": None, "warnings": job.warnings}
    if job.dataset:
        spec = JobSpec.model_validate(job.spec)
        page |= _search_sections(job, spec.parsed_space(), trials, front, store)
        page |= {"dataset": store.dataset(job.dataset), "model_charts": []}
        if job.result and job.ended_at:
            page |= _model_sections(job, spec, page["analysis"], settings)
    else:
        space = StudySpec.model_validate(job.spec).parsed_space()
        page |= _search_sections(job, space, trials, front, store)
        if front:
            result = study_result(job, trials)
            page |= {"result": result, "warnings": result.warnings}
    script, digest = _script()
    template = _templates.get_template("dataset.html" if job.dataset else "study.html")
    return template.render(page, script=script, digest=digest)


def _search_sections(
    job: StoredJob, space: Space, trials: list[StoredTrial], front: Sequence[Trial], store: Store
) -> dict[str, Any]:
    objectives = objectives_of(job.spec)
    first = SearchAnalysis(space, objectives[0], trials, front[0].id if front else None)
    others = (SearchAnalysis(space, objective, trials) for objective in objectives[1:])
    analyses = [each for each in (first, *others) if each.scored]
    front = front if len(objectives) > 1 else []
    charts = {"front": list(front_charts(objectives, front, trials)) if front else [], "search": []}
    if first.scored:
        drawn = {trial.id for trial in (*first.best_trials(5), *spread(first.scored, MAX_CURVES))}
        charts["search"] = list(search_charts.overview(analyses, store.trials(job.id, [*drawn])))
    count = MAX_HYPERPARAMETER_CHARTS // len(objectives)
    return {
        "objectives": objectives,
        "analysis": first,
        "charts": charts,
        "by_hyperparameter": {
            each.objective.name: list(search_charts.by_hyperparameter(each, count))
            for each in analyses
        },
        "front": front,
        "front_rows": spread(front, MAX_FRONT_ROWS),
        "best_trials": first.best_trials(BEST_TRIALS),
        "failures": _failures(trials),
    }


def _failures(trials: Sequence[Trial]) -> dict[str, list[Trial]]:
    """The failed trials by their kind of error, the most common first."""
    by_error = defaultdict(list)
    for trial in trials:
        if trial.state == "failed":
            by_error[formatting.error_gist(trial.error or "")].append(trial)
    return dict(sorted(by_error.items(), key=lambda item: -len(item[1])))


def _model_sections(
    job: StoredJob, spec: JobSpec, analysis: SearchAnalysis, settings: Settings
) -> dict[str, Any]:
    folder = settings.version_folder(job.id, job.version)
    result = Result.model_validate(job.result)
    held_out = HeldOutPredictions.load(folder / EVIDENCE_FILE)
    if labels := saved_labels(folder):
        charts = model_charts.classification_charts(held_out, labels)
    else:
        targets = [spec.target] if isinstance(spec.target, str) else spec.target
        charts = model_charts.regression_charts(held_out, targets)
    return {
        "result": result,
        "warnings": result.warnings,
        "model_charts": list(charts),
        "summary": list(prose.summary(result, spec)),
        "advice": list(prose.advice(result, spec, analysis)),
        "hard": hard_example_page(folder, 0, HARD_EXAMPLES).items,
    }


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
