"""Pauses, the audit trail, mirrors' status and notifications."""

import sqlalchemy as sa
from alembic import op

revision = "0008"
down_revision = "0007"

# The trail starts with the grants that were stored before there was one.
_EARLIER_GRANTS = """
INSERT INTO audit (once, at, action, actor, actor_id, repo_id, pull, "commit", subject, detail)
SELECT act || ':' || repo_id || ':' || pull || ':' || id, at, action, actor, actor_id, repo_id, pull,
       "commit", TRIM(kind || ' ' || subject), detail
FROM (
    SELECT 'grant' AS act, at, CASE kind WHEN 'override' THEN kind ELSE 'grant' END AS action,
           login AS actor, account_id AS actor_id, reason AS detail,
           repo_id, pull, id, "commit", kind, subject, serial
    FROM grants
    UNION ALL
    SELECT 'revoke', revoked_at, 'revoke', '', NULL, 'given by ' || login,
           repo_id, pull, id, "commit", kind, subject, serial
    FROM grants WHERE revoked_at IS NOT NULL
) AS earlier
ORDER BY at, act, serial
"""


def upgrade() -> None:
    op.create_table(
        "pauses",
        sa.Column("part", sa.Text(), primary_key=True),
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("pool", sa.Text(), primary_key=True),
        sa.Column("actor", sa.Text(), nullable=False),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("since", sa.Double(), nullable=False),
    )
    op.create_table("known_pools", sa.Column("name", sa.Text(), primary_key=True))
    texts = ("action", "actor", "commit", "subject", "detail")
    op.create_table(
        "audit",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("once", sa.Text(), unique=True),
        sa.Column("at", sa.Double(), nullable=False),
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.Column("actor_id", sa.BigInteger()),
        sa.Column("repo_id", sa.BigInteger()),
        sa.Column("pull", sa.Integer()),
    )
    op.create_index("audit_by_repo", "audit", ["repo_id", "serial"])
    op.create_index("audit_by_pull", "audit", ["repo_id", "pull", "serial"])
    op.create_index("audit_by_action", "audit", ["action", "serial"])
    op.execute(_EARLIER_GRANTS)
    op.create_table(
        "mirror_status",
        sa.Column("repo_id", sa.BigInteger(), primary_key=True),
        sa.Column("branch", sa.Text(), primary_key=True),
        sa.Column("status", sa.Text(), nullable=False),
    )
    _notifications()


def _notifications() -> None:
    op.create_table(
        "verdicts",
        sa.Column("topic", sa.Text(), primary_key=True),
        sa.Column("failing", sa.Boolean(), nullable=False),
        sa.Column("verdict", sa.Text(), nullable=False),
    )
    op.create_index("verdicts_by_state", "verdicts", ["failing"])
    op.create_table(
        "verdicts_read",
        sa.Column("id", sa.Integer(), primary_key=True, autoincrement=False),
        sa.Column("up_to", sa.Double(), nullable=False),
    )
    op.create_table(
        "told",
        sa.Column("destination", sa.Text(), primary_key=True),
        sa.Column("topic", sa.Text(), primary_key=True),
        sa.Column("notice", sa.Text(), nullable=False),
    )
    op.create_table(
        "news",
        sa.Column("serial", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("destination", sa.Text(), nullable=False),
        sa.Column("notice", sa.Text(), nullable=False),
    )
    op.create_index("news_by_destination", "news", ["destination", "serial"])
    op.create_table(
        "outbox",
        sa.Column("destination", sa.Text(), primary_key=True),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("message", sa.Text(), nullable=False),
    )
