"""The runner process of a service or of `foldwise run`: it runs the jobs on datasets."""

from ..processes.child import ParentChannel
from .job_poller import JobPoller
from .ray.loop import run_forever


def main(parent: ParentChannel) -> None:
    run_forever(parent, JobPoller)
