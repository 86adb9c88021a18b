"""Datasets, jobs and trials."""

import sqlalchemy as sql
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "datasets",
        sql.Column("id", sql.String(32), primary_key=True),
        sql.Column("owner", sql.Text, nullable=False),
        sql.Column("name", sql.Text, nullable=False),
        sql.Column("info", sql.JSON, nullable=False),
        sql.Column("created_at", sql.Double, nullable=False),
    )
    op.create_table(
        "jobs",
        sql.Column("number", sql.Integer, primary_key=True),
        sql.Column("id", sql.String(32), nullable=False, unique=True),
        sql.Column("owner", sql.Text, nullable=False),
        sql.Column("dataset", sql.String(32), sql.ForeignKey("datasets.id"), nullable=False),
        sql.Column("engine", sql.String(32), nullable=False),
        sql.Column("state", sql.String(16), nullable=False),
        sql.Column("is_cancelled", sql.Boolean, nullable=False),
        sql.Column("spec", sql.JSON, nullable=False),
        sql.Column("warnings", sql.JSON, nullable=False),
        sql.Column("progress", sql.JSON, nullable=False),
        sql.Column("baselines", sql.JSON),
        sql.Column("result", sql.JSON),
        sql.Column("error", sql.Text),
        sql.Column("idempotency_key", sql.String(255)),
        sql.Column("request_digest", sql.String(64), nullable=False),
        sql.Column("created_at", sql.Double, nullable=False),
        sql.Column("ended_at", sql.Double),
        sql.Column("revision", sql.Integer, nullable=False),
        sql.Column("published_revision", sql.Integer, nullable=False),
        sql.Column("mlflow", sql.JSON),
        sql.UniqueConstraint("owner", "idempotency_key", name="one_job_a_key"),
        sql.Index("jobs_with_work", "engine", "state", "published_revision", "revision"),
    )
    op.create_table(
        "trials",
        sql.Column(
            "job", sql.String(32), sql.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True
        ),
        sql.Column("id", sql.Integer, primary_key=True, autoincrement=False),
        sql.Column("state", sql.String(16), nullable=False),
        sql.Column("config", sql.JSON, nullable=False),
        sql.Column("epochs", sql.Integer, nullable=False),
        sql.Column("seconds", sql.Double, nullable=False),
        sql.Column("error", sql.Text),
        sql.Column("train", sql.JSON),
        sql.Column("validation", sql.JSON),
        sql.Column("test", sql.JSON),
        sql.Column("weights", sql.BigInteger),
        sql.Column("remaining_weights", sql.BigInteger),
        sql.Column("rungs", sql.JSON, nullable=False),
        sql.Column("curve", sql.JSON, nullable=False),
        sql.Column("started_at", sql.Double, nullable=False),
        sql.Column("is_published", sql.Boolean, nullable=False),
    )
    op.create_table(
        "discarded_runs",
        sql.Column("job", sql.String(32), primary_key=True),
    )
