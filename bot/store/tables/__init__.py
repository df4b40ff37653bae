"""The tables as they are now, in a module for each feature.

Import them from here. A change to a table needs a migration; a test compares the two.
"""

from bot.store.tables.checks_tables import check_verdicts
from bot.store.tables.cla_tables import agreement_texts, claims, list_changes, signatures, signer_details
from bot.store.tables.columns import metadata
from bot.store.tables.controls_tables import known_pools, pauses, standings
from bot.store.tables.culprits_tables import hunts
from bot.store.tables.flakes_tables import test_reports, test_streaks, test_suites
from bot.store.tables.notifications_tables import news, outbox, told, verdicts, verdicts_read
from bot.store.tables.pulls_tables import (
    HAS_LANDED,
    errands,
    export_pulls,
    feedback,
    former_heads,
    grants,
    holds,
    landings,
    people,
    progress,
    progress_people,
    pulls,
)
from bot.store.tables.queue_tables import candidate_branches, group_members, merge_queues
from bot.store.tables.runs_tables import (
    benchmark_times,
    bookings,
    branch_decisions,
    manual_starts,
    restores,
    run_logs,
    run_states,
    runs,
    schedule_marks,
    seen_refs,
    trials,
)
from bot.store.tables.runtime_tables import name_holders, timelines
from bot.store.tables.shadow_tables import observations
from bot.store.tables.shared_tables import (
    MERGE_GROUP,
    RERUN,
    TEXT_CHANGED,
    announcements,
    audit,
    catch_up,
    changes,
    deliveries,
    private_signs,
    replicas,
    repos,
    rulings,
    work,
)
from bot.store.tables.sync_tables import mirror_branches, mirror_owners, mirror_status

__all__ = [
    "HAS_LANDED",
    "MERGE_GROUP",
    "RERUN",
    "TEXT_CHANGED",
    "agreement_texts",
    "announcements",
    "audit",
    "benchmark_times",
    "bookings",
    "branch_decisions",
    "candidate_branches",
    "catch_up",
    "changes",
    "check_verdicts",
    "claims",
    "deliveries",
    "errands",
    "export_pulls",
    "feedback",
    "former_heads",
    "grants",
    "group_members",
    "holds",
    "hunts",
    "known_pools",
    "landings",
    "list_changes",
    "manual_starts",
    "merge_queues",
    "metadata",
    "mirror_branches",
    "mirror_owners",
    "mirror_status",
    "name_holders",
    "news",
    "observations",
    "outbox",
    "pauses",
    "people",
    "private_signs",
    "progress",
    "progress_people",
    "pulls",
    "replicas",
    "repos",
    "restores",
    "rulings",
    "run_logs",
    "run_states",
    "runs",
    "schedule_marks",
    "seen_refs",
    "signatures",
    "signer_details",
    "standings",
    "test_reports",
    "test_streaks",
    "test_suites",
    "timelines",
    "told",
    "trials",
    "verdicts",
    "verdicts_read",
    "work",
]
