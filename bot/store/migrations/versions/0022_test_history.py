"""Add each test's history, and the streaks of those in quarantine."""

import sqlalchemy as sa
from alembic import op

revision = "0022"
down_revision = "0021"


def upgrade() -> None:
    texts = ("job", "commit", "tree", "setting", "suite")
    op.create_table(
        "test_reports",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("repo_id", sa.BigInteger(), nullable=False),
        sa.Column("run_id", sa.Text(), nullable=False, unique=True),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("failures", sa.Text(), nullable=False),
        sa.Column("chip_hours", sa.Double(), nullable=False),
        sa.Column("members_only", sa.Boolean(), nullable=False),
        sa.Column("has_flakes", sa.Boolean(), nullable=False),
    )
    op.create_index("test_reports_by_job", "test_reports", ["repo_id", "job", "serial"])
    op.create_index("test_reports_by_suite", "test_reports", ["repo_id", "job", "suite"])
    op.create_index("test_reports_by_flakes", "test_reports", ["repo_id", "has_flakes", "job"])
    op.create_table(
        "test_suites",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("job", sa.Text(), primary_key=True),
        sa.Column("digest", sa.Text(), primary_key=True),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("tests", sa.LargeBinary(), nullable=False),
    )
    op.create_table(
        "test_streaks",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("job", sa.Text(), primary_key=True),
        sa.Column("test", sa.Text(), primary_key=True),
        sa.Column("passes", sa.Integer(), nullable=False),
        sa.Column("members_only", sa.Boolean(), nullable=False),
    )
