"""Let a run be a shard of another, or one attempt at it."""

import sqlalchemy as sa
from alembic import op

revision = "0017"
down_revision = "0016"


def upgrade() -> None:
    op.add_column("runs", sa.Column("parent", sa.Text()))
    is_part = sa.text("parent IS NOT NULL")
    op.create_index("runs_by_parent", "runs", ["parent"], sqlite_where=is_part, postgresql_where=is_part)
