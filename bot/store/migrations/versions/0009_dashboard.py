"""The dashboard's tables."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "progress",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("pull", sa.Integer(), primary_key=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("title", "author", "stage")),
        sa.Column("since", sa.Double(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("waits_for", "reason")),
        sa.Column("shadow", sa.Boolean(), nullable=False),
        sa.Column("reasons", sa.Text(), nullable=False),
    )
    op.create_index("progress_by_stage", "progress", ["stage", "repo_id", "since", "shadow", "pull"])
    op.create_table(
        "progress_people",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("pull", sa.Integer(), primary_key=True),
        sa.Column("part", sa.Text(), primary_key=True),
        sa.Column("person", sa.Text(), primary_key=True),
    )
    op.create_index("progress_people_by_person", "progress_people", ["part", "person"])
    op.create_table(
        "private_signs",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True, autoincrement=False),
        sa.Column("serial", sa.BigInteger(), nullable=False),
    )
    # So that the next sweep looks at each open pull request once more, which fills the queue's page.
    op.execute('UPDATE pulls SET settled_at = NULL WHERE "open"')
