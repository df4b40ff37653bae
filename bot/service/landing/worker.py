"""Landing a repository's ready pull requests, one at a time: by GitHub's merge, or through the mirror."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace

import structlog
from sqlalchemy import Connection

from bot.github.errors import Gone, OverLimit, Refused, Unavailable
from bot.github.merging import Overtaken, Stacked, TooEarly
from bot.github.writer import Writer
from bot.model.controls import AuditEntry
from bot.model.records import Landing, LandingState
from bot.policy import merge_waits
from bot.service.controls.modes import modes_of, only_if_live
from bot.service.controls.pauses import stop_if_paused, unless_paused
from bot.service.landing.last_check import LandingStopped, unless_stopped
from bot.service.pulls import lag, landings, records
from bot.service.pulls.snapshot import Evaluation, evaluate
from bot.service.runtime.context import RepoContext, Service
from bot.service.runtime.workers import TryAgain, back_off
from bot.service.sync import status as sync_status
from bot.service.sync import store as sync_store
from bot.service.sync import worker as sync_worker
from bot.service.sync.errors import ErrorCollector, SyncStep
from bot.service.sync.lookup import Mirrored, find_mirror
from bot.service.sync.status import SyncResult
from bot.store import audit, repos
from bot.store.queue import Key
from bot.text import merging
from bot.text import mirror as text

log = structlog.get_logger()


@dataclass(frozen=True)
class Outcome:
    state: LandingState
    reason: str = ""
    act: str = ""
    """`merge` or `import`, if the bot has done that."""
    doubtful: bool = False
    """The bot had set out to, and found it done: its answer was lost, or somebody else was quicker."""
    record: Landing | None = None
    """What to store, where that takes more than a state and a reason."""


def _found(state: LandingState, act: str, wanted: Landing) -> Outcome:
    tried = wanted.state == "started" or wanted.refusals
    return Outcome(state, act=act, doubtful=True) if tried else Outcome(state)


async def _merge(visit: RepoContext, seen: Evaluation, method: str, wanted: Landing) -> Outcome:
    pull = seen.snapshot.pull
    try:
        await Writer(visit.client, seen.snapshot.repo, pull).merge(method, wanted.commit)
    except Overtaken:
        raise
    except TooEarly as early:
        waiting = merge_waits.put_off(wanted, pull, early.message, early.merge_state, visit.service.now())
        return Outcome("waiting", record=waiting)
    except Refused as refusal:
        reason = merging.STACKED if isinstance(refusal, Stacked) else f"GitHub said: {refusal.message}"
        return Outcome("failed", reason)
    return Outcome("landed", act="merge")


async def _decide_again(visit: RepoContext, number: int, wanted: Landing) -> Evaluation | Outcome:
    """With every right read afresh. The look comes back only if the answer is still yes."""
    try:
        seen = await evaluate(visit, number, final=True)
    except (Gone, OverLimit):
        return Outcome("withdrawn")
    pull, entries = seen.snapshot.pull, seen.plan.entries
    same_change = (pull.head, pull.base) == (wanted.commit, wanted.base)
    if pull.state == "merged" and same_change:
        return _found("landed", "merge", wanted)
    await lag.require_current(visit.service.db, seen.snapshot)
    if same_change and seen.unread and not seen.plan.ready:
        raise Unavailable("; ".join(seen.unread))
    await visit.service.db.run(records.revoke, visit.known.id, number, entries.revoked, visit.service.now())
    # A grant that this look found is not stored yet. The pull request's own pass stores it and asks again.
    if not (same_change and seen.plan.ready) or entries.grants or seen.book.rules.land.via == "none":
        return Outcome("withdrawn")
    return seen


async def _land(visit: RepoContext, mirrored: Mirrored | None, number: int, wanted: Landing) -> Outcome:
    exported = mirrored is not None and mirrored.imports and wanted.base in mirrored.config.branch_pairs
    await stop_if_paused(
        visit.service, visit.known.id, *(("landing", "import") if exported else ("landing",))
    )
    # This finds an import that a crash left unrecorded. It also does the slow fetch before the decision.
    state = await sync_worker.state_of(mirrored, number, wanted) if mirrored and exported else None
    # For one in review, the hook may be still to run.
    if state and state != "in_review":
        return _found(state, "import", wanted)
    began = time.monotonic()
    if not isinstance(seen := await _decide_again(visit, number, wanted), Evaluation):
        return seen
    via = seen.book.rules.land.via
    if via == "mirror" and mirrored is None:
        return Outcome("failed", text.NO_MIRROR)
    if via != "mirror" and exported:
        return Outcome("failed", text.WOULD_DRIFT)
    if not await visit.service.db.run(landings.start, visit.known.id, number, wanted):
        return Outcome("withdrawn")
    with unless_stopped(visit.service, seen), lag.only_while_current(visit.service.db, seen.snapshot, began):
        if via == "mirror" and mirrored and mirrored.imports:
            return Outcome(await sync_worker.import_pull(mirrored, seen.snapshot.pull, wanted), act="import")
        return await _merge(visit, seen, "merge" if via == "mirror" else via, wanted)


async def _land_or_stop(
    visit: RepoContext, mirrored: Mirrored | None, number: int, wanted: Landing
) -> Outcome:
    """After a late stop, start over once: what it stopped may be the repeat of a write that succeeded."""
    for attempt in (wanted, replace(wanted, state="started")):
        try:
            return await _land(visit, mirrored, number, attempt)
        except LandingStopped as stop:
            log.info("landing stopped", pull=number, reason=str(stop))
    return Outcome("withdrawn")


def _report(connection: Connection, repo_id: int, number: int, landing: Landing, outcome: Outcome) -> None:
    landings.report(connection, repo_id, number, landing)
    if outcome.act:
        detail = "found done after an attempt, perhaps by someone else" if outcome.doubtful else ""
        detail = "to internal review" if landing.state == "in_review" else detail
        entry = AuditEntry(landing.at, outcome.act, "", repo_id, number, landing.commit, landing.base, detail)
        audit.add(connection, entry)


async def _record(
    visit: RepoContext, number: int, wanted: Landing, step: SyncStep, outcome: Outcome | None
) -> None:
    service = visit.service
    if outcome is None and not step.refused:
        await service.db.run(landings.note_trouble, visit.known.id, number, wanted, step.reason)
    else:
        outcome = outcome or Outcome("failed", step.reason)
        log.info("landing", pull=number, commit=wanted.commit, state=outcome.state)
        now = outcome.record or replace(wanted, state=outcome.state, reason=outcome.reason, at=service.now())
        await service.db.run(_report, visit.known.id, number, now, outcome)
    service.wake_workers()


async def _land_all(
    visit: RepoContext, mirrored: Mirrored | None, finding: SyncStep, errors: ErrorCollector
) -> tuple[dict[str, SyncResult], list[float]]:
    """Gives what the imports came to, by base branch, and when to go on with those whose look lagged.

    A refusal is its pull request's matter alone.
    """
    service, repo_id = visit.service, visit.known.id
    imports, waits = defaultdict[str, SyncResult](SyncResult), list[float]()
    for number, wanted in await service.db.run(landings.in_state, repo_id, ["wanted", "started"]):
        step, outcome = finding, None
        if not finding.reason:
            with errors.step("landing", pull=number) as step, unless_paused(service, repo_id, "landing"):
                try:
                    outcome = await _land_or_stop(visit, mirrored, number, wanted)
                except lag.Lagging as lagging:
                    waits.append(lagging.again_in)
                    continue
        await _record(visit, number, wanted, step, outcome)
        if outcome and outcome.act == "import":
            imports[wanted.base].carried = imports[wanted.base].tried = True
        elif step.reason and not step.refused:
            imports[wanted.base].step = step
    if finding.reason:
        for number, waiting in await service.db.run(landings.in_state, repo_id, ["imported"]):
            await service.db.run(landings.note_trouble, repo_id, number, waiting, finding.reason)
    return imports, waits


async def _find(
    visit: RepoContext, watched: bool, errors: ErrorCollector
) -> tuple[Mirrored | None, SyncStep]:
    service, repo_id, mirrored = visit.service, visit.known.id, None
    with errors.step("finding the mirror", repo=visit.known.name) as finding:
        mirrored = await find_mirror(visit)
    if finding.reason and watched:
        await service.db.run(sync_status.note_unusable, repo_id, finding, service.now())
    else:
        branches = mirrored.config.public_branches if mirrored and watched else ()
        await service.db.run(sync_store.keep_only_statuses, repo_id, branches)
    return mirrored, finding


async def land(service: Service, key: Key) -> float | None:
    if (known := await service.db.run(repos.find, key.repo_id)) is None:
        return None
    standing = await modes_of(service, known)
    watched = standing.mode("mirror") != "off"
    if not watched and not standing.is_live("landing"):
        await service.db.run(sync_store.keep_only_statuses, known.id, ())
        return None
    visit, errors = await service.visit(known), ErrorCollector()
    mirrored, finding = await _find(visit, watched, errors)
    imports, waits, again_in = dict[str, SyncResult](), list[float](), None
    # Without its mirror, a merge would be drift and an import would never come out.
    if standing.is_live("landing") and (standing.is_live("mirror") or not (mirrored or finding.reason)):
        with only_if_live(service, known.id, "landing"):
            imports, waits = await _land_all(visit, mirrored, finding, errors)
    if mirrored and standing.is_live("mirror"):
        # What was reverted while the mirror was not live is no news.
        since = replace(known, live_since=standing.since("mirror", known.live_since))
        with only_if_live(service, known.id, "mirror"):
            again_in = await sync_worker.sync(
                replace(mirrored, visit=replace(visit, known=since)), imports, errors
            )
    elif mirrored and standing.mode("mirror") == "shadow":
        again_in = await sync_worker.watch(mirrored, errors)
    again_in = min(waits if again_in is None else [*waits, again_in], default=None)
    # Backing off for longer than a poll would let one stuck step slow down all the others.
    if errors.to_retry and (
        again_in is None or back_off(await service.db.run(sync_store.failed_passes, known.id)) < again_in
    ):
        raise TryAgain(f"failed: {', '.join(dict.fromkeys(errors.to_retry))}; the log has the details")
    return again_in
