"""Lands the members of a candidate that has passed, in order, and compares the branch with what was tested.

The batch is stored before its first member lands, and how far it has come is read from their landings. So
after a restart, or on another replica, it goes on where it stopped.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from bot.git import GitError
from bot.github.errors import RateLimited, Unavailable
from bot.mirror import Mirror, MirrorError
from bot.model.queue.decision import BaseChange, Candidate
from bot.model.queue.records import Batch, Ticket
from bot.model.records import ON_THE_BRANCH, Landing
from bot.policy.runs.quarantines import first_expiry
from bot.service.controls import pauses
from bot.service.landing.worker import IsTested, LandingTurn
from bot.service.pulls import tickets
from bot.service.pulls.lag import Lagging
from bot.service.pulls.snapshot import Evaluation
from bot.service.queue import clearance, store
from bot.service.queue.snapshot import Branch, QueueEvaluation, history_of
from bot.service.sync.lookup import Mirrored
from bot.text.queue import members as text

LAG_SECONDS = 1.0
MORE_READS = 3
LONGEST_LAG = timedelta(minutes=2)
"""For this long after a landing, an older tip is taken for GitHub's lag, and not for a forced push."""


@dataclass(frozen=True)
class Ended:
    """How a batch ended. `untested` says why the branch is not at a tested tree, if it is not."""

    landed: int
    untested: str = ""


async def new_batch(seen: QueueEvaluation, candidate: Candidate) -> Batch | None:
    """Work out the trees that the branch will have. None if the last one would not be the tested one."""
    branch = seen.branch
    steps = await branch.clone.steps(branch.tip, [commit for _, commit in candidate.heads])
    # Under a mirror, the candidate may predate internal commits that touch none of its members' files.
    is_tested = branch.is_exported or steps[-1].tree == candidate.tree
    if len(steps) <= len(candidate.heads) or not is_tested:
        return None
    trees, held = tuple(step.tree for step in steps), tuple(map(seen.ticket, candidate.numbers))
    results = ((run.job, run.result) for run in seen.snapshot.runs if run.id in candidate.runs)
    expires_at = first_expiry(branch.rulebook.rules, results)
    return Batch(candidate, branch.tip, trees, branch.rulebook.meaning, held, expires_at)


async def has_unexported_commits(mirrored: Mirrored, branch: str) -> bool:
    """Tell whether the next sync will move the public branch, by commits that may void a candidate."""
    if await mirrored.context.db.run(pauses.stopping, mirrored.repo.id, "export"):
        return False
    try:
        return bool((await mirrored.run(branch, Mirror.export, dry_run=True)).commits)
    except MirrorError:
        # The sync reports that, and the import decides for itself whether it can go on.
        return False


def _covers(tested: Ticket, fresh: Ticket | None) -> bool:
    """Tell whether a candidate that was tested for one ticket has passed all that another asks for."""
    if fresh is None or fresh.trusted > tested.trusted:
        return False
    return set(fresh.jobs) <= set(tested.jobs) and set(fresh.overridden) >= set(tested.overridden)


async def require_landing(branch: Branch, shown: str, last: Landing) -> None:
    """Raise Lagging if GitHub's API shows the branch as it was before a landing of the last minutes."""
    if last.landed_as and branch.clone.context.now() - last.at < LONGEST_LAG:
        try:
            is_behind = await branch.clone.is_behind(shown, last.landed_as)
        except GitError as error:
            raise Unavailable(str(error)) from error
        if is_behind:
            raise Lagging(LAG_SECONDS)


def _tip_after(branch: Branch, batch: Batch, landed: Sequence[Landing]) -> str:
    """Return the branch's tip once these members have landed. Nothing if it waits for their export."""
    if not landed:
        return batch.onto
    return "" if branch.is_exported else landed[-1].landed_as or branch.tip


async def _is_as_tested(
    branch: Branch, batch: Batch, index: int, landed: Sequence[Landing], seen: Evaluation
) -> bool:
    """Tell whether a fresh decision on a member still fits the batch, of which these have landed."""
    shown, tip = seen.snapshot.pull.base_commit, _tip_after(branch, batch, landed)
    if landed and tip:
        await require_landing(branch, shown, landed[-1])
    if not _covers(batch.tickets[index], seen.plan.ticket):
        await branch.clone.context.db.run(tickets.follow, seen)
        return False
    has_expired = batch.expires_at is not None and batch.expires_at <= seen.snapshot.now
    return seen.rulebook.meaning == batch.rules and tip in ("", shown) and not has_expired


