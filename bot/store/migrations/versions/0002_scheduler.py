"""The scheduler's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "bookings",
        sa.Column("run_id", sa.Text(), primary_key=True),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("author_id", sa.BigInteger()),
        sa.Column("pool", sa.Text()),
        sa.Column("chips", sa.Integer(), nullable=False),
        sa.Column("timeout_seconds", sa.Double()),
        sa.Column("prioritised_at", sa.Double()),
        sa.Column("wait", sa.Text()),
        sa.Column("shown", sa.Text()),
        sa.Column("shown_at", sa.Double()),
        sa.Column("admitted_at", sa.Double()),
        sa.Column("began_at", sa.Double()),
        sa.Column("ended_at", sa.Double()),
        sa.Column("seconds", sa.Double()),
    )
    op.create_index("bookings_by_end", "bookings", ["ended_at"])
    op.create_table(
        "trials",
        sa.Column("run_id", sa.Text(), primary_key=True),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("job", sa.Text(), nullable=False),
        sa.Column("tree", sa.Text(), nullable=False),
        sa.Column("setting", sa.Text(), nullable=False),
        sa.Column("reuse_key", sa.Text()),
    )
    op.create_index("trials_by_job", "trials", ["repo_id", "job", "tree"])
