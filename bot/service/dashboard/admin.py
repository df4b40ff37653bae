"""What the admin page and the audit trail's pages show."""

from dataclasses import dataclass, replace

from sqlalchemy import Connection

from bot.model.controls import AuditEntry, Pause
from bot.service.controls import pauses
from bot.service.dashboard import queries
from bot.service.dashboard.access import Access
from bot.service.dashboard.heading import RepoHeading, repo_heading
from bot.store import audit, replicas, repos, work_queue
from bot.store.replicas import LiveReplica
from bot.store.repos import KnownRepo
from bot.store.work_queue import Stuck

SHOWN_FAILURES, ENTRIES_A_PAGE = 100, 50
_FILTERS = {
    "grants": ("grant", "revoke"),
    "overrides": ("override",),
    "runs": ("start", "skip", "cancel", "prioritise"),
    "syncs": ("import", "export", "merge"),
    "pauses": ("pause", "resume"),
}
# A repository's own admins may read only what its pull requests' pages show as well.
_PUBLIC_FILTERS = ("grants", "overrides")
_PUBLIC_ACTIONS = ("grant", "revoke", "override", "merge")


@dataclass(frozen=True)
class Overview:
    """The state of the whole server, for its admins."""

    stuck: list[Stuck]
    backlog: dict[str, int]
    """How much work is due, failing and parked."""
    longest_wait: float
    paused: tuple[Pause, ...]
    replicas: list[LiveReplica]
    names: dict[int, str]
    repos: list[KnownRepo]
    pools: list[str]


def overview(connection: Connection) -> Overview:
    backlog = dict.fromkeys(("due", "failing", "parked"), 0)
    for (_, state), count in work_queue.backlog(connection).items():
        backlog[state] += count
    return Overview(
        stuck=work_queue.failing(connection, SHOWN_FAILURES),
        backlog=backlog,
        longest_wait=max(work_queue.oldest_due(connection).values(), default=0),
        paused=pauses.read(connection).all,
        replicas=replicas.live(connection),
        names=repos.names(connection),
        repos=sorted(queries.known_repos(connection), key=lambda one: one.name.lower()),
        pools=pauses.pool_names(connection),
    )


@dataclass(frozen=True)
class AuditPage:
    entries: list[AuditEntry]
    has_older: bool
    names: dict[int, str]
    filters: list[str]
    """The filters that this visitor may choose from."""
    heading: RepoHeading | None


def audit_page(connection: Connection, show: str, before: int | None, access: Access | None) -> AuditPage:
    """Read a page of one repository's audit trail, or of the whole server's if `access` is None.

    `show` names a filter. Only the server's admins see every action, and the details of a merge.
    """
    sees_all = access is None or access.admin
    filters = _FILTERS if sees_all else {name: _FILTERS[name] for name in _PUBLIC_FILTERS}
    actions = filters.get(show, () if sees_all else _PUBLIC_ACTIONS)
    repo_ids = [access.repo.id] if access else None
    found = audit.page(connection, ENTRIES_A_PAGE + 1, before, repo_ids=repo_ids, actions=actions)
    entries = [
        one if sees_all or one.action != "merge" else replace(one, detail="")
        for one in found[:ENTRIES_A_PAGE]
    ]
    heading = repo_heading(connection, access) if access else None
    return AuditPage(entries, len(found) > len(entries), repos.names(connection), list(filters), heading)
