"""The slot scheduler by itself, with jobs that are only a list of task names."""

import random
import threading

import pytest

from foldwise.service.resources.cluster import Cluster, ResourceSpec
from foldwise.service.runner.slot_scheduler import JobStatus, SlotScheduler
from foldwise.service.runner.tasks import IdleTask, Task, TaskUpdate

DONE, CHECKPOINT = TaskUpdate(is_over=True), TaskUpdate(checkpoint=b"state")


class ListJob:
    def __init__(self, name, n_tasks, cpus=1):
        self.id, self.resources, self.is_cancelled = name, ResourceSpec(cpus, 0), False
        self.waiting = [Task(resources=self.resources, title=f"{name}{i}") for i in range(n_tasks)]
        self.running, self.done, self.is_paused = [], [], False
        self.before_each_call = lambda: None

    @property
    def status(self):
        return JobStatus(len(self.running), bool(self.waiting) and not self.is_cancelled, True)

    def next_task(self):
        self.before_each_call()
        self.running.append(self.waiting.pop(0))
        return self.running[-1]

    def on_update(self, task, update, is_preempted):
        self.before_each_call()
        if keeps_slot := not (update.is_over or is_preempted or self.is_cancelled):
            return keeps_slot
        self.running.remove(task)
        (self.done if update.is_over else self.waiting).append(task)
        return False

    def on_worker_lost(self, task, cause, killed_for):
        self.on_update(task, TaskUpdate(), is_preempted=True)

    def refresh(self, cancel=False):
        self.is_cancelled |= cancel

    def set_paused(self, is_paused):
        self.is_paused = is_paused

    def grace_seconds(self, task):
        return 0


class Calls:
    def __init__(self):
        self.notifications, self.ended = 0, []

    def notify(self, notifications):
        self.notifications = notifications

    def task_started(self, key, job):
        pass

    def task_ended(self, key):
        pass

    def on_job_end(self, job, error):
        self.ended.append((job.id, error))


def scheduler(cpus, *jobs):
    calls = Calls()
    slots = SlotScheduler(calls, Cluster((ResourceSpec(cpus, 0, 2**40),)), calls.on_job_end)
    for job in jobs:
        slots.add(job)
    return slots, calls


def test_jobs_share_the_cores_evenly():
    slots, _ = scheduler(4, ListJob("a", 9), ListJob("b", 9))

    tasks = [slots.next_task(str(key)) for key in range(5)]

    assert sorted(task.title for task in tasks[:4]) == ["a0", "a1", "b0", "b1"]
    assert tasks[4] is None


def test_new_job_waits_with_its_clock_stopped_and_gets_a_slot_at_a_checkpoint():
    slots, _ = scheduler(2, ListJob("a", 9))
    slots.next_task("1"), slots.next_task("2")
    slots.add(late := ListJob("b", 9))
    assert late.is_paused

    assert slots.on_update("1", TaskUpdate())
    assert not slots.on_update("1", CHECKPOINT)
    assert slots.next_task("3").title == "b0"
    assert not late.is_paused
    assert slots.on_update("2", CHECKPOINT)


def test_job_with_wide_trials_is_not_starved_by_narrow_ones():
    slots, _ = scheduler(2, ListJob("narrow", 9))
    slots.next_task("1"), slots.next_task("2")
    slots.add(ListJob("wide", 1, cpus=2))

    slots.on_update("1", DONE)
    assert slots.next_task("3") is None
    slots.on_update("2", DONE)
    assert slots.next_task("4").title == "wide0"


def test_idle_tasks_hold_the_free_slots_until_a_job_comes():
    slots, calls = scheduler(1)
    idle = slots.next_task("1")
    assert isinstance(idle, IdleTask)
    assert calls.notifications == idle.notifications

    slots.add(job := ListJob("a", 1))

    assert calls.notifications > idle.notifications
    assert not job.is_paused


def test_fault_of_one_job_ends_only_that_job():
    slots, calls = scheduler(1, ListJob("good", 1), bad := ListJob("bad", 1))
    bad.before_each_call = lambda: 1 / 0

    assert slots.next_task("1").title == "good0"
    assert [(job, type(error)) for job, error in calls.ended] == [("bad", ZeroDivisionError)]


@pytest.mark.parametrize("call", ["next_task", "on_update"])
def test_slow_job_does_not_keep_others_from_being_added_or_cancelled(call):
    slots, calls = scheduler(2, slow := ListJob("slow", 2))
    slots.next_task("1")

    def from_another_thread():
        slots.add(ListJob("other", 1))
        slots.cancel("other")
        slots.kill_stuck_workers()

    def wait_for_another_thread():
        (thread := threading.Thread(target=from_another_thread, daemon=True)).start()
        thread.join(10)

    slow.before_each_call = wait_for_another_thread
    slots.next_task("2") if call == "next_task" else slots.on_update("1", TaskUpdate())

    assert calls.ended == [("other", None)]


@pytest.mark.parametrize("seed", range(30))
def test_every_task_runs_once_within_the_cores_and_every_job_ends_once(seed):
    draw = random.Random(seed)
    cpus = draw.randint(2, 6)
    jobs = [ListJob(name, draw.randint(1, 8), draw.choice([0.5, 1, 2])) for name in "abcd"]
    titles = {job.id: sorted(task.title for task in job.waiting) for job in jobs}
    (slots, calls), arriving, running = scheduler(cpus), list(jobs), {}

    for step in range(3000):
        if arriving and draw.random() < 0.1:
            slots.add(arriving.pop())
        if task := slots.next_task(str(step)):
            running[str(step)] = task
        assert sum(task.resources.cpus for task in running.values()) <= cpus
        key = draw.choice(list(running))
        if isinstance(running[key], IdleTask):
            goes_on = calls.notifications == running[key].notifications or slots.on_update(
                key, DONE
            )
        elif draw.random() < 0.1:
            goes_on = slots.on_worker_lost(key, "killed")
        else:
            goes_on = slots.on_update(key, draw.choice([DONE, CHECKPOINT, TaskUpdate()]))
        if not goes_on:
            del running[key]
        if len(calls.ended) == len(jobs):
            break

    assert sorted(calls.ended) == [(name, None) for name in "abcd"]
    assert {job.id: sorted(task.title for task in job.done) for job in jobs} == titles
