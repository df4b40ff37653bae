"""An index with which a merge queue finds its branch's latest landings."""

import sqlalchemy as sa
from alembic import op

revision = "0023"
down_revision = "0022"


def upgrade() -> None:
    has_landed = sa.text("landed_as <> ''")
    op.create_index(
        "landings_by_time",
        "landings",
        ["repo_id", "base", "at"],
        sqlite_where=has_landed,
        postgresql_where=has_landed,
    )
