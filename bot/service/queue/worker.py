"""Takes each of a repository's queues one step further. It runs under the lease that covers every landing."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime

import structlog
from sqlalchemy import Connection

from bot.git import GitError
from bot.git.fetcher import SlowFetch
from bot.github.errors import Unavailable
from bot.model.controls import AuditEntry, Part
from bot.model.queue.decision import Removal
from bot.model.queue.records import QueueRecord
from bot.model.records import Landing
from bot.model.turns import Cause
from bot.policy.queue.waits import QueueWait
from bot.service.controls import pauses
from bot.service.landing.worker import LandingTurn
from bot.service.pulls import landings
from bot.service.pulls.lag import Lagging
from bot.service.pulls.snapshot import Evaluation
from bot.service.queue import batches, clearance, effects, outside, store
from bot.service.queue.batches import LAG_SECONDS, Ended
from bot.service.queue.snapshot import Branch, QueueEvaluation, evaluate_queue, read_branch
from bot.store import audit
from bot.text.pauses import plain
from bot.text.queue import members as text

log = structlog.get_logger()
EXPORT_SECONDS = 5.0
"""The export's push wakes the queue sooner, unless its webhook is lost."""


async def _never(_seen: Evaluation) -> bool:
    return False


async def _always(_seen: Evaluation) -> bool:
    return True


def _end_batch(
    connection: Connection, repo_id: int, record: QueueRecord, ended: Ended, now: datetime
) -> None:
    effects.keep(
        connection, repo_id, record, replace(record, batch=None, untested=ended.untested or record.untested)
    )
    if ended.untested:
        audit.add(
            connection, AuditEntry(now, "untested", "", repo_id, subject=record.base, detail=ended.untested)
        )


