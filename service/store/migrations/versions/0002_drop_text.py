"""Jobs that were planned when free text was always left out go on leaving it out.

Otherwise an extension would give them inputs that their earlier trials never had.
"""

import sqlalchemy as sql
from alembic import op

from foldwise.trainers.data.column_names import match_names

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
        outputs = match_names(targets, kinds).values()
        spelt = {match_names([given], kinds)[given]: given for given in spec["columns"]}
        for name in kinds.keys() - outputs:
            override = spec["columns"].get(spelt.get(name), {})
            if not override.get("order") and (override.get("kind") or kinds[name]) == "text":
                spec["columns"][spelt.get(name, name)] = override | {"drop": True}
                connection.execute(jobs.update().where(jobs.c.id == job).values(spec=spec))
