"""Store with a landing's reason whose turn that makes it."""

import sqlalchemy as sa
from alembic import op

revision = "0024"
down_revision = "0023"


def upgrade() -> None:
    op.add_column("landings", sa.Column("cause", sa.Text()))
