"""Add the merge queue: its record, its runs, and what it notes on a landing."""

import sqlalchemy as sa
from alembic import op

revision = "0016"
down_revision = "0015"


def upgrade() -> None:
    op.create_table(
        "merge_queues",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("base", sa.Text(), primary_key=True),
        sa.Column("record", sa.Text(), nullable=False),
    )
    op.add_column("runs", sa.Column("queue", sa.Text()))
    in_a_queue = sa.text("queue IS NOT NULL")
    op.create_index(
        "runs_by_queue",
        "runs",
        ["repo_id", "queue", "serial"],
        sqlite_where=in_a_queue,
        postgresql_where=in_a_queue,
    )
    for name in ("ticket", "removal"):
        op.add_column("landings", sa.Column(name, sa.Text()))
    for name in ("landed_as", "landed_on"):
        op.add_column("landings", sa.Column(name, sa.Text(), nullable=False, server_default=""))
