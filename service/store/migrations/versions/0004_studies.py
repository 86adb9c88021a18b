"""Jobs without a dataset, names and tags, warm starts, and trials that are held under a lease."""

import sqlalchemy as sql
from alembic import op

revision, down_revision = "0004", "0003"


def upgrade() -> None:
    with op.batch_alter_table("jobs") as jobs:
        jobs.alter_column("dataset", existing_type=sql.String(32), nullable=True)
        jobs.add_column(sql.Column("name", sql.Text))
        jobs.add_column(sql.Column("warm_start", sql.JSON))
        jobs.add_column(sql.Column("steps", sql.JSON))
        jobs.add_column(sql.Column("touched_at", sql.Double))
        jobs.create_unique_constraint("one_job_a_name", ["owner", "name"])
    op.add_column("trials", sql.Column("values", sql.JSON))
    op.add_column("trials", sql.Column("lease", sql.JSON))
    op.add_column("trials", sql.Column("revision", sql.Integer, nullable=False, server_default="0"))
    op.create_index("changed_trials", "trials", ["job", "revision"])
    op.create_index("unpublished_trials", "trials", ["job", "is_published"])
    job = sql.ForeignKey("jobs.id", ondelete="CASCADE")
    op.create_table(
        "job_tags",
        sql.Column("job", sql.String(32), job, primary_key=True),
        sql.Column("key", sql.Text, primary_key=True),
        sql.Column("value", sql.Text, nullable=False),
    )
