"""Reconciles a pull request: evaluates it, stores what was decided, and writes the difference."""

import time
from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import cachetools
import structlog
from sqlalchemy import Connection

from bot.git import GitError
from bot.github.errors import GitHubError, Gone, RateLimited, Refused, Unavailable
from bot.github.writer import Writer
from bot.model.modes import FEATURES, Feature
from bot.model.records import OutboxItem
from bot.model.verdicts import Verdicts
from bot.model.writes import AddLabels, MoveCard, PutCheck, Write, write_kind
from bot.policy import cla, difference, features
from bot.policy.conditions import PASSING
from bot.policy.lag import ApiLag
from bot.service.checks import former_heads, verdicts, withdrawals
from bot.service.checks import store as verdict_store
from bot.service.controls import mode_store, modes
from bot.service.landing import github_queue, merge_waits
from bot.service.picks import outbox as picks
from bot.service.pulls import former_heads as pull_former_heads
from bot.service.pulls import lag, landings, merge_groups, records, stacks, summary, tickets
from bot.service.pulls import store as pull_store
from bot.service.pulls.snapshot import Evaluation, SnapshotSources, evaluate
from bot.service.reconcile import refused_writes
from bot.service.reconcile.deferred_writes import DeferredWrites
from bot.service.runtime import metrics, timeline_store, timelines
from bot.service.runtime.context import Clock, RepoContext, RepoContexts
from bot.service.runtime.workers import TryAgain
from bot.service.shadow import go_live
from bot.service.shadow import observe as shadow
from bot.service.shadow import store as shadow_store
from bot.service.shadow.picks import observe_picks
from bot.service.webhooks import inbox
from bot.store import announcements, decisions, deliveries, repos
from bot.store.database import Database
from bot.store.work_queue import Key

log = structlog.get_logger()
MAX_WRITES_AN_HOUR = 300
# GitHub's update time has whole seconds, so a read within this of it may have missed a change.
_SAME_MOMENT = timedelta(seconds=2)


class LabelCache(cachetools.TTLCache[int, set[str]]):
    """The names of each repository's labels, in lower case, kept for a few minutes."""

    def __init__(self) -> None:
        super().__init__(1000, 300)


