"""The tables as they stand after the last migration."""

import sqlalchemy as sql

metadata = sql.MetaData()
_Json = sql.JSON(none_as_null=True)

datasets = sql.Table(
    "datasets",
    metadata,
    sql.Column("id", sql.String(32), primary_key=True),
    sql.Column("owner", sql.Text, nullable=False),
    sql.Column("name", sql.Text, nullable=False),
    sql.Column("info", _Json, nullable=False),
    sql.Column("created_at", sql.Double, nullable=False),
)

jobs = sql.Table(
    "jobs",
    metadata,
    sql.Column("number", sql.Integer, primary_key=True),
    sql.Column("id", sql.String(32), nullable=False, unique=True),
    sql.Column("owner", sql.Text, nullable=False),
    sql.Column("dataset", sql.String(32), sql.ForeignKey("datasets.id")),
    # The id of the `ProcessGroup` whose runner and tracker look after the job.
    sql.Column("engine", sql.String(32), nullable=False),
    sql.Column("state", sql.String(16), nullable=False),
    sql.Column("is_cancelled", sql.Boolean, nullable=False),
    sql.Column("spec", _Json, nullable=False),
    sql.Column("warnings", _Json, nullable=False),
    sql.Column("progress", _Json, nullable=False),
    sql.Column("baselines", _Json),
    sql.Column("result", _Json),
    sql.Column("error", sql.Text),
    sql.Column("idempotency_key", sql.String(255)),
    sql.Column("request_digest", sql.String(64), nullable=False),
    sql.Column("created_at", sql.Double, nullable=False),
    sql.Column("ended_at", sql.Double),
    # The outbox: MLflow is behind while `published_revision` is less than `revision`.
    sql.Column("revision", sql.Integer, nullable=False),
    sql.Column("published_revision", sql.Integer, nullable=False),
    sql.Column("mlflow", _Json),
    sql.Column("name", sql.Text),
    sql.Column("warm_start", _Json),  # the earlier job's configurations and losses
    # Of a job without a dataset: the first and last step of a whole trial, and its last change.
    sql.Column("steps", _Json),
    sql.Column("touched_at", sql.Double),
    sql.UniqueConstraint("owner", "name", name="one_job_a_name"),
    sql.UniqueConstraint("owner", "idempotency_key", name="one_job_a_key"),
    # Polled twice a second; this index spares the poll a read of the large columns.
    sql.Index("jobs_with_work", "engine", "state", "published_revision", "revision"),
)

trials = sql.Table(
    "trials",
    metadata,
    sql.Column(
        "job", sql.String(32), sql.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True
    ),
    sql.Column("id", sql.Integer, primary_key=True, autoincrement=False),
    sql.Column("state", sql.String(16), nullable=False),
    sql.Column("config", _Json, nullable=False),
    sql.Column("epochs", sql.Integer, nullable=False),
    sql.Column("seconds", sql.Double, nullable=False),
    sql.Column("error", sql.Text),
    sql.Column("train", _Json),
    sql.Column("validation", _Json),
    sql.Column("test", _Json),
    sql.Column("weights", sql.BigInteger),
    sql.Column("remaining_weights", sql.BigInteger),
    sql.Column("rungs", _Json, nullable=False),
    sql.Column("curve", _Json, nullable=False),
    sql.Column("started_at", sql.Double, nullable=False),
    sql.Column("is_published", sql.Boolean, nullable=False),
    sql.Column("values", _Json),
    sql.Column("lease", _Json),
    sql.Column("revision", sql.Integer, nullable=False, server_default="0"),
    sql.Index("changed_trials", "job", "revision"),
    sql.Index("unpublished_trials", "job", "is_published"),
)

# A copy of the tags in each job's spec, for filtering.
job_tags = sql.Table(
    "job_tags",
    metadata,
    sql.Column(
        "job", sql.String(32), sql.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True
    ),
    sql.Column("key", sql.Text, primary_key=True),
    sql.Column("value", sql.Text, nullable=False),
)

# Deleted jobs, until their files and their runs in MLflow are gone too.
discarded_runs = sql.Table(
    "discarded_runs",
    metadata,
    sql.Column("job", sql.String(32), primary_key=True),
    sql.Column("owner", sql.Text),
    sql.Column("mlflow", _Json),
    sql.Column("code", _Json),
)

# One row: the id of the home that holds this database's files.
home = sql.Table("home", metadata, sql.Column("id", sql.String(64), primary_key=True))
