"""Lands ready pull requests one at a time, deciding each again just before it lands."""

import time
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace

import structlog
from sqlalchemy import Connection

from bot.github.errors import Gone, OverLimit, Unavailable
from bot.model.controls import AuditEntry
from bot.model.modes import EffectiveModes
from bot.model.records import Landing, LandingState
from bot.model.turns import Cause
from bot.service.controls.pauses import stop_if_paused, unless_paused
from bot.service.landing import github_queue
from bot.service.landing.landers import (
    Action,
    GitHubMerge,
    Lander,
    LandingOutcome,
    MirrorImport,
)
from bot.service.landing.last_check import LandingStopped, unless_stopped
from bot.service.pulls import lag, landings, records, tickets
from bot.service.pulls.snapshot import Evaluation, SnapshotSources, evaluate
from bot.service.runtime.context import RepoContext
from bot.service.sync.errors import ErrorCollector, SyncStep
from bot.service.sync.landed import import_state
from bot.service.sync.lookup import Mirrored, MirrorLookup
from bot.service.sync.status import SyncResult
from bot.store import audit
from bot.text import mirror as text
from bot.text.queue.members import MERGED_BY_HAND

log = structlog.get_logger()
IsTested = Callable[[Evaluation], Awaitable[bool]]
"""Tells from a fresh decision whether the landing would give the branch a tree that has been tested."""


@dataclass
class LandingReport:
    """What the caller must know of a repository's landings."""

    imports: dict[str, SyncResult] = field(default_factory=lambda: defaultdict(SyncResult))
    """How the imports went, by base branch, for the mirror's status."""
    retry_in: list[float] = field(default_factory=list)
    """For each landing or queue that waits for no event, the seconds until it is due again."""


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
        if seen.snapshot.is_bot(pull.merged_by):
            return LandingOutcome("landed", action="merge", landed_as=pull.merge_commit)
        done = replace(_already_done("landed", "merge", wanted), landed_as=pull.merge_commit)
        # GitHub's auto-merge may be quicker than the bot once the queue has cleared the head.
        is_early = wanted.ticket and not (done.action or wanted.ticket.cleared_at)
        return replace(done, reason=MERGED_BY_HAND) if is_early else done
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
            return LandingOutcome("failed", text.WOULD_DRIFT, cause=Cause.LANDING_FAILED)
        return GitHubMerge(context, repo, via, may_enqueue=True)
    if mirrored is None:
        return LandingOutcome("failed", text.NO_MIRROR, cause=Cause.LANDING_NOT_SET_UP)
    return MirrorImport(mirrored) if mirrored.imports else GitHubMerge(context, repo, "merge")


def _store_outcome(
    connection: Connection, repo_id: int, number: int, landing: Landing, outcome: LandingOutcome
) -> None:
    landings.report(connection, repo_id, number, landing)
    if action := outcome.action:
        detail = "found done after an attempt, perhaps by someone else" if outcome.unconfirmed else ""
        detail = "to internal review" if landing.state == "in_review" else detail
        entry = AuditEntry(landing.at, action, "", repo_id, number, landing.commit, landing.base, detail)
        audit.add(connection, entry)


