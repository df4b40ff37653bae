"""Replicas, and a queue that is fair to installations."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("work", sa.Column("installation", sa.BigInteger(), nullable=False, server_default="0"))
    op.add_column("work", sa.Column("cause", sa.Text()))
    op.add_column("work", sa.Column("failing_since", sa.Double()))
    op.add_column("work", sa.Column("lapses", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("work", sa.Column("due_by", sa.Double()))
    op.execute(
        "UPDATE work SET installation ="
        " coalesce((SELECT installation FROM repos WHERE repos.id = work.repo_id), 0)"
    )
    op.create_index("work_by_installation", "work", ["kind", "installation", "due_at"])
    op.create_table(
        "replicas",
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("version", sa.Text(), nullable=False),
        sa.Column("started_at", sa.Double(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("live_until", sa.Double(), nullable=False),
        sa.Column("draining", sa.Boolean(), nullable=False),
    )
    op.create_table(
        "changes",
        sa.Column("subject", sa.Text(), primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.create_index("changes_by_time", "changes", ["at"])
