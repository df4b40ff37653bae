"""Indexes that keep a long past from slowing sweeps and landings."""

from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_index("pulls_by_openness", "pulls", ["repo_id", "open"])
    op.create_index("landings_by_state", "landings", ["repo_id", "state"])