@dataclass
class _Queue:
    """One step of one base branch's queue."""

    turn: LandingTurn
    record: QueueRecord

    def __post_init__(self) -> None:
        self._context, self._base, mirrored = self.turn.context, self.record.base, self.turn.lookup.mirrored
        self._db, self._repo_id = self._context.db, self._context.known.id
        self._mirrored = mirrored if mirrored and mirrored.exports_to(self._base) else None

    async def members(self) -> dict[int, Landing]:
        found = await self._db.run(landings.in_queues, self._repo_id)
        return {number: landing for number, landing in found if landing.base == self._base}

    async def step(self) -> float | None:
        """Do what is due. Returns the seconds until the queue is due again, if nothing wakes it sooner."""
        parts: list[Part] = ["landing", "import"] if self._mirrored else ["landing"]
        pause = await self._db.run(pauses.stopping, self._repo_id, *parts)
        for number, landing in (await self.members()).items() if not pause else ():
            # The bot was stopped while it landed this one, so first find out whether it did.
            if landing.state == "started" and await self.turn.land(number, landing, _never) is None:
                return None
        exported = self._mirrored.repo if self._mirrored else None
        if (branch := await read_branch(self._context, self._base, exported)) is None:
            await self._db.run(effects.cancel_all, self._repo_id, self._base, text.BRANCH_GONE)
            await self._db.run(store.forget, self._repo_id, self._base)
            return None
        if self.record.batch:
            return await self.hold(plain(pause), Cause.LANDING_DELAYED) if pause else await self._land(branch)
        if await self._awaits_export():
            wait = QueueWait(plain(pause), Cause.LANDING_DELAYED) if pause else QueueWait(text.AWAITS_EXPORT)
            return await self.hold(*wait)
        for _, last in await self._db.run(store.landed_as, self._repo_id, self._base, 1):
            await batches.require_landing(branch, branch.tip, last)
        # What goes to internal review lands whenever its reviewers say, so nothing is tested on top of it.
        in_review = bool(self._mirrored and self._mirrored.config.import_to == "review")
        await outside.read_checks(branch)
        await self._notice_merges_by_hand(branch)
        seen = await evaluate_queue(
            branch, self.record, await self.members(), paused=bool(pause), one_at_a_time=in_review
        )
        return await self._carry_out(seen, plain(pause) if pause else "")

    async def _notice_merges_by_hand(self, branch: Branch) -> None:
        """Have the tip tested if a member was merged before a job that runs only in the queue had passed."""
        numbers, jobs = [one.number for one in self.record.positions], branch.rulebook.rules.all_jobs
        only_here = {name for name, rule in jobs.items() if not rule.runs_on("pull_request")}
        for number, ticket in await self._db.run(store.merged_by_hand, self._repo_id, self._base, numbers):
            if (skipped := sorted(only_here & {*ticket.jobs})) and not self.record.untested:
                ended = Ended(0, text.merged_by_hand(number, skipped))
                await self._db.run(_end_batch, self._repo_id, self.record, ended, self._context.now())
                self.record = replace(self.record, untested=ended.untested)

    async def _awaits_export(self) -> bool:
        """Tell whether the public tip lacks an earlier import, which every candidate must be built on."""
        imported = (
            await self._db.run(landings.in_state, self._repo_id, ["imported"]) if self._mirrored else ()
        )
        return any(landing.base == self._base for _, landing in imported)

    async def _lets_export_go_first(self, seen: QueueEvaluation) -> bool:
        """Tell whether to act only after the sync, since it has internal commits to export.

        It waits once at each tip, so an export that fails or needs a review holds nothing up.
        """
        plan, tip = seen.plan, seen.branch.tip
        if (
            not (self._mirrored and (plan.start or plan.remove or plan.land))
            or self.record.export_awaited == tip
        ):
            return False
        if waits := await batches.has_unexported_commits(self._mirrored, self._base):
            await self._db.run(store.save, self._repo_id, replace(self.record, export_awaited=tip))
        return waits

    async def hold(self, reason: str, cause: Cause | None = None) -> float | None:
        members = await self.members()
        await self._db.run(clearance.take_back, self._repo_id, members)
        for number, landing in members.items():
            await self._db.run(landings.set_wait_reason, self._repo_id, number, landing, reason, cause)
        return None

    async def _carry_out(self, seen: QueueEvaluation, pause: str) -> float | None:
        plan = seen.plan
        if await self._lets_export_go_first(seen):
            return EXPORT_SECONDS
        for removal in plan.remove:
            if not await self._remove(seen, removal):
                return 0
        requests, refused = await outside.publish(seen, await effects.run_requests(seen))
        self.record = await self._db.run(effects.enter, seen, self.record, requests, pause)
        self._context.wake_workers()
        if refused and plan.land is None:
            return 0
        if plan.land is None:
            return (
                None if plan.wake_at is None else max(0, (plan.wake_at - self._context.now()).total_seconds())
            )
        if (batch := await batches.new_batch(seen, plan.land)) is None:
            raise Unavailable("the candidate that passed no longer merges into the tree that was tested")
        self.record = replace(self.record, batch=batch)
        await self._db.run(store.save, self._repo_id, self.record)
        return await self._land(seen.branch, is_new=True)

    async def _remove(self, seen: QueueEvaluation, removal: Removal) -> bool:
        """Put a member out. False if it had left already, as when someone has merged it by hand."""
        landing, rules = seen.members[removal.number], seen.branch.rulebook.rules
        if not await self.turn.confirm(removal.number, landing, _always):
            return False
        comment = text.removal_comment(removal, self._base, rules.who_may("retest"), self._context.public_url)
        await self._db.run(effects.remove, self._repo_id, landing, removal, comment, self._context.now())
        log.info("left the queue", pull=removal.number, commit=removal.commit, reason=removal.reason)
        return True

    async def _land(self, branch: Branch, is_new: bool = False) -> float | None:
        assert self.record.batch
        if (ended := await batches.land_batch(self.turn, branch, self.record.batch, is_new)) is None:
            return await self.hold(text.AWAITS_EXPORT) if not is_new and await self._awaits_export() else None
        if ended.untested:
            log.warning("the branch is at an untested tree", branch=self._base, reason=ended.untested)
        await self._db.run(_end_batch, self._repo_id, self.record, ended, self._context.now())
        self._context.wake_workers()
        return 0 if ended.landed or not is_new else LAG_SECONDS


def _due_queues(connection: Connection, repo_id: int, now: datetime) -> Mapping[str, QueueRecord]:
    """Return the queues in which something may have to be done. An idle one costs no call to GitHub."""
    effects.cancel_runs_of_leavers(connection, repo_id)
    stored = store.of_repo(connection, repo_id)
    due = {
        base: record
        for base, record in stored.items()
        if not record.is_idle or store.branch_run_ended_since(connection, repo_id, record.decided_at)
    }
    for _, landing in landings.in_queues(connection, repo_id):
        due[landing.base] = stored.get(landing.base) or QueueRecord(landing.base, now)
    return due


async def _step(queue: _Queue) -> float | None:
    try:
        return await queue.step()
    except Lagging as lagging:
        return lagging.again_in
    except SlowFetch:
        # The clone makes this work due again when the commits arrive.
        return None
    except GitError as error:
        raise Unavailable(str(error)) from error


async def run_queues(turn: LandingTurn) -> None:
    """Take each queue one step further. One that fails does not hold up those of other branches."""
    context = turn.context
    due = await context.db.run(_due_queues, context.known.id, context.now())
    context.wake_workers()
    for base, record in due.items() if not turn.lookup.step.reason else ():
        queue = _Queue(turn, record)
        with turn.errors.step("the merge queue", branch=base) as step:
            if (again_in := await _step(queue)) is not None:
                turn.report.retry_in.append(again_in)
        if step.reason:
            await queue.hold(step.reason, step.cause)
    with turn.errors.step("removing the merge queue's branches"):
        if (again_in := await outside.remove_branches(context)) is not None:
            turn.report.retry_in.append(again_in)