class _Reconcile:
    """The writes of one reconcile, and what became of them."""

    def __init__(
        self, context: RepoContext, seen: Evaluation, recorded: verdicts.Recorded, labels: LabelCache
    ) -> None:
        self._labels = labels
        self._context = context
        self._recorded = recorded
        self._db = context.db
        self._evaluation = seen
        self._snapshot = seen.snapshot
        self._key = (seen.snapshot.repo.id, seen.snapshot.pull.number)
        self._writer = Writer(context.client, seen.snapshot.repo, seen.snapshot.pull)
        self._allowance = MAX_WRITES_AN_HOUR - (
            seen.seen.recent_writes(seen.snapshot.now) if seen.seen else 0
        )
        self.written = 0
        self._checks_written: list[str] = []
        self.deferred = DeferredWrites(seen.rulebook.rules)
        self.failures = list(seen.unread)
        self.owes_a_check = False
        self._shows_a_stale_pass = False

    async def _create_missing(self, write: AddLabels) -> None:
        """Create the labels that the repository lacks.

        Adding an unknown label would create it too, but grey and with no description.
        """
        cache, repo_id = self._labels, self._snapshot.repo.id
        if (existing := cache.get(repo_id)) is None:
            existing = cache[repo_id] = {name.lower() for name in await self._context.reader.label_names()}
        for label in write.labels:
            if label.name.lower() not in existing:
                await self._writer.create_label(label)
                existing.add(label.name.lower())

    async def _write(self, write: Write, owners: tuple[Feature, ...]) -> None:
        withdraws = isinstance(write, PutCheck) and write.withdraws_pass
        if self.written >= self._allowance and not withdraws:
            log.warning("this pull request has had its writes for the hour", limit=MAX_WRITES_AN_HOUR)
            since = self._evaluation.seen and self._evaluation.seen.writes_since
            spent = self._snapshot.now - since if since else timedelta()
            raise RateLimited(max(60, (pull_store.WRITE_WINDOW - spent).total_seconds()))
        repo_id = self._snapshot.repo.id
        with modes.allow_withdrawal(repo_id) if withdraws else self._context.only_if_live(*owners):
            if isinstance(write, AddLabels):
                await self._create_missing(write)
            await self._writer.write(write)
        self.written += 1
        metrics.WRITES.labels(write_kind(write)).inc()
        if isinstance(write, PutCheck):
            self._checks_written.append(write.external_id)
        if isinstance(write, MoveCard):
            await self._db.run(pull_store.change, *self._key, board_column=write.column)

    async def write_all(self, writes: Iterable[Write]) -> bool:
        """Try every write, even after one fails. Return True if all succeeded.

        If a stale green check could not be withdrawn, write no other: together they could allow a merge.
        """
        before = len(self.failures)
        for write in writes:
            if self._shows_a_stale_pass and isinstance(write, PutCheck) and _is_green(write):
                self.failures.append(f"PutCheck: {write.check.name} waits for that")
                self.owes_a_check = True
                continue
            try:
                with self.deferred.unless_put_off(write):
                    await self._write(write, features.of_write(self._evaluation.rulebook.rules, write))
            except RateLimited:
                raise
            except GitHubError as error:
                self.failures.append(f"{write_kind(write)}: {error}")
                if isinstance(write, PutCheck):
                    self.owes_a_check |= isinstance(error, Unavailable)
                    self._shows_a_stale_pass |= write.withdraws_pass
        return len(self.failures) == before

    async def send_outbox(self) -> None:
        """Send the outbox items in order.

        A temporary failure stops the rest. An item that GitHub refuses for good is reported and dropped. One
        for which the App lacks a permission is reported once, and kept until the operator grants that.
        """
        for item in (*self._snapshot.records.errands, *self._evaluation.plan.entries.errands):
            with self.deferred.unless_put_off(item):
                await (self._move_branch if item.kind in picks.KINDS else self._send_item)(item)

    async def _move_branch(self, item: OutboxItem) -> None:
        """Carry out a revert, cherry-pick or rebase, and answer it. A failing git delays no other item."""
        live, answer = any(map(self._evaluation.modes.is_live, item.features)), None
        try:
            answer = await picks.carry_out(self._context, self._snapshot, item) if live else None
        except GitError as error:
            self.failures.append(f"{item.kind}: {error}")
            return
        await self._db.run(_replace_item, *self._key, item, answer)
        if answer:
            await self._send_item(answer)

    async def _send_item(self, item: OutboxItem) -> None:
        try:
            live = any(map(self._evaluation.modes.is_live, item.features))
            if live and not difference.is_done(self._snapshot, item):
                await self._write(
                    difference.outbox_write(item, self._evaluation.rulebook.rules), item.features
                )
        except (Refused, Gone) as refusal:
            log.info("GitHub refused a queued write", kind=item.kind, error=str(refusal))
            is_kept = refused_writes.lacks_permission(refusal)
            if not (is_kept and item in self._snapshot.records.errands):
                await self._db.run(refused_writes.record, *self._key, item, refusal, self._snapshot.now)
            if is_kept:
                self.failures.append(f"{item.kind}: {refusal}")
                return
        await self._db.run(records.remove_from_outbox, *self._key, item.id)

    def close(self, connection: Connection, complete: bool, last_delivery: int) -> None:
        """Store what was written. If nothing is left to retry, mark the pull request as settled.

        `last_delivery` is the serial of the last delivery that was stored before the snapshot.
        """
        pull, now = self._snapshot.pull, self._snapshot.now
        changes = {}
        if self.written:
            changes = pull_store.with_writes(self._evaluation.seen, self.written, now)
            announcements.add(connection, [(self._snapshot.repo.id, one) for one in self._writer.announced])
        for receipt in cla.receipts(self._snapshot, self._evaluation.plan, self._checks_written):
            decisions.add(connection, *self._key, receipt)
        if complete:
            settled_at = pull.updated_at if now - pull.updated_at > _SAME_MOMENT else None
            changes |= {"open": pull.state == "open", "settled_at": settled_at}
        if changes:
            pull_store.change(connection, *self._key, **changes)
        verdicts.follow_up(connection, self._evaluation, self._recorded, bool(self._checks_written), complete)
        before = self._evaluation.seen
        if pull.state == "open" and not (before and before.open and before.head == pull.head):
            key, app = Key("pull", *self._key), self._context.app
            inbox.catch_stray_checks(connection, app, key, pull.head, last_delivery)


def _replace_item(
    connection: Connection, repo_id: int, pull: int, item: OutboxItem, answer: OutboxItem | None
) -> None:
    records.add_to_outbox(connection, repo_id, pull, [answer] if answer else [])
    records.remove_from_outbox(connection, repo_id, pull, item.id)


def _forget(connection: Connection, key: Key) -> None:
    for store in (verdict_store, pull_former_heads, pull_store, summary, shadow_store, timeline_store):
        store.forget(connection, key.repo_id, key.pull)


@dataclass(frozen=True)
class _Start:
    """What a reconcile reads from the database before it asks GitHub anything."""

    known: repos.KnownRepo
    last_delivery: int
    last_verdicts: Verdicts | None
    timeline: timelines.LoadedTimeline


def _begin(connection: Connection, key: Key, now: datetime) -> _Start | None:
    if (known := repos.find(connection, key.repo_id)) is None:
        return None
    return _Start(
        known,
        deliveries.last_serial(connection),
        verdict_store.find(connection, key.repo_id, key.pull),
        timelines.load(connection, key.repo_id, key.pull, now),
    )


