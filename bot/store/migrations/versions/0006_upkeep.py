"""When the database was restored, and from how old a backup, so that nothing done in the gap is repeated."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "restores",
        sa.Column("restored_at", sa.Double(), primary_key=True),
        sa.Column("taken_at", sa.Double(), nullable=False),
    )
