"""Copies of long timelines, and the limit that a pull request was told it had passed."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.create_table(
        "timelines",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("pull", sa.Integer(), primary_key=True),
        sa.Column("read_at", sa.Double(), nullable=False),
        sa.Column("last_delivery", sa.BigInteger(), nullable=False),
        sa.Column("events", sa.LargeBinary()),
        sa.Column("refusal", sa.Text()),
    )
    op.add_column("pulls", sa.Column("over_limit", sa.Text()))
    only = sa.text(
        "event IN ('issue_comment', 'pull_request_review') AND action IN ('edited', 'deleted', 'dismissed')"
    )
    op.create_index(
        "text_changes_by_pull", "deliveries", ["repo_id", "pull"], sqlite_where=only, postgresql_where=only
    )
