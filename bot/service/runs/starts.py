"""Stores requests to start a job by hand. The branch's next reconcile finds the commit and makes the runs."""

import secrets
import shlex
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime

import msgspec
from sqlalchemy import Connection, select, update

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.config.rules.schema import Rules
from bot.model.controls import AuditEntry
from bot.model.people import Account
from bot.model.problems import InvalidFile
from bot.model.refs import ManualStart, StartOutcome
from bot.policy import manual
from bot.service.controls import mode_store
from bot.store import audit, queue, repos
from bot.store.repos import KnownRepo
from bot.store.tables import manual_starts

MOST_WAITING = 20
_OWN = manual_starts.c


class CannotStart(Exception):
    """No job of the repository can be started just now, however it is asked for."""


def stored_rules(connection: Connection, known: KnownRepo) -> Rules:
    """Build the last valid rules that the server has read. Raises CannotStart."""
    with suppress(InvalidFile):
        if (whole := repos.find(connection, known.id)) and whole.good_rules:
            return build_rules(msgspec.json.decode(whole.good_rules, type=RuleFiles), stored=True)
    raise CannotStart(f"the server has not read a valid rule file of {known.name} yet")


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
    connection: Connection,
    known: KnownRepo,
    job: str,
    ref: str,
    inputs: Mapping[str, str],
    by: Account | str,
    now: datetime,
) -> ManualStart:
    """Check a request and store it. `by` is an account, or the operator. Raises BadStart or CannotStart."""
    if not (modes := mode_store.find(connection, known.id)).is_live("jobs"):
        raise CannotStart(f"jobs are not live in {known.name}")
    # A terminal's clock may be behind, and an earlier request than this would be refused.
    now = max(now, modes.since("jobs", known.live_since))
    rules = stored_rules(connection, known)
    values = manual.checked_inputs(manual.inputs_of(rules, manual.checks_named(rules, job)), inputs)
    actor, account = (by, None) if isinstance(by, str) else (by.login, by)
    start = ManualStart(secrets.token_hex(16), job, manual.checked_ref(ref), values, now, actor, account)
    earlier = waiting(connection, known.id)
    for one in earlier:
        # A double click must not take the chips twice.
        if (one.job, one.ref, one.inputs, one.actor) == (job, start.ref, values, actor):
            return one
    if len(earlier) >= MOST_WAITING:
        raise CannotStart(f"{MOST_WAITING} earlier requests for {known.name} are still waiting")
    connection.execute(manual_starts.insert().values(id=start.id, repo_id=known.id, at=now, start=start))
    queue.make_due(connection, queue.Key("branch", known.id))
    return start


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
