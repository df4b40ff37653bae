"""What each open pull request's plan says of its checks."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.create_table(
        "check_verdicts",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("pull", sa.Integer(), primary_key=True),
        sa.Column("commit", sa.Text(), nullable=False),
        sa.Column("verdicts", sa.Text(), nullable=False),
        sa.Column("rights_read_at", sa.Double()),
    )
    op.create_index("check_verdicts_by_commit", "check_verdicts", ["repo_id", "commit"])
    # The next sweep then looks at each open pull request, which fills the table and finds stale passes.
    op.execute('UPDATE pulls SET settled_at = NULL WHERE "open"')
