"""Lands a repository's ready pull requests one at a time, deciding each again just before it lands."""

import time
from collections import defaultdict
from dataclasses import dataclass, field, replace

import structlog
from sqlalchemy import Connection

from bot.github.errors import Gone, OverLimit, Unavailable
from bot.model.controls import AuditEntry
from bot.model.modes import EffectiveModes
from bot.model.records import Landing, LandingState
from bot.service.controls.pauses import stop_if_paused, unless_paused
from bot.service.landing.landers import (
    Action,
    ClearedCommit,
    GitHubMerge,
    Lander,
    LandingOutcome,
    MirrorImport,
)
from bot.service.landing.last_check import LandingStopped, unless_stopped
from bot.service.pulls import lag, landings, records
from bot.service.pulls.snapshot import Evaluation, SnapshotSources, evaluate
from bot.service.runtime.context import RepoContext
from bot.service.sync.errors import ErrorCollector, SyncStep
from bot.service.sync.landed import import_state
from bot.service.sync.lookup import Mirrored, MirrorLookup
from bot.service.sync.status import SyncResult
from bot.store import audit
from bot.text import mirror as text

log = structlog.get_logger()


@dataclass
class LandingReport:
    """What the caller must know of a repository's landings."""

    imports: dict[str, SyncResult] = field(default_factory=lambda: defaultdict(SyncResult))
    """How the imports went, by base branch, for the mirror's status."""
    retry_in: list[float] = field(default_factory=list)
    """For each landing that waits for GitHub's API to catch up, the seconds until it may be tried again."""


def _already_done(state: LandingState, action: Action, wanted: Landing) -> LandingOutcome:
    """The outcome for a commit that had already landed. It is audited only if the bot may have done that."""
    tried = wanted.state == "started" or wanted.refusals
    return LandingOutcome(state, action=action, unconfirmed=True) if tried else LandingOutcome(state)


async def _decide_again(
    context: RepoContext, sources: SnapshotSources, number: int, wanted: Landing
) -> Evaluation | LandingOutcome:
    """Decide with every right read afresh. Returns the evaluation only if the commit may still land."""
    try:
        seen = await evaluate(context, sources, number, final=True)
    except (Gone, OverLimit):
        return LandingOutcome("withdrawn")
    pull, entries = seen.snapshot.pull, seen.plan.entries
    same_change = (pull.head, pull.base) == (wanted.commit, wanted.base)
    if pull.state == "merged" and same_change:
        return _already_done("landed", "merge", wanted)
    await lag.require_current(context.db, seen.snapshot)
    if same_change and seen.unread and not seen.plan.ready:
        raise Unavailable("; ".join(seen.unread))
    await context.db.run(records.revoke, context.known.id, number, entries.revoked, context.now())
    # A newly found grant is not stored yet. The pull request's reconcile stores it and asks again.
    if not (same_change and seen.plan.ready) or entries.grants or seen.rulebook.rules.land.via == "none":
        return LandingOutcome("withdrawn")
    return seen


def _choose_lander(
    context: RepoContext, mirrored: Mirrored | None, seen: Evaluation
) -> Lander | LandingOutcome:
    """The lander that the rules ask for, or a failure if the rules do not fit the repository's mirror."""
    via, repo = seen.rulebook.rules.land.via, seen.snapshot.repo
    if via != "mirror":
        if mirrored and mirrored.exports_to(seen.snapshot.pull.base):
            return LandingOutcome("failed", text.WOULD_DRIFT)
        return GitHubMerge(context, repo, via)
    if mirrored is None:
        return LandingOutcome("failed", text.NO_MIRROR)
    return MirrorImport(mirrored) if mirrored.imports else GitHubMerge(context, repo, "merge")


