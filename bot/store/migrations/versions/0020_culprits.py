"""Add the hunts for culprits, their runs, and the times of a branch's benchmarks."""

import sqlalchemy as sa
from alembic import op

revision = "0020"
down_revision = "0019"


def _serial() -> sa.Column[int]:
    return sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True)


def upgrade() -> None:
    op.create_table(
        "hunts",
        _serial(),
        sa.Column("id", sa.Text(), nullable=False, unique=True),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("red_run", sa.Text(), nullable=False),
        sa.Column("record", sa.Text(), nullable=False),
        sa.Column("ended_at", sa.Double()),
    )
    op.create_index("hunts_by_repo", "hunts", ["repo_id", "serial"])
    op.create_index("hunts_by_end", "hunts", ["ended_at"])
    op.add_column("runs", sa.Column("hunt", sa.Text()))
    of_a_hunt = sa.text("hunt IS NOT NULL")
    op.create_index("runs_by_hunt", "runs", ["hunt"], sqlite_where=of_a_hunt, postgresql_where=of_a_hunt)
    op.create_table(
        "benchmark_times",
        _serial(),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        *(
            sa.Column(name, sa.Text(), nullable=False)
            for name in ("branch", "run_id", "function", "job", "commit")
        ),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("seconds", sa.Double(), nullable=False),
        sa.Column("regressed", sa.Boolean(), nullable=False),
        sa.UniqueConstraint("run_id", "function"),
    )
    op.create_index("benchmark_times_by_branch", "benchmark_times", ["repo_id", "branch", "at"])