async def _may_land(
    branch: Branch, batch: Batch, index: int, rows: Sequence[Landing], seen: Evaluation
) -> bool:
    """Tell whether the member whose turn it is may land. Raises Lagging until its check says so."""
    is_tested = await _is_as_tested(branch, batch, index, rows[:index], seen)
    # An import needs no check, and a green one would only let GitHub merge on the exported branch.
    if is_tested and not branch.is_exported:
        await clearance.require_green_check(branch.clone.context, seen, rows[index])
    return is_tested


async def _merges_as_tested(branch: Branch, batch: Batch, index: int, tip: str) -> bool:
    """Tell whether a member merges into the real tip as it did into the candidate.

    It may not if it shares commits with one ahead of it, since a squash or a rebase has rewritten those.
    """
    steps = await branch.clone.steps(tip, [batch.candidate.heads[index][1]])
    return [step.tree for step in steps[1:]] == [batch.trees[index + 1]]


def _unexplained(
    differing: Sequence[str] | None, own: Sequence[str] | None, changes: Sequence[BaseChange]
) -> bool:
    """Tell whether an exported tree differs from the tested one by more than internal commits elsewhere."""
    if differing is None or own is None:
        return True
    internal = {path for change in changes if change.internal for path in change.files or ()}
    return any(path in own or path not in internal for path in differing)


async def _has_tested_tree(branch: Branch, batch: Batch, tip: str, landed: int) -> bool:
    clone, expected = branch.clone, batch.trees[landed]
    if (tree := await clone.tree(tip)) == expected or not branch.is_exported:
        return tree == expected
    await clone.steps(batch.onto, [commit for _, commit in batch.candidate.heads])
    history = await history_of(branch)
    commits = [change.commit for change in history]
    since = history[commits.index(batch.onto) + 1 :] if batch.onto in commits else history
    return not _unexplained(
        await clone.paths(expected, tree), await clone.paths(batch.trees[0], expected), since
    )


async def _confirm(turn: LandingTurn, number: int, row: Landing, is_tested: IsTested) -> bool:
    """Confirm a member, and read it again if a call fails.

    A failure starts the batch over, so while some calls fail, a long batch would never get through them all.
    """
    for _ in range(MORE_READS):
        try:
            return await turn.confirm(number, row, is_tested)
        except RateLimited:
            raise
        except Unavailable:
            continue
    return await turn.confirm(number, row, is_tested)


async def _rest_is_ready(turn: LandingTurn, branch: Branch, batch: Batch, rows: Sequence[Landing]) -> bool:
    """Decide all but the first member afresh, so that none cuts the batch short once that has landed."""
    for index in range(1, len(rows)):
        is_tested = partial(_is_as_tested, branch, batch, index, ())
        if not await _confirm(turn, batch.candidate.numbers[index], rows[index], is_tested):
            return False
    return True


async def land_batch(turn: LandingTurn, branch: Branch, batch: Batch, is_new: bool) -> Ended | None:
    """Land as much of a batch as may land now. None while it waits for an export or a retry."""
    context, heads, numbers = turn.context, batch.candidate.heads, batch.candidate.numbers
    rows = await context.db.run(store.landings_of, context.known.id, branch.name, heads)
    landed = next((index for index, row in enumerate(rows) if row.state not in ON_THE_BRANCH), len(rows))
    if not (landed or is_new):
        # Nothing has moved, and much may have changed since the plan was made.
        return Ended(0)
    if not (landed or await _rest_is_ready(turn, branch, batch, rows)):
        return Ended(0)
    has_just_merged = False
    while True:
        tip = _tip_after(branch, batch, rows[:landed])
        if landed and tip and not await _has_tested_tree(branch, batch, tip, landed):
            return Ended(landed, text.other_tree(numbers[:landed]))
        if landed == len(rows):
            break
        fits = not (landed and tip) or await _merges_as_tested(branch, batch, landed, tip)
        if fits and all(one.state in ("wanted", "started") for one in rows[landed:]):
            if has_just_merged and branch.rulebook.rules.land.check and not branch.is_exported:
                await clearance.clear_next(context, numbers[landed], rows[landed], batch.tickets[landed])
            result = await turn.land(
                numbers[landed], rows[landed], partial(_may_land, branch, batch, landed, rows)
            )
            if result is None:
                return None
            rows[landed], has_just_merged = result, bool(result.landed_on and result.landed_as)
        if rows[landed].state not in ON_THE_BRANCH:
            return Ended(landed, text.cut_short(numbers[:landed], numbers[landed:]) if landed else "")
        landed += 1
    if branch.is_exported:
        if any(row.state == "imported" for row in rows):
            return None
        tip = rows[-1].landed_as or branch.tip
        if not await _has_tested_tree(branch, batch, tip, landed):
            return Ended(landed, text.other_tree(numbers))
    return Ended(landed)
