import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest
import sqlalchemy as sql
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from foldwise.service.config import Settings
from foldwise.service.errors import Conflict, Invalid
from foldwise.service.schemas.responses import ENDED, Plan, Progress, Scores
from foldwise.service.store.database import LATEST_REVISION, open_database
from foldwise.service.store.ownership import ADVISORY_LOCK
from foldwise.service.store.rows import StoredTrial
from foldwise.service.store.schema import metadata
from foldwise.service.store.store import Store

AWKWARD = "'; DROP TABLE jobs; -- <b>é\U0001f600"
PLAN = Plan.model_construct(spec={"dataset": "d", "target": AWKWARD}, trials=3, warnings=[])


@pytest.fixture(params=["sqlite", "postgresql"])
def settings(request, tmp_path):
    url = request.getfixturevalue("postgres").new_database() if request.param != "sqlite" else None
    return Settings(tmp_path / "a home? 100%", database=url)


@pytest.fixture
def store(settings):
    store = Store(settings)
    store.add_dataset("d", "ann", AWKWARD, {"rows": 1})
    yield store
    store.close()


def add_job(store, owner="ann", key=None):
    return store.add_job(PLAN, owner, "serve", key, "digest")


def trial(number, state="running", **fields):
    return StoredTrial(
        id=number, state=state, config={"l2": 1e-7, "patience": None}, started_at=1.5, **fields
    )


def test_migrations_build_exactly_the_declared_tables(settings):
    with open_database(settings).connect() as connection:
        context = MigrationContext.configure(connection)
        assert compare_metadata(context, metadata) == []
        assert context.get_current_revision() == LATEST_REVISION


def test_migration_to_studies_keeps_every_row_and_constraint(settings):
    engine = sql.create_engine(settings.database or f"sqlite:///{settings.folder().parent}/old.db")
    with engine.begin() as connection:
        alembic = Config(attributes={"connection": connection})
        alembic.set_main_option("script_location", "foldwise.service.store:migrations")
        command.upgrade(alembic, "0003")
        old = sql.MetaData()
        old.reflect(connection)
        tables = [old.tables[name] for name in ("datasets", "jobs", "trials")]
        samples = {str: "d", int: 7, float: 0.5, bool: True}
        for table in tables:
            kinds = {c.name: None if isinstance(c.type, sql.JSON) else c.type for c in table.c}
            row = {n: samples[k.python_type] if k else [AWKWARD] for n, k in kinds.items()}
            connection.execute(sql.insert(table).values(row))
        before = [connection.execute(sql.select(table)).all() for table in tables]

    upgraded = open_database(replace(settings, database=engine.url.render_as_string(False)))

    with upgraded.begin() as connection:
        assert [connection.execute(sql.select(table)).all() for table in tables] == before
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
        connection.execute(sql.delete(old.tables["jobs"]))
        assert connection.execute(sql.select(old.tables["trials"])).all() == []


def test_database_from_a_later_release_is_refused_untouched(settings):
    with open_database(settings).begin() as connection:
        connection.execute(sql.text("UPDATE alembic_version SET version_num = '9999'"))

    with pytest.raises(Invalid, match="newer Foldwise"):
        Store(settings)


def test_records_come_back_whole_after_reopening(store, settings):
    job, scores = add_job(store), Scores(mean=0.1 + 0.2, std=0, folds=[1 / 3, None])
    store.save_trial(job, trial(1), Progress(running=1), is_new=True)
    done = trial(
        1, "completed", validation=scores, rungs=[0.5], curve=[{"number": 1}], weights=2**33
    )
    store.save_trial(job, done, Progress(completed=1))

    reopened = Store(settings)

    assert reopened.trials(job, [1]) == [done]
    assert reopened.job(job).spec["target"] == reopened.dataset("d").name == AWKWARD
    assert reopened.job(job).progress.completed == 1


def test_racing_submissions_with_one_key_make_one_job_for_each_owner(store):
    with ThreadPoolExecutor(8) as threads:
        made = list(threads.map(lambda owner: add_job(store, owner, "key"), ["ann", "bob"] * 8))

    assert {job for job in made if job} == {store.job_with_key(o, "key").id for o in ("ann", "bob")}


def test_ended_job_leaves_no_trial_running_and_cannot_start_again(store):
    job = add_job(store)
    store.save_trial(job, trial(1), Progress(), is_new=True)

    assert store.set_job_state(job, ("queued",), "failed", error="why")

    assert not store.set_job_state(job, ("queued", "running"), "running")
    assert [t.state for t in store.trial_page(job, 0, 10)] == ["stopped"]
    assert store.unfinished_jobs("serve") == []


def test_outbox_holds_what_has_changed_since_it_was_published(store):
    job = add_job(store)
    for number, state in ((1, "completed"), (2, "running")):
        store.save_trial(job, trial(number, state), Progress(), is_new=True)
    assert [t.id for t in store.trials_to_publish(job, 10)] == [1]
    store.set_job_state(job, ("queued",), "succeeded")

    store.mark_trials_published(job, store.trials(job, [1, 2]))
    store.update_job(job, published_revision=store.job(job).revision)
    assert store.jobs_to_publish("serve") == store.trials_to_publish(job, 10) == []

    store.set_job_state(job, ENDED, "queued")
    assert [each.id for each in store.jobs_to_publish("serve")] == [job]


def test_only_what_is_no_longer_needed_can_be_deleted(store):
    job = add_job(store)
    store.save_trial(job, trial(1), Progress(), is_new=True)
    assert not store.delete_job(job)
    assert not store.delete_dataset("d", pytest.fail)

    store.set_job_state(job, ("queued",), "cancelled")

    assert store.delete_job(job)
    assert store.delete_dataset("d", lambda: None)
    assert store.trial_page(job, 0, 10) == []
    assert [(each.job, each.owner) for each in store.deleted_jobs()] == [(job, "ann")]


def test_shared_database_takes_one_home_and_one_service(settings, tmp_path):
    settings = replace(settings, database=settings.database or f"sqlite:///{tmp_path}/shared.db")
    lock = Store(settings).service_lock()
    lock.hold()
    shutil.copytree(settings.home, tmp_path / "copy")

    with pytest.raises(Conflict, match="belongs to another home"):
        Store(replace(settings, home=tmp_path / "other"))
    with pytest.raises(Conflict, match="Another `foldwise serve`"):
        Store(replace(settings, home=tmp_path / "copy")).service_lock().hold()
    lock.hold()


def test_service_keeps_its_lock_when_only_its_own_end_of_the_connection_breaks(postgres, tmp_path):
    lock = Store(Settings(tmp_path, database=postgres.new_database())).service_lock()
    lock.hold()
    # As in a network outage: the server's session lives on, and ours is cut off from it.
    ours = lock._session.connection.dbapi_connection.fileno()
    with socket.socket(fileno=os.dup(ours)), socket.socket() as unconnected:
        os.dup2(unconnected.fileno(), ours)
        with pytest.raises(sql.exc.DBAPIError):
            lock.hold()

        lock.hold()

        held = "SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()"
        assert lock._session.scalar(sql.text(held)) == ADVISORY_LOCK
