"""Lists, cancels and prioritises runs for the operator.

These only change the database, which the server reads every second.
"""

from datetime import UTC, datetime

from sqlalchemy import Connection

from bot.model.controls import AuditEntry
from bot.model.runs import Run
from bot.service.runs import parts
from bot.service.runs import store as run_store
from bot.service.runs import usage as run_usage
from bot.store import audit, repos
from bot.text.escape import one_line
from bot.text.runs import BY_OPERATOR

SHORTEST_PREFIX = 6


class NoSuchRun(Exception):
    """An id names no live run, or several. Raising it undoes the whole transaction."""


class NoSuchRepo(Exception):
    """Pullwright has never seen a repository of this name."""


def _queue_order(run: Run) -> tuple[bool, str, float]:
    wait = run.booking.wait
    return not run.is_admitted, run.booking.pool or "", (wait and wait.position) or float("inf")


def list_runs(connection: Connection, repo: str | None, ended: int) -> list[Run]:
    """List the admitted runs, then the waiting ones in each pool's order, then the newest `ended` ones."""
    ids = [id for id, name in repos.names(connection).items() if repo is None or name.lower() == repo.lower()]
    if repo is not None and not ids:
        raise NoSuchRepo(f"Pullwright knows no repository called {one_line(repo)}")
    live = sorted((run for run in run_store.live(connection) if run.repo_id in ids), key=_queue_order)
    return [*live, *reversed(run_store.ended(connection, ids, ended))]


def _live(connection: Connection, typed: tuple[str, ...]) -> list[Run]:
    live, found = run_store.live(connection), {}
    for id in typed:
        matches = [run for run in live if run.request.id.startswith(id) and len(id) >= SHORTEST_PREFIX]
        if len(matches) > 1:
            raise NoSuchRun(f"{len(matches)} runs start with {one_line(id)}; give more of the id")
        if not matches:
            raise NoSuchRun(
                f"no queued or running run has the id {one_line(id)}; "
                f"give at least {SHORTEST_PREFIX} characters of one from `pullwright runs list`"
            )
        found[matches[0].request.id] = matches[0]
    return list(found.values())


def _audit(connection: Connection, action: str, run: Run, actor: str, now: datetime, detail: str) -> None:
    request = run.request
    said = ": ".join(filter(None, (run.title, detail)))
    audit.add(
        connection, AuditEntry(now, action, actor, run.repo_id, run.pull, request.commit, request.id, said)
    )


def cancel(
    connection: Connection, typed: tuple[str, ...], reason: str, now: datetime, actor: str = ""
) -> list[Run]:
    """Cancel the live runs whose ids start with what was typed. Raises NoSuchRun."""
    said = f"{BY_OPERATOR}: {one_line(reason)}" if reason.strip() else f"{BY_OPERATOR}."
    chosen = _live(connection, typed)
    for run in chosen:
        parts.cancel_for_good(connection, run, said, now)
        _audit(connection, "cancel", run, actor, now, reason.strip())
    return list(run_store.by_id(connection, [run.request.id for run in chosen]).values())


def prioritise(
    connection: Connection, typed: tuple[str, ...], at: datetime | None, actor: str = ""
) -> list[Run]:
    """Move runs, with their live parts and needs, to the front of the queue. `at=None` undoes that."""
    chosen, live = _live(connection, typed), {run.request.id: run for run in run_store.live(connection)}
    for run in chosen:
        run_usage.prioritise(connection, run, at and (run.booking.prioritised_at or at))
        _audit(connection, "prioritise", run, actor, at or datetime.now(UTC), "" if at else "undone")
        chosen += [live[id] for _, id in run.request.needs if id in live and live[id] not in chosen]
        own = (one for one in live.values() if one.request.part and one.request.part.parent == run.request.id)
        chosen += [one for one in own if one not in chosen]
    return list(run_store.by_id(connection, [run.request.id for run in chosen]).values())
