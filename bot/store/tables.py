"""The tables as they are now, in a section for each feature.

A change here needs a migration; a test compares the two.
"""

from datetime import UTC, datetime
from typing import Any

import msgspec
from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Dialect,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    TypeDecorator,
    UniqueConstraint,
    text,
)

from bot.model.announcements import Announcement
from bot.model.candidate_branches import CandidateBranch
from bot.model.cla import ListChange
from bot.model.culprits import Hunt
from bot.model.flakes import Failures
from bot.model.merge_groups import GroupMember
from bot.model.mirror_status import MirrorStatus
from bot.model.modes import EffectiveModes
from bot.model.notices import BranchJobResult, Message, Notice
from bot.model.progress import Reasons
from bot.model.queue import Removal
from bot.model.queue_records import QueueRecord, Ticket
from bot.model.records import BotPull, Feedback, OutboxItem
from bot.model.refs import ManualStart, SeenRefs, StartOutcome
from bot.model.runs import Placement, RunRequest, RunResult
from bot.model.scheduling import Wait
from bot.model.shadow import Memory, Observation
from bot.model.turns import Cause
from bot.model.verdicts import Verdicts


class Time(TypeDecorator[datetime]):
    """A time, stored as seconds since 1970, which mean the same in every database and time zone."""

    impl = Double
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> float | None:
        return value.timestamp() if value else None

    def process_result_value(self, value: float | None, dialect: Dialect) -> datetime | None:
        return None if value is None else datetime.fromtimestamp(value, UTC)


class Json(TypeDecorator[Any]):
    """One of our frozen values, as JSON text."""

    impl = Text
    cache_ok = True

    def __init__(self, kind: Any) -> None:
        super().__init__()
        self.kind = kind

    def process_bind_param(self, value: Any, dialect: Dialect) -> str | None:
        return None if value is None else msgspec.json.encode(value).decode()

    def process_result_value(self, value: str | None, dialect: Dialect) -> Any:
        return None if value is None else msgspec.json.decode(value, type=self.kind)


metadata = MetaData()


def _serial() -> Column[int]:
    return Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True)


def _required(name: str, kind: Any = Text) -> Column[Any]:
    return Column(name, kind, nullable=False)


def _of_pull(name: str, *columns: Any) -> Table:
    """Define a table of rows that belong to one pull request, in the order in which they were made."""
    keys = (_required("repo_id", BigInteger), _required("pull", Integer), _required("id"))
    return Table(name, metadata, _serial(), *keys, *columns, UniqueConstraint("repo_id", "pull", "id"))


# --- Shared records (bot.store) ---

work = Table(
    "work",
    metadata,
    Column("kind", Text, primary_key=True),
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    _required("generation", BigInteger),
    _required("due_at", Double),
    Column("owner", Text),
    _required("leased_until", Double),
    _required("failures", Integer),
    Column("error", Text),
    Column("installation", BigInteger, nullable=False, server_default="0"),
    Column("cause", Text),
    Column("failing_since", Double),
    # The leases in a row that ran out and were never given back.
    Column("lapses", Integer, nullable=False, server_default="0"),
    # How far a burst of events may put off the work.
    Column("due_by", Double),
    Index("work_by_due", "kind", "due_at"),
    Index("work_by_installation", "kind", "installation", "due_at"),
)

repos = Table(
    "repos",
    metadata,
    Column("id", BigInteger, primary_key=True, autoincrement=False),
    _required("name"),
    _required("installation", BigInteger),
    _required("active", Boolean),
    _required("live_since", Time),
    Column("swept_rules", Text),
    Column("good_rules", Text),
)

# Counts each time that a reconcile or a webhook gave cause to think a repository private.
private_signs = Table(
    "private_signs",
    metadata,
    Column("repo_id", BigInteger, primary_key=True, autoincrement=False),
    Column("serial", BigInteger, nullable=False),
)

# Only these are indexed, since each index that includes a delivery costs a page written to disk.
RERUN = text("action = 'rerequested'")

MERGE_GROUP = text("event = 'merge_group'")

