"""Modes for each repository, and the shadow's observations."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.create_table(
        "standings",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("standing", sa.Text(), nullable=False),
    )
    op.create_table(
        "observations",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("pull", sa.Integer(), primary_key=True),
        sa.Column("open", sa.Boolean(), nullable=False),
        sa.Column("seen_at", sa.Double(), nullable=False),
        sa.Column("observation", sa.Text(), nullable=False),
        sa.Column("memory", sa.Text(), nullable=False),
    )
    op.create_index("observations_by_time", "observations", ["repo_id", "open", "seen_at"])
