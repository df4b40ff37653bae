"""Add the candidates that are pushed for outside systems, and the members of GitHub's own merge queue."""

import sqlalchemy as sa
from alembic import op

revision = "0021"
down_revision = "0020"


def upgrade() -> None:
    op.create_table(
        "candidate_branches",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("commit", sa.Text(), primary_key=True),
        sa.Column("base", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("removed", sa.Boolean(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
    )
    op.create_table(
        "group_members",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("pull", sa.Integer(), primary_key=True),
        sa.Column("record", sa.Text(), nullable=False),
    )
