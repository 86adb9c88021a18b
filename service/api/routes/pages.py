"""The pages for browsers."""

from anyio import to_thread
from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from ...report.pages import jobs_page
from ...schemas.responses import Health
from ..dependencies import MyJobs, TheService
from .jobs import MISSING, Cursor

router = APIRouter(tags=["pages"], default_response_class=HTMLResponse)
JOBS_PER_PAGE = 50


@router.get("/")
def show_jobs(request: Request, jobs: MyJobs, service: TheService, cursor: Cursor = None) -> str:
    """Your jobs with their progress, and links to their reports, MLflow and Ray."""
    page = jobs.page(int(cursor) if cursor else None, JOBS_PER_PAGE)
    names = {
        each: jobs.datasets.get(each).name for each in {job.spec["dataset"] for job in page.items}
    }
    links = Health(
        ray_dashboard=service.engine.dashboard_url,
        mlflow=service.engine.mlflow_url(str(request.base_url)),
    )
    return jobs_page(page.items, names, page.next, links)


@router.get("/v1/jobs/{id}/report", responses=MISSING)
async def show_report(id: str, jobs: MyJobs, service: TheService) -> str:
    """What the search found, as one page that works offline, and while the job runs."""
    return await to_thread.run_sync(jobs.report, id, limiter=service.planning)
