"""How far GitHub's record of deliveries has been read, and which repository each configured name means."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "catch_up",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("floor", sa.Double, nullable=False),
        sa.Column("read_to", sa.Double, nullable=False),
        sa.Column("cursor", sa.Text),
        sa.Column("round_began", sa.Double),
    )
    op.create_table(
        "name_holders",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("repo_id", sa.BigInteger, nullable=False),
    )