async def _land(
    context: RepoContext, sources: SnapshotSources, mirrored: Mirrored | None, number: int, wanted: Landing
) -> LandingOutcome:
    repo_id = context.known.id
    if mirrored and mirrored.exports_to(wanted.base):
        await stop_if_paused(context.db, repo_id, "landing", "import")
        # This finds an import that a crash left unrecorded. It also does the slow fetch before the decision.
        state = await import_state(mirrored, number, wanted)
        # A commit in review is imported again, since the review hook may not have run yet.
        if state and state != "in_review":
            return _already_done(state, "import", wanted)
    else:
        await stop_if_paused(context.db, repo_id, "landing")
    began = time.monotonic()
    if isinstance(seen := await _decide_again(context, sources, number, wanted), LandingOutcome):
        return seen
    if isinstance(lander := _choose_lander(context, mirrored, seen), LandingOutcome):
        return lander
    if not await context.db.run(landings.start, repo_id, number, wanted):
        return LandingOutcome("withdrawn")
    with unless_stopped(context.db, seen), lag.only_while_current(context.db, seen.snapshot, began):
        (outcome,) = await lander.land([ClearedCommit(seen.snapshot.pull, wanted)])
    return outcome


async def _land_or_stop(
    context: RepoContext, sources: SnapshotSources, mirrored: Mirrored | None, number: int, wanted: Landing
) -> LandingOutcome:
    """Land a commit. After a late stop, start over once: the stopped write may repeat one that succeeded."""
    for attempt in (wanted, replace(wanted, state="started")):
        try:
            return await _land(context, sources, mirrored, number, attempt)
        except LandingStopped as stop:
            log.info("landing stopped", pull=number, reason=str(stop))
    return LandingOutcome("withdrawn")


def _store_outcome(
    connection: Connection, repo_id: int, number: int, landing: Landing, outcome: LandingOutcome
) -> None:
    landings.report(connection, repo_id, number, landing)
    if action := outcome.action:
        detail = "found done after an attempt, perhaps by someone else" if outcome.unconfirmed else ""
        detail = "to internal review" if landing.state == "in_review" else detail
        entry = AuditEntry(landing.at, action, "", repo_id, number, landing.commit, landing.base, detail)
        audit.add(connection, entry)


async def _record(
    context: RepoContext, number: int, wanted: Landing, step: SyncStep, outcome: LandingOutcome | None
) -> None:
    """Store a landing's outcome or, after an error that may go away, why it is still waiting."""
    repo_id = context.known.id
    if outcome is None and not step.refused:
        await context.db.run(landings.set_wait_reason, repo_id, number, wanted, step.reason)
    else:
        outcome = outcome or LandingOutcome("failed", step.reason)
        log.info("landing", pull=number, commit=wanted.commit, state=outcome.state)
        row = outcome.record or replace(wanted, state=outcome.state, reason=outcome.reason, at=context.now())
        await context.db.run(_store_outcome, repo_id, number, row, outcome)
    context.wake_workers()


async def _land_each(
    context: RepoContext, sources: SnapshotSources, lookup: MirrorLookup, errors: ErrorCollector
) -> LandingReport:
    """Try each wanted landing. One that fails does not keep the others from landing."""
    repo_id, report = context.known.id, LandingReport()
    unusable = lookup.step.reason
    for number, wanted in await context.db.run(landings.in_state, repo_id, ["wanted", "started"]):
        step, outcome = lookup.step, None
        if not unusable:
            with errors.step("landing", pull=number) as step, unless_paused(context.db, repo_id, "landing"):
                try:
                    outcome = await _land_or_stop(context, sources, lookup.mirrored, number, wanted)
                except lag.Lagging as lagging:
                    report.retry_in.append(lagging.again_in)
                    continue
        await _record(context, number, wanted, step, outcome)
        if outcome and outcome.action == "import":
            report.imports[wanted.base].carried = report.imports[wanted.base].tried = True
        elif step.reason and not step.refused:
            report.imports[wanted.base].step = step
    if unusable:
        for number, waiting in await context.db.run(landings.in_state, repo_id, ["imported"]):
            await context.db.run(landings.set_wait_reason, repo_id, number, waiting, unusable)
    return report


async def land_ready(
    context: RepoContext,
    sources: SnapshotSources,
    modes: EffectiveModes,
    lookup: MirrorLookup,
    errors: ErrorCollector,
) -> LandingReport:
    """Land the repository's ready pull requests, oldest request first, if its modes allow that."""
    # While a repository's mirror is not live, a merge would be drift and an import would never be exported.
    if not modes.is_live("landing") or (lookup.is_configured and not modes.is_live("mirror")):
        return LandingReport()
    with context.only_if_live("landing"):
        return await _land_each(context, sources, lookup, errors)