deliveries = Table(
    "deliveries",
    metadata,
    _serial(),
    Column("id", Text, nullable=False, unique=True),
    _required("event"),
    _required("received_at", Time),
    Column("action", Text),
    Column("installation", BigInteger),
    Column("repo_id", BigInteger),
    Column("repo", Text),
    Column("pull", Integer),
    Column("commit", Text),
    Column("sender_id", BigInteger),
    Column("sender", Text),
    Column("subject", Text),
    Column("app_id", BigInteger),
    Index("merge_groups_by_pull", "repo_id", "pull", sqlite_where=MERGE_GROUP, postgresql_where=MERGE_GROUP),
    Index("reruns_by_repo", "repo_id", sqlite_where=RERUN, postgresql_where=RERUN),
    Index("deliveries_by_commit", "repo_id", "commit"),
)

TEXT_CHANGED = text(
    "event IN ('issue_comment', 'pull_request_review') AND action IN ('edited', 'deleted', 'dismissed')"
)

Index(
    "text_changes_by_pull",
    deliveries.c.repo_id,
    deliveries.c.pull,
    sqlite_where=TEXT_CHANGED,
    postgresql_where=TEXT_CHANGED,
)

catch_up = Table(
    "catch_up",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("floor", Time, nullable=False),
    Column("read_to", Time, nullable=False),
    Column("cursor", Text),
    Column("round_began", Time),
)

announcements = Table(
    "announcements",
    metadata,
    Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("about", Text, nullable=False),
    Column("stored_at", Double, nullable=False),
    Column("announcement", Json(Announcement), nullable=False),
    Index("announcements_by_subject", "repo_id", "about"),
)

rulings = _of_pull(
    "rulings", _required("outcome"), _required("at", Time), _required("details", Json(tuple[str, ...]))
)

audit = Table(
    "audit",
    metadata,
    Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("once", Text, unique=True),
    Column("at", Time, nullable=False),
    *(Column(name, Text, nullable=False) for name in ("action", "actor", "commit", "subject", "detail")),
    Column("actor_id", BigInteger),
    Column("repo_id", BigInteger),
    Column("pull", Integer),
    Index("audit_by_repo", "repo_id", "serial"),
    Index("audit_by_pull", "repo_id", "pull", "serial"),
    Index("audit_by_action", "action", "serial"),
)

