import asyncio
import os
import random
import signal
import subprocess
import sys

import pytest
import sqlalchemy as sql
from samples import loans, only

from foldwise.service.api.events import JobEvents
from foldwise.service.config import Settings
from foldwise.service.datasets.readers.options import ReadOptions
from foldwise.service.datasets.service import Datasets
from foldwise.service.errors import Invalid
from foldwise.service.jobs.planning.plan import make_plan
from foldwise.service.resources.cluster import Cluster, ResourceSpec
from foldwise.service.resources.memory import GIB
from foldwise.service.resources.scratch import remove_stale_scratch, scratch_folder
from foldwise.service.runner.watchdog import Watchdog
from foldwise.service.schemas.requests import JobSpec
from foldwise.service.schemas.responses import Job, Plan
from foldwise.service.store.store import Store


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    settings = Settings(tmp_path_factory.mktemp("home"))
    loans(10_000).write_csv(file := settings.home / "loans.csv")
    datasets = Datasets(settings, Store(settings), "ann")
    table = datasets.table(datasets.add(file, "loans", ReadOptions()).id)

    def plan(memory, **fields):
        spec = JobSpec(dataset=table.id, **only("repaid"), **fields)
        return make_plan(spec, table, Cluster((ResourceSpec(4, 0, memory * GIB),)))

    return plan


@pytest.mark.parametrize(
    ("space", "advice"),
    [
        ({"units": 4400, "layers": 2}, "space.units=4400"),
        ({"units": [8, 4400], "layers": 2}, "space.units=4400"),
        ({"units": 12_000, "layers": 1, "batch_size": "full"}, "batch_size"),
    ],
)
def test_large_trials_get_fewer_slots_or_are_refused_with_both_figures(plan, space, advice):
    with pytest.raises(Invalid, match=rf"about \d+\.\d GiB .* has 4.0 GiB .*{advice}"):
        plan(4, space=space)
    assert plan(19, space=space).slots == 1
    assert plan(100, space=space).slots == 4


def test_fraction_of_a_core_starts_no_more_workers_than_fit_in_memory(plan):
    assert plan(4, resources={"cpus": 0.01}, space={"units": 8}).slots == 13


@pytest.mark.parametrize("seed", range(50))
def test_slots_never_need_more_memory_than_a_node_has(seed):
    draw = random.Random(seed)
    nodes = [ResourceSpec(draw.randint(1, 16), 0, draw.randint(1, 64) * GIB) for _ in range(3)]
    cpus, needed = draw.choice([0.1, 1, 2]), draw.uniform(0.3, 20) * GIB

    shape = Cluster(tuple(nodes)).trial_resources(cpus, None, needed)

    for node in nodes:
        fitting = min(int(node.cpus / cpus + 1e-9), int(node.memory / needed))
        assert Cluster((node,)).slots(shape) <= fitting
        assert bool(Cluster((node,)).slots(shape)) == bool(fitting)


@pytest.mark.parametrize(
    ("silent", "longest", "deadline", "is_cancelled", "is_wanted", "verdict"),
    [
        (1, 0, 0, True, True, None),
        (3, 100, 1e9, True, False, "cancel"),
        (10, 0, 5, False, False, "deadline"),
        (10, 0, 20, False, False, None),
        (10, 2, 5, False, False, None),
        (10, 0, 1e9, False, True, None),
        (40, 0, 1e9, False, True, "slot"),
        (1e6, 0, 1e9, False, False, None),
    ],
)
def test_silent_worker_is_killed_only_for_a_reason(
    silent, longest, deadline, is_cancelled, is_wanted, verdict
):
    watchdog = Watchdog(0, deadline, grace_seconds=1)
    watchdog.reset(0, step_seconds=longest)
    assert watchdog.check(silent, is_cancelled, is_wanted) == verdict


def test_many_event_streams_share_their_reads_of_the_store(tmp_path):
    store = Store(Settings(tmp_path))
    store.add_dataset("d", "ann", "table", {})
    plan = Plan.model_construct(spec={"dataset": "d"}, trials=1, warnings=[])
    names = [store.add_job(plan, "ann", "serve", None, "") for _ in range(4)]
    jobs, queries = [Job(**dict(store.job(name))) for name in names], []
    events = JobEvents(store, lambda: False)

    def count(*_):
        queries.append(1)

    async def follow(job):
        return [event async for event in events.stream(job)]

    async def follow_all():
        return await asyncio.gather(*(follow(job) for job in jobs * 50))

    for name in names:
        store.set_job_state(name, ("queued",), "cancelled")
    sql.event.listen(sql.Engine, "before_cursor_execute", count)
    streams = asyncio.run(follow_all())
    sql.event.remove(sql.Engine, "before_cursor_execute", count)

    assert [('"queued"' in first, '"cancelled"' in last) for first, last in streams] == [
        (1, 1)
    ] * 200
    assert len(queries) == 1 + len(jobs)


def test_only_the_scratch_folders_of_killed_processes_are_removed(tmp_path):
    settings = Settings(tmp_path)
    code = (
        "import os, sys; from pathlib import Path\n"
        "from foldwise.service.config import Settings\n"
        "from foldwise.service.resources.scratch import scratch_folder, socket_folder\n"
        "with scratch_folder(Settings(Path(sys.argv[1]))) as inside, socket_folder() as outside:\n"
        "    print(inside, outside, flush=True); os.kill(os.getpid(), 9)"
    )
    killed = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True)
    assert killed.returncode == -signal.SIGKILL

    with scratch_folder(settings) as in_use:
        remove_stale_scratch(settings)

        assert os.listdir(tmp_path / "scratch") == [in_use.name]  # noqa: PTH208
    assert [os.path.lexists(folder) for folder in killed.stdout.split()] == [False, False]
