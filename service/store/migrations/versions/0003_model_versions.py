"""Versions of a job's model in MLflow, what a deleted job leaves to remove, and the home's id."""

import sqlalchemy as sql
from alembic import op

revision, down_revision = "0003", "0002"


def upgrade() -> None:
    op.create_table("home", sql.Column("id", sql.String(64), primary_key=True))
    op.add_column("discarded_runs", sql.Column("owner", sql.Text))
    op.add_column("discarded_runs", sql.Column("mlflow", sql.JSON))
    op.add_column("discarded_runs", sql.Column("code", sql.JSON))
    jobs = sql.table(
        "jobs",
        *map(sql.column, ("id", "revision", "published_revision")),
        sql.column("mlflow", sql.JSON),
        sql.column("result", sql.JSON),
    )
    connection = op.get_bind()
    for job in connection.execute(sql.select(jobs)).all():
        if job.mlflow:
            # If MLflow is behind, its `model` may be an earlier one, which must stay as it is.
            version = int(job.published_revision == job.revision)
            run = {
                "run_id": job.mlflow["run_id"],
                "experiment_id": job.mlflow["url"].split("/")[3],
                "models": {version: "model"} if job.mlflow["model_uri"] else {},
            }
            connection.execute(jobs.update().where(jobs.c.id == job.id).values(mlflow=run))
