"""Stores requests to start a job by hand. The branch's next reconcile finds the commit and makes the runs."""

import secrets
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache

from sqlalchemy import Connection, select, update

from bot.config.rules.schema import Rules
from bot.model.controls import AuditEntry
from bot.model.digests import digest
from bot.model.people import Account
from bot.model.refs import ManualStart, StartOutcome
from bot.policy.branches import manual
from bot.service.controls import mode_store
from bot.service.runs import parts
from bot.service.runs import store as run_store
from bot.service.runtime.stored_rules import rebuild
from bot.store import audit, repos, statements, work_queue
from bot.store.repos import KnownRepo
from bot.store.tables import manual_starts
from bot.text import gates

MAX_WAITING = 20
_OWN = manual_starts.c
_rebuilt = lru_cache(16)(rebuild)


class CannotStart(Exception):
    """No job of the repository can be started just now, however it is asked for."""


@dataclass(frozen=True)
class Asked:
    """A request as it was typed."""

    job: str
    ref: str
    inputs: Mapping[str, str]
    token: str = ""
    """The same request with the same token, as from a double click, starts nothing more."""


def stored_rules(connection: Connection, repo_id: int) -> Rules | None:
    """Return the last valid rules that the server has read, if it has read any."""
    known = repos.find(connection, repo_id)
    return _rebuilt(known.good_rules) if known and known.good_rules else None


def waiting(connection: Connection, repo_id: int) -> tuple[ManualStart, ...]:
    query = select(_OWN.start).where(_OWN.repo_id == repo_id, _OWN.outcome.is_(None))
    return tuple(connection.scalars(query.order_by(_OWN.serial)))


def newest(connection: Connection, repo_id: int, count: int) -> list[tuple[ManualStart, StartOutcome | None]]:
    query = select(_OWN.start, _OWN.outcome).where(_OWN.repo_id == repo_id).order_by(_OWN.serial.desc())
    return [(row.start, row.outcome) for row in connection.execute(query.limit(count))]


def outcome_of(connection: Connection, id: str) -> StartOutcome | None:
    found: StartOutcome | None = connection.scalar(select(_OWN.outcome).where(_OWN.id == id))
    return found


def add(
    connection: Connection, known: KnownRepo, asked: Asked, by: Account | str, now: datetime
) -> ManualStart:
    """Check a request and store it. `by` is an account, or the operator. Raises BadStart or CannotStart."""
    if not (modes := mode_store.find(connection, known.id)).is_live("jobs"):
        raise CannotStart(f"jobs are not live in {known.name}")
    if (rules := stored_rules(connection, known.id)) is None:
        raise CannotStart(f"the server has not read a valid rule file of {known.name} yet")
    if len(waiting(connection, known.id)) >= MAX_WAITING:
        raise CannotStart(f"{MAX_WAITING} earlier requests for {known.name} are still waiting")
    checks, ref = manual.checks_named(rules, asked.job), manual.checked_ref(asked.ref)
    inputs = manual.checked_inputs(manual.inputs_of(rules, checks), asked.inputs)
    actor, account = (by, None) if isinstance(by, str) else (by.login, by)
    id = digest(known.id, actor, asked.token or secrets.token_hex(), asked.job, ref, inputs)
    # A terminal's clock may be behind, and a request from before going live is refused.
    at = max(now, modes.since("jobs", known.live_since))
    start = ManualStart(id, asked.job, ref, inputs, at, actor, account)
    statements.add_new(connection, manual_starts, [{"id": id, "repo_id": known.id, "at": at, "start": start}])
    work_queue.make_due(connection, work_queue.Key("branch", known.id))
    return start


def cancel(connection: Connection, repo_id: int, id: str, by: Account, now: datetime) -> None:
    """Stop the unfinished runs that a request has led to."""
    for run in run_store.unreported_on_branch(connection, repo_id):
        asked = run.request
        if id and asked.start == id and not (run.result or run.cancelled):
            parts.cancel_for_good(connection, run, gates.cancelled_by(by), now)
            entry = AuditEntry(
                now, "cancel", by.login, repo_id, None, asked.commit, asked.id, run.title, by.id
            )
            audit.add(connection, entry)


def settle(connection: Connection, repo_id: int, start: ManualStart, outcome: StartOutcome) -> None:
    """Store what came of a request, and add it to the audit trail."""
    connection.execute(update(manual_starts).where(_OWN.id == start.id).values(outcome=outcome))
    verdict = (
        f"refused: {outcome.refusal}" if outcome.refusal else "trusted" if outcome.trusted else "untrusted"
    )
    inputs = shlex.join(f"{name}={value}" for name, value in start.inputs.items())
    detail = "; ".join(filter(None, (f"on {start.ref or 'the default branch'}", verdict, inputs)))
    account_id = start.account.id if start.account else None
    entry = AuditEntry(
        start.at, "start", start.actor, repo_id, None, outcome.commit, start.job, detail, account_id
    )
    audit.add(connection, entry, f"start:{start.id}")


def refuse_all(connection: Connection, refusal: str) -> None:
    """Refuse every request that still waits, in all repositories."""
    for row in connection.execute(select(manual_starts).where(_OWN.outcome.is_(None))).all():
        settle(connection, row.repo_id, row.start, StartOutcome(refusal))
