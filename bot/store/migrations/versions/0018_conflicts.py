"""Note whether a pull request conflicts with its base, so that a sweep can tell when that changes."""

import sqlalchemy as sa
from alembic import op

revision = "0018"
down_revision = "0017"


def upgrade() -> None:
    op.add_column("pulls", sa.Column("conflicting", sa.Boolean()))
