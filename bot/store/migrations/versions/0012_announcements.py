"""What webhooks have lately announced, and how often GitHub has put off a merge."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.create_table(
        "announcements",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("about", sa.Text(), nullable=False),
        sa.Column("stored_at", sa.Double(), nullable=False),
        sa.Column("announcement", sa.Text(), nullable=False),
    )
    op.create_index("announcements_by_subject", "announcements", ["repo_id", "about"])
    op.add_column("landings", sa.Column("refusals", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("landings", sa.Column("refused_in", sa.Text(), nullable=False, server_default=""))
