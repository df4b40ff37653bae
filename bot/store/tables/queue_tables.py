"""The tables of merge queues, for `bot.service.queue`."""

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Integer,
    Table,
    Text,
)

from bot.model.merge_groups import GroupMember
from bot.model.queue.candidate_branches import CandidateBranch
from bot.model.queue.records import QueueRecord
from bot.store.tables.columns import Json, Time, metadata, required

merge_queues = Table(
    "merge_queues",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("base", Text, primary_key=True),
    required("record", Json(QueueRecord)),
)

candidate_branches = Table(
    "candidate_branches",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("commit", Text, primary_key=True),
    required("base", Text),
    required("created_at", Time),
    required("removed", Boolean),
    required("record", Json(CandidateBranch)),
)

# The pull requests in GitHub's own merge queue (service.pulls.merge_groups).
group_members = Table(
    "group_members",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    required("record", Json(GroupMember)),
)
