"""Move what is stored about a default branch out of `rulings`, where it lay under pull request 0."""

import sqlalchemy as sa
from alembic import op

revision = "0015"
down_revision = "0014"


def upgrade() -> None:
    op.create_table(
        "schedule_marks",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.create_table(
        "branch_decisions",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("id", sa.Text(), primary_key=True),
        sa.Column("outcome", sa.Text(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
    )
    op.execute(
        "INSERT INTO schedule_marks (repo_id, id, at) "
        "SELECT repo_id, id, at FROM rulings WHERE pull = 0 AND outcome = 'scheduled'"
    )
    op.execute(
        "INSERT INTO branch_decisions (repo_id, id, outcome, at) "
        "SELECT repo_id, id, outcome, at FROM rulings WHERE pull = 0 AND outcome <> 'scheduled'"
    )
    op.execute("DELETE FROM rulings WHERE pull = 0")
