"""Mark the pull requests that earlier releases saw, so that no old text of theirs is answered now."""

import time

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.add_column("pulls", sa.Column("upgraded_at", sa.Double()))
    # GitHub's times are whole seconds, and what is written in this one is new.
    op.execute(sa.text("UPDATE pulls SET upgraded_at = :now").bindparams(now=float(int(time.time()))))
