"""The HTML pages: the list of jobs, and a job's report."""

from anyio import to_thread
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from ...report.pages import jobs_page
from ..dependencies import JobsDep, ServiceDep
from .jobs import NOT_FOUND, Cursor

router = APIRouter(tags=["pages"], default_response_class=HTMLResponse)
JOBS_PER_PAGE = 50


@router.get("/")
def show_jobs(request: Request, jobs: JobsDep, service: ServiceDep, cursor: Cursor = None) -> str:
    """Your jobs with their progress, and links to their reports, MLflow and Ray."""
    page = jobs.page(int(cursor) if cursor else None, JOBS_PER_PAGE)
    datasets = {job.spec.get("dataset") for job in page.items}
    names = {each: jobs.datasets.get(each).name for each in datasets if each}
    mlflow = service.processes.mlflow_url(str(request.base_url))
    return jobs_page(page, names, mlflow, service.processes.dashboard_url)


@router.get("/v1/jobs/{id}/report", responses=NOT_FOUND)
async def show_report(id: str, jobs: JobsDep, service: ServiceDep) -> str:
    """The job's report, as a self-contained HTML page. A running job has one too."""
    return await to_thread.run_sync(jobs.report, id, limiter=service.planning)