replicas = Table(
    "replicas",
    metadata,
    Column("id", Text, primary_key=True),
    Column("name", Text, nullable=False),
    Column("version", Text, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("seen_at", Double, nullable=False),
    Column("live_until", Double, nullable=False),
    Column("draining", Boolean, nullable=False),
)

# What has changed lately that a replica may have cached.
changes = Table(
    "changes",
    metadata,
    Column("subject", Text, primary_key=True),
    Column("at", Double, nullable=False),
    Index("changes_by_time", "at"),
)


# --- What every feature uses (service.runtime) ---

name_holders = Table(
    "name_holders",
    metadata,
    Column("name", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
)

timelines = Table(
    "timelines",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    # When the reading began, and the serial of the last delivery that had been stored by then.
    Column("read_at", Time, nullable=False),
    Column("last_delivery", BigInteger, nullable=False),
    Column("events", LargeBinary),
    # The limit that the reading ran into, if any.
    Column("refusal", Text),
)


# --- Pauses and modes (service.controls) ---

pauses = Table(
    "pauses",
    metadata,
    Column("part", Text, primary_key=True),
    Column("repo_id", BigInteger, primary_key=True),
    Column("pool", Text, primary_key=True),
    Column("actor", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("since", Time, nullable=False),
)

# So that `pause` can tell a pool from a typo without the server file.
known_pools = Table("known_pools", metadata, Column("name", Text, primary_key=True))

# A repository with no row has always been live in every feature.
standings = Table(
    "standings",
    metadata,
    Column("repo_id", BigInteger, primary_key=True, autoincrement=False),
    Column("standing", Json(EffectiveModes), nullable=False),
)


# --- The CLA (service.cla) ---

# Append-only: a revocation is a row of its own, and the newest row for an account and agreement counts.
signatures = Table(
    "signatures",
    metadata,
    _serial(),
    *map(_required, ("agreement", "action", "version", "sha256", "login", "evidence")),
    Column("account_id", BigInteger),
    Column("at", Time),
    Column("id", Text, nullable=False, unique=True),
    Column("imported_at", Time),
    Index("signatures_by_account", "account_id"),
)

# Apart from the signatures, so that they can be erased.
signer_details = Table(
    "signer_details",
    metadata,
    Column("entry", Text, primary_key=True),
    _required("details", Json(dict[str, str])),
)

# For each signature or revocation that came with only a login, the account that it was bound to.
claims = Table(
    "claims",
    metadata,
    Column("entry", Text, primary_key=True),
    _required("login"),
    _required("made_by", Time),
    _required("state"),
    Column("account_id", BigInteger),
    Index("claims_by_login", "state", "login"),
    Index("claims_by_account", "account_id"),
)

list_changes = Table(
    "list_changes",
    metadata,
    _serial(),
    Column("id", Text, nullable=False, unique=True),
    *map(_required, ("agreement", "company", "kind", "subject")),
    _required("change", Json(ListChange)),
    Index("list_changes_by_subject", "kind", "subject"),
)

agreement_texts = Table(
    "agreement_texts",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("agreement", "version", "sha256")),
    _required("text"),
    _required("first_served", Time),
    _required("last_served", Time),
)


# --- Runs (service.runs) ---

OF_A_HUNT = text("hunt IS NOT NULL")
IS_PART = text("parent IS NOT NULL")
IN_A_QUEUE = text("queue IS NOT NULL")

runs = Table(
    "runs",
    metadata,
    _serial(),
    Column("id", Text, nullable=False, unique=True),
    _required("repo_id", BigInteger),
    Column("pull", Integer),
    _required("request", Json(RunRequest)),
    _required("state"),
    _required("created_at", Time),
    Column("started_at", Time),
    Column("ended_at", Time),
    Column("cancelled", Text),
    Column("placement", Json(Placement)),
    Column("result", Json(RunResult)),
    _required("reported", Boolean),
    Index("runs_by_pull", "repo_id", "pull"),
    Index("runs_by_state", "state"),
    Column("commit", Text),
    Index("runs_by_commit", "repo_id", "commit"),
    Index("runs_by_report", "repo_id", "pull", "reported"),
    Index("runs_by_end", "ended_at"),
    # The base branch whose merge queue asked for it.
    Column("queue", Text),
    Index(
        "runs_by_queue", "repo_id", "queue", "serial", sqlite_where=IN_A_QUEUE, postgresql_where=IN_A_QUEUE
    ),
    # The run of which it is a shard or an attempt.
    Column("parent", Text),
    Index("runs_by_parent", "parent", sqlite_where=IS_PART, postgresql_where=IS_PART),
    # The search for a culprit that asked for it.
    Column("hunt", Text),
    Index("runs_by_hunt", "hunt", sqlite_where=OF_A_HUNT, postgresql_where=OF_A_HUNT),
)

benchmark_times = Table(
    "benchmark_times",
    metadata,
    _serial(),
    _required("repo_id", BigInteger),
    *map(_required, ("branch", "run_id", "function", "job", "commit")),
    _required("at", Time),
    _required("seconds", Double),
    _required("regressed", Boolean),
    UniqueConstraint("run_id", "function"),
    Index("benchmark_times_by_branch", "repo_id", "branch", "at"),
)

bookings = Table(
    "bookings",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("author_id", BigInteger),
    Column("pool", Text),
    Column("chips", Integer, nullable=False),
    Column("timeout_seconds", Double),
    Column("prioritised_at", Time),
    Column("wait", Json(Wait)),
    Column("shown", Json(Wait)),
    Column("shown_at", Time),
    Column("admitted_at", Time),
    Column("began_at", Time),
    Column("ended_at", Time),
    Column("seconds", Double),
    Index("bookings_by_end", "ended_at"),
)

trials = Table(
    "trials",
    metadata,
    Column("run_id", Text, primary_key=True),
    Column("repo_id", BigInteger, nullable=False),
    Column("job", Text, nullable=False),
    Column("tree", Text, nullable=False),
    Column("setting", Text, nullable=False),
    Column("reuse_key", Text),
    Index("trials_by_job", "repo_id", "job", "tree"),
)

run_states = Table(
    "run_states",
    metadata,
    Column("name", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("state", Text, nullable=False),
    Column("saved_at", Double, nullable=False),
    Index("run_states_by_age", "name", "saved_at"),
)

# A log while it grows. It moves to the object store when its run ends.
run_logs = Table(
    "run_logs",
    metadata,
    Column("key", Text, primary_key=True),
    Column("upto", BigInteger, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)

schedule_marks = Table(
    "schedule_marks",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("at", Time),
)

seen_refs = Table(
    "seen_refs",
    metadata,
    Column("repo_id", BigInteger, primary_key=True, autoincrement=False),
    _required("record", Json(SeenRefs)),
)

manual_starts = Table(
    "manual_starts",
    metadata,
    _serial(),
    Column("id", Text, nullable=False, unique=True),
    _required("repo_id", BigInteger),
    _required("at", Time),
    _required("start", Json(ManualStart)),
    Column("outcome", Json(StartOutcome)),
    Index("manual_starts_by_repo", "repo_id", "serial"),
)

branch_decisions = Table(
    "branch_decisions",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("id", Text, primary_key=True),
    _required("outcome"),
    _required("at", Time),
)

restores = Table(
    "restores",
    metadata,
    Column("restored_at", Time, primary_key=True),
    Column("taken_at", Time, nullable=False),
)


# --- Pull requests (service.pulls) ---

pulls = Table(
    "pulls",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    _required("open", Boolean),
    _required("head"),
    _required("head_seen_at", Time),
    Column("settled_at", Time),
    Column("board_column", Text),
    Column("writes_since", Time),
    Column("writes", Integer),
    Column("snapshot", LargeBinary),
    # The limit that its status comment says it has exceeded.
    Column("over_limit", Text),
    Column("upgraded_at", Time),
    Column("conflicting", Boolean),
    Index("pulls_by_head", "repo_id", "head"),
    Index("pulls_by_openness", "repo_id", "open"),
)

people = Table(
    "people",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Index("people_by_person", "part", "person"),
)

grants = _of_pull(
    "grants",
    *map(_required, ("kind", "login", "commit", "base", "act", "right", "source", "subject", "reason")),
    _required("account_id", BigInteger),
    _required("at", Time),
    Column("revoked_at", Time),
)

holds = _of_pull(
    "holds",
    _required("account_id", BigInteger),
    _required("login"),
    _required("at", Time),
    _required("reason"),
    Column("lifted_at", Time),
)

errands = _of_pull("errands", _required("errand", Json(OutboxItem)))

HAS_LANDED = text("landed_as <> ''")

landings = _of_pull(
    "landings",
    *map(_required, ("commit", "base", "state", "reason")),
    _required("at", Time),
    Column("refusals", Integer, nullable=False, server_default="0"),
    Column("refused_in", Text, nullable=False, server_default=""),
    Column("ticket", Json(Ticket)),
    Column("removal", Json(Removal)),
    Column("landed_as", Text, nullable=False, server_default=""),
    Column("landed_on", Text, nullable=False, server_default=""),
    Column("cause", Json(Cause)),
    Index("landings_by_state", "repo_id", "state"),
    Index("landings_by_time", "repo_id", "base", "at", sqlite_where=HAS_LANDED, postgresql_where=HAS_LANDED),
)

feedback = _of_pull("feedback", _required("report", Json(Feedback)))

former_heads = _of_pull("former_heads")

export_pulls = Table(
    "export_pulls",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("branch", Text, primary_key=True),
    _required("finished", Boolean),
    _required("record", Json(BotPull)),
)

progress = Table(
    "progress",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("title", Text, nullable=False),
    Column("author", Text, nullable=False),
    Column("stage", Text, nullable=False),
    Column("since", Time, nullable=False),
    Column("waits_for", Json(tuple[str, ...]), nullable=False),
    Column("reason", Text, nullable=False),
    Column("shadow", Boolean, nullable=False),
    Column("reasons", Json(Reasons), nullable=False),
    # It covers the queue's counts and its order, so neither reads a row that is not shown.
    Index("progress_by_stage", "stage", "repo_id", "since", "shadow", "pull"),
)

# For open pull requests only: who each waits for and who wrote it, in lower case.
progress_people = Table(
    "progress_people",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("part", Text, primary_key=True),
    Column("person", Text, primary_key=True),
    Index("progress_people_by_person", "part", "person"),
)


# --- The merge queue (service.queue) ---

merge_queues = Table(
    "merge_queues",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("base", Text, primary_key=True),
    _required("record", Json(QueueRecord)),
)

candidate_branches = Table(
    "candidate_branches",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("commit", Text, primary_key=True),
    _required("base", Text),
    _required("created_at", Time),
    _required("removed", Boolean),
    _required("record", Json(CandidateBranch)),
)

# The pull requests in GitHub's own merge queue (service.pulls.merge_groups).
group_members = Table(
    "group_members",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    _required("record", Json(GroupMember)),
)


# --- Culprits (service.culprits) ---

hunts = Table(
    "hunts",
    metadata,
    _serial(),
    Column("id", Text, nullable=False, unique=True),
    _required("repo_id", BigInteger),
    _required("red_run"),
    _required("record", Json(Hunt)),
    Column("ended_at", Time),
    Index("hunts_by_repo", "repo_id", "serial"),
    Index("hunts_by_end", "ended_at"),
)


# --- The mirror (service.sync) ---

# The server file names repositories, and a name can pass to another one.
mirror_owners = Table(
    "mirror_owners",
    metadata,
    Column("name", Text, primary_key=True),
    Column("file", Text, primary_key=True),
    _required("repo_id", BigInteger),
)

# How far each public branch has been searched for landings and reverts.
mirror_branches = Table(
    "mirror_branches",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("branch", Text, primary_key=True),
    _required("tip"),
    _required("live_since", Time),
)

mirror_status = Table(
    "mirror_status",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("branch", Text, primary_key=True),
    Column("status", Json(MirrorStatus), nullable=False),
)


# --- Tests' history (service.runs.flakes) ---

test_reports = Table(
    "test_reports",
    metadata,
    _serial(),
    _required("repo_id", BigInteger),
    Column("run_id", Text, nullable=False, unique=True),
    *map(_required, ("job", "commit", "tree", "setting", "suite")),
    _required("at", Time),
    _required("failures", Json(Failures)),
    _required("chip_hours", Double),
    _required("members_only", Boolean),
    _required("has_flakes", Boolean),
    Index("test_reports_by_job", "repo_id", "job", "serial"),
    Index("test_reports_by_suite", "repo_id", "job", "suite"),
    Index("test_reports_by_flakes", "repo_id", "has_flakes", "job"),
)

test_suites = Table(
    "test_suites",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("job", Text, primary_key=True),
    Column("digest", Text, primary_key=True),
    _required("size", Integer),
    _required("tests", LargeBinary),
)

test_streaks = Table(
    "test_streaks",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("job", Text, primary_key=True),
    Column("test", Text, primary_key=True),
    _required("passes", Integer),
    _required("members_only", Boolean),
)


# --- Checks (service.checks) ---

check_verdicts = Table(
    "check_verdicts",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("commit", Text, nullable=False),
    Column("verdicts", Json(Verdicts), nullable=False),
    # When people's rights were last read, if a passed check depends on any.
    Column("rights_read_at", Time),
    Index("check_verdicts_by_commit", "repo_id", "commit"),
)


# --- Shadow mode (service.shadow) ---

observations = Table(
    "observations",
    metadata,
    Column("repo_id", BigInteger, primary_key=True),
    Column("pull", Integer, primary_key=True),
    Column("open", Boolean, nullable=False),
    Column("seen_at", Time, nullable=False),
    Column("observation", Json(Observation), nullable=False),
    Column("memory", Json(Memory), nullable=False),
    Index("observations_by_time", "repo_id", "open", "seen_at"),
)


# --- Notifications (service.notifications) ---

verdicts = Table(
    "verdicts",
    metadata,
    Column("topic", Text, primary_key=True),
    Column("failing", Boolean, nullable=False),
    Column("verdict", Json(BranchJobResult), nullable=False),
    Index("verdicts_by_state", "failing"),
)

# One row: the time up to which ended runs have been read into `verdicts`.
verdicts_read = Table(
    "verdicts_read",
    metadata,
    Column("id", Integer, primary_key=True, autoincrement=False),
    Column("up_to", Time, nullable=False),
)

# The failures that each destination knows of, or will once its notices have gone out.
told = Table(
    "told",
    metadata,
    Column("destination", Text, primary_key=True),
    Column("topic", Text, primary_key=True),
    Column("notice", Json(Notice), nullable=False),
)

news = Table(
    "news",
    metadata,
    Column("serial", BigInteger().with_variant(Integer, "sqlite"), primary_key=True),
    Column("destination", Text, nullable=False),
    Column("notice", Json(Notice), nullable=False),
    Index("news_by_destination", "destination", "serial"),
)

outbox = Table(
    "outbox",
    metadata,
    Column("destination", Text, primary_key=True),
    Column("id", Text, nullable=False),
    Column("message", Json(Message), nullable=False),
)
