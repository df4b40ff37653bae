"""Indexes that keep a long past from slowing sweeps, landings and deliveries."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.create_index("pulls_by_openness", "pulls", ["repo_id", "open"])
    op.create_index("landings_by_state", "landings", ["repo_id", "state"])
    op.drop_index("deliveries_by_pull", "deliveries")
    only = sa.text("event = 'merge_group'")
    op.create_index(
        "merge_groups_by_pull", "deliveries", ["repo_id", "pull"], sqlite_where=only, postgresql_where=only
    )
    only = sa.text("action = 'rerequested'")
    op.create_index("reruns_by_repo", "deliveries", ["repo_id"], sqlite_where=only, postgresql_where=only)