def _enter(connection: Connection, seen: Evaluation, lagging: bool) -> verdicts.Recorded:
    """Store the plan's records, its verdicts and the dashboard's summary."""
    snapshot, entries = seen.snapshot, seen.plan.entries
    if entries.runs and not mode_store.find(connection, snapshot.repo.id).is_live("jobs"):
        raise modes.NotLive("jobs stopped being live during the reconcile")
    records.enter(connection, snapshot, entries)
    stacks.wake_children(connection, snapshot, bool(seen.seen and seen.seen.open))
    tickets.follow(connection, seen)
    merge_groups.note_member(connection, snapshot, seen.plan)
    recorded = verdicts.record(connection, seen, lagging)
    if snapshot.dormant != FEATURES:
        summary.note(connection, snapshot, seen.plan)
    if entries.landing:
        # If this reconcile ends early, the next asks for the landing again, even one that had failed.
        waiting = entries.landing if entries.landing.removal else replace(entries.landing, state="withdrawn")
        landings.request(connection, snapshot.repo.id, snapshot.pull.number, waiting)
    return recorded


def _check_and_enter(connection: Connection, seen: Evaluation) -> tuple[ApiLag, verdicts.Recorded | None]:
    """Check the snapshot for lag, and store its plan.

    Nothing is stored if the snapshot is too stale to act on, or the pull request was already closed when
    first seen and nobody has asked for its revert or cherry-pick.
    """
    snapshot, behind = seen.snapshot, lag.of_snapshot(connection, seen.snapshot)
    if behind.makes_read_useless:
        return behind, None
    is_picked = any(item.pick for item in seen.plan.entries.errands)
    if snapshot.pull.state != "open" and seen.seen is None and not is_picked:
        verdict_store.forget(connection, snapshot.repo.id, snapshot.pull.number)
        return behind, None
    return behind, _enter(connection, seen, bool(behind))


async def _decide_and_store(
    context: RepoContext, sources: SnapshotSources, key: Key
) -> tuple[Evaluation, ApiLag, verdicts.Recorded | None]:
    seen, db = await evaluate(context, sources, key.pull), context.db
    await go_live.hold_to_preview(context, seen.modes, seen.rulebook)
    if not seen.rulebook.problems and seen.rulebook.stored != context.known.good_rules:
        await db.run(repos.set_good_rules, key.repo_id, seen.rulebook.stored)
    return seen, *await db.run(_check_and_enter, seen)


def _is_green(write: Write) -> bool:
    return isinstance(write, PutCheck) and write.check.conclusion in PASSING


async def reconcile(
    db: Database, contexts: RepoContexts, sources: SnapshotSources, clock: Clock, labels: LabelCache, key: Key
) -> float | None:
    """Reconcile one pull request, and return the seconds until it is due again, if it is."""
    if (start := await db.run(_begin, key, clock())) is None:
        return None
    known, last_delivery = start.known, start.last_delivery
    context = await contexts.open(known, preloaded={key.pull: start.timeline})
    context.reader.include_roles(start.last_verdicts.givers if start.last_verdicts else ())
    began = time.monotonic()
    try:
        seen, behind, recorded = await _decide_and_store(context, sources, key)
    except Exception as error:
        await withdrawals.after_failed_read(context, key, error, time.monotonic() - began)
        if isinstance(error, Gone):
            await db.run(_forget, key)
            if behind := await db.run(lag.of_missing_pull, key.repo_id, key.pull):
                return behind.again_in
        raise
    if recorded is None:
        return behind.again_in
    snapshot, plan, pull = seen.snapshot, seen.plan, seen.snapshot.pull
    if plan.entries.runs or plan.entries.cancels or plan.entries.signatures:
        # Whatever else has become due is noticed as this reconcile ends.
        context.wake_workers()
    work, complete = _Reconcile(context, seen, recorded, labels), False
    try:
        writes = difference.state_writes(snapshot, seen.rulebook.rules, plan, recorded.before)
        # What the snapshot lacks may be a hold, so until then no check turns green and nothing lands.
        await work.write_all(write for write in writes if not (behind and _is_green(write)))
        queue_due_in = await github_queue.follow(context, seen, behind)
        # Only now, since a branch's rules may require the checks that were just written, and a check
        # that is unfinished when the pull request is merged ends as cancelled.
        if (
            plan.entries.landing
            and plan.entries.landing.state == "wanted"
            and not (work.owes_a_check or behind)
        ):
            await db.run(landings.request, known.id, pull.number, plan.entries.landing)
        await work.send_outbox()
        await former_heads.close_checks(context, seen, recorded.former_heads, work.write_all)
        merge_due_in = await merge_waits.follow(context, seen, behind) or queue_due_in
        # Last, so that no trouble of the shadow's delays what is live.
        simulated = await shadow.observe(context, sources.memberships, seen)
        await observe_picks(context, sources.memberships, seen)
        if failures := [*work.failures, *(simulated.unread if simulated else ())]:
            raise TryAgain("; ".join(failures))
        complete = not behind
    finally:
        if complete or work.written:
            await db.run(work.close, complete, last_delivery)
    shadow_wakes_at = simulated.plan.wake_at if simulated and pull.state == "open" else None
    wake_at = min(filter(None, (plan.wake_at, shadow_wakes_at)), default=None)
    planned = None if wake_at is None else max(0, (wake_at - clock()).total_seconds())
    waits = (wait for wait in (planned, behind.again_in, merge_due_in) if wait is not None)
    return work.deferred.again_in(min(waits, default=None))
