"""Jobs that were planned when free text was always left out go on leaving it out.

Otherwise an extension would give them inputs that their earlier trials never had.
"""

import re
import unicodedata
from collections.abc import Collection

import sqlalchemy as sql
from alembic import op

revision, down_revision = "0002", "0001"


def upgrade() -> None:
    datasets = sql.table("datasets", sql.column("id"), sql.column("info", sql.JSON))
    jobs = sql.table("jobs", sql.column("id"), sql.column("dataset"), sql.column("spec", sql.JSON))
    connection = op.get_bind()
    query = sql.select(jobs.c.id, jobs.c.spec, datasets.c.info).join_from(
        jobs, datasets, jobs.c.dataset == datasets.c.id
    )
    for job, spec, info in connection.execute(query).all():
        kinds = {column["name"]: column["kind"] for column in info["columns"]}
        targets = [spec["target"]] if isinstance(spec["target"], str) else spec["target"]
        outputs = {
            _column_named(t, [n for n in kinds if n == t or n not in targets]) for t in targets
        }
        spelt = {_column_named(given, kinds): given for given in spec["columns"]}
        for name in kinds.keys() - outputs:
            override = spec["columns"].get(spelt.get(name), {})
            if not override.get("order") and (override.get("kind") or kinds[name]) == "text":
                spec["columns"][spelt.get(name, name)] = override | {"drop": True}
                connection.execute(jobs.update().where(jobs.c.id == job).values(spec=spec))


def _column_named(given: str, columns: Collection[str]) -> str:
    """As 0.1.0 matched names: exactly, or else ignoring case, spaces and underscores."""
    if given in columns:
        return given
    return next((name for name in columns if _key(name) == _key(given)), given)


def _key(name: str) -> str:
    return re.sub(r"[\s_\ufeff]", "", unicodedata.normalize("NFKC", name)).casefold() or name
