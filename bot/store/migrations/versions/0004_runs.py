"""Runners' state and live logs, and finding a run by its commit."""

import json

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"
_BATCH = 2000


def _fill_commits() -> None:
    connection, after = op.get_bind(), -1
    runs = sa.table("runs", sa.column("serial"), sa.column("request"), sa.column("commit"))
    page = sa.select(runs.c.serial, runs.c.request).order_by(runs.c.serial).limit(_BATCH)
    fill = runs.update().where(runs.c.serial == sa.bindparam("row")).values(commit=sa.bindparam("found"))
    while rows := connection.execute(page.where(runs.c.serial > after)).all():
        connection.execute(fill, [{"row": row, "found": json.loads(text)["commit"]} for row, text in rows])
        after = rows[-1].serial


def upgrade() -> None:
    op.add_column("runs", sa.Column("commit", sa.Text))
    _fill_commits()
    op.create_index("runs_by_commit", "runs", ["repo_id", "commit"])
    op.create_index("runs_by_report", "runs", ["repo_id", "pull", "reported"])
    op.create_index("runs_by_end", "runs", ["ended_at"])
    op.create_table(
        "run_states",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("saved_at", sa.Double, nullable=False),
    )
    op.create_index("run_states_by_age", "run_states", ["name", "saved_at"])
    op.create_table(
        "run_logs",
        sa.Column("key", sa.Text, primary_key=True),
        sa.Column("upto", sa.BigInteger, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