@dataclass(frozen=True)
class LandingTurn:
    """One turn at a repository's landings. Its caller holds the repository's lease."""

    context: RepoContext
    sources: SnapshotSources
    lookup: MirrorLookup
    errors: ErrorCollector
    report: LandingReport = field(default_factory=LandingReport)

    async def land(self, number: int, wanted: Landing, is_tested: IsTested) -> Landing | None:
        """Land a commit if a fresh decision allows it and `is_tested` agrees, and store how that went.

        Returns the landing as it then stands, or None if it has to be tried again later.
        """
        repo_id, outcome = self.context.known.id, None
        with (
            self.errors.step("landing", pull=number) as step,
            unless_paused(self.context.db, repo_id, "landing"),
        ):
            try:
                outcome = await self._land_or_stop(number, wanted, is_tested)
            except lag.Lagging as lagging:
                self.report.retry_in.append(lagging.again_in)
                return None
        if outcome and outcome.again_in:
            await self.record(number, wanted, step, outcome)
            self.report.retry_in.append(outcome.again_in)
            return None
        if outcome and outcome.action == "import":
            self.report.imports[wanted.base].carried = self.report.imports[wanted.base].tried = True
        elif step.reason and not step.refused:
            self.report.imports[wanted.base].step = step
        return await self.record(number, wanted, step, outcome)

    async def confirm(self, number: int, wanted: Landing, is_tested: IsTested) -> bool:
        """Tell whether a commit could land now. If it has been withdrawn or has landed, store that."""
        seen = await _decide_again(self.context, self.sources, number, wanted)
        if isinstance(seen, LandingOutcome):
            await self.record(number, wanted, SyncStep(), seen)
            return False
        return await is_tested(seen)

    async def _land(self, number: int, wanted: Landing, is_tested: IsTested) -> LandingOutcome:
        context, mirrored, repo_id = self.context, self.lookup.mirrored, self.context.known.id
        if mirrored and mirrored.exports_to(wanted.base):
            await stop_if_paused(context.db, repo_id, "landing", "import")
            # This finds an import that a crash left unrecorded, and does the slow fetch before the decision.
            state = await import_state(mirrored, number, wanted)
            # A commit in review is imported again, since the review hook may not have run yet.
            if state and state != "in_review":
                return _already_done(state, "import", wanted)
        else:
            await stop_if_paused(context.db, repo_id, "landing")
        began = time.monotonic()
        if isinstance(seen := await _decide_again(context, self.sources, number, wanted), LandingOutcome):
            return seen
        if isinstance(lander := _choose_lander(context, mirrored, seen), LandingOutcome):
            return lander
        if not await is_tested(seen):
            return LandingOutcome("wanted")
        if objection := await github_queue.objection(context, seen):
            return LandingOutcome("failed", objection)
        if not await context.db.run(landings.start, repo_id, number, wanted):
            return LandingOutcome("withdrawn")
        with unless_stopped(context.db, seen), lag.only_while_current(context.db, seen.snapshot, began):
            outcome = await lander.land(seen.snapshot.pull, wanted)
        return replace(outcome, landed_on=seen.snapshot.pull.base_commit) if outcome.action else outcome

    async def _land_or_stop(self, number: int, wanted: Landing, is_tested: IsTested) -> LandingOutcome:
        """Land a commit. After a late stop, start over: the stopped write may repeat one that succeeded."""
        for attempt in (wanted, replace(wanted, state="started")):
            try:
                return await self._land(number, attempt, is_tested)
            except LandingStopped as stop:
                log.info("landing stopped", pull=number, reason=str(stop))
        return LandingOutcome("withdrawn")

    async def record(
        self, number: int, wanted: Landing, step: SyncStep, outcome: LandingOutcome | None
    ) -> Landing | None:
        """Store a landing's outcome or, after an error that may go away, why it is still waiting."""
        context, repo_id, row = self.context, self.context.known.id, None
        if outcome is None and not step.refused:
            await context.db.run(landings.set_wait_reason, repo_id, number, wanted, step.reason, step.cause)
        elif outcome and outcome.state == "wanted":
            await context.db.run(landings.put_back, repo_id, number, row := replace(wanted, state="wanted"))
        else:
            outcome = outcome or LandingOutcome("failed", step.reason, cause=step.cause)
            log.info("landing", pull=number, commit=wanted.commit, state=outcome.state)
            row = outcome.record or replace(
                wanted,
                state=outcome.state,
                reason=outcome.reason,
                cause=outcome.cause,
                at=context.now(),
                landed_as=outcome.landed_as,
                landed_on=outcome.landed_on,
            )
            await context.db.run(_store_outcome, repo_id, number, row, outcome)
        context.wake_workers()
        return row


def may_land(modes: EffectiveModes, lookup: MirrorLookup) -> bool:
    """Tell whether the modes allow landing.

    While a repository's mirror is not live, a merge would be drift and an import would never be exported.
    """
    return modes.is_live("landing") and (modes.is_live("mirror") or not lookup.is_configured)


async def land_unqueued(turn: LandingTurn) -> None:
    """Land the pull requests that have no job to pass in a queue, oldest request first.

    One that fails does not keep the others from landing.
    """
    db, repo_id, unusable = turn.context.db, turn.context.known.id, turn.lookup.step.reason

    async def needs_no_test(seen: Evaluation) -> bool:
        if seen.plan.ticket:
            await db.run(tickets.follow, seen)
        return seen.plan.ticket is None

    for number, wanted in await db.run(landings.in_state, repo_id, ["wanted", "started"]):
        if unusable:
            await turn.record(number, wanted, turn.lookup.step, None)
            if not turn.lookup.step.refused:
                turn.report.imports[wanted.base].step = turn.lookup.step
        elif wanted.ticket is None:
            await turn.land(number, wanted, needs_no_test)
    if unusable:
        for number, waiting in await db.run(landings.in_state, repo_id, ["imported"]):
            await db.run(landings.set_wait_reason, repo_id, number, waiting, unusable, turn.lookup.step.cause)
