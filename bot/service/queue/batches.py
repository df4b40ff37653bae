"""Lands the members of a candidate that has passed, in order, and compares the branch with what was tested.

The batch is stored before its first member lands, and how far it has come is read from their landings. So
after a restart, or on another replica, it goes on where it stopped.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from bot.mirror import Mirror, MirrorError
from bot.model.queue import BaseChange, Candidate
from bot.model.queue_records import Batch, Ticket
from bot.model.records import ON_THE_BRANCH, Landing
from bot.service.controls import pauses
from bot.service.landing.worker import LandingTurn
from bot.service.pulls import tickets
from bot.service.pulls.lag import Lagging
from bot.service.pulls.snapshot import Evaluation
from bot.service.queue import store
from bot.service.queue.snapshot import Branch, history_of
from bot.service.sync.lookup import Mirrored
from bot.text import queue as text

LAG_SECONDS = 1.0


@dataclass(frozen=True)
class Ended:
    """How a batch ended. `untested` says why the branch is not at a tested tree, if it is not."""

    landed: int
    untested: str = ""


async def new_batch(branch: Branch, candidate: Candidate) -> Batch | None:
    """Work out the trees that the branch will have. None if the last one would not be the tested one."""
    steps = await branch.clone.steps(branch.tip, [commit for _, commit in candidate.heads])
    # Under a mirror, the candidate may predate internal commits that touch none of its members' files.
    is_tested = branch.is_exported or steps[-1].tree == candidate.tree
    if len(steps) <= len(candidate.heads) or not is_tested:
        return None
    return Batch(candidate, branch.tip, tuple(step.tree for step in steps), branch.rulebook.meaning)


async def has_unexported_commits(mirrored: Mirrored, branch: str) -> bool:
    """Tell whether the next sync will move the public branch, by commits that may void a candidate."""
    if await mirrored.context.db.run(pauses.stopping, mirrored.repo.id, "export"):
        return False
    try:
        return bool((await mirrored.run(branch, Mirror.export, dry_run=True)).commits)
    except MirrorError:
        # The sync reports that, and the import decides for itself whether it can go on.
        return False


def _covers(tested: Ticket | None, fresh: Ticket | None) -> bool:
    """Tell whether a candidate that was tested for one ticket has passed all that another asks for."""
    if tested is None or fresh is None:
        return False
    return set(fresh.jobs) <= set(tested.jobs) and fresh.trusted <= tested.trusted


async def _is_as_tested(branch: Branch, batch: Batch, landing: Landing, tip: str, seen: Evaluation) -> bool:
    """Tell whether a fresh decision still fits the batch. The branch must be at `tip`, if one is given."""
    shown = seen.snapshot.pull.base_commit
    if tip and await branch.clone.is_behind(shown, tip):
        raise Lagging(LAG_SECONDS)
    if not _covers(landing.ticket, seen.plan.ticket):
        await branch.clone.context.db.run(tickets.follow, seen)
        return False
    return seen.rulebook.meaning == batch.rules and tip in ("", shown)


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


async def land_batch(turn: LandingTurn, branch: Branch, batch: Batch, is_new: bool) -> Ended | None:
    """Land as much of a batch as may land now. None while it waits for an export or a retry."""
    context, heads, numbers = turn.context, batch.candidate.heads, batch.candidate.numbers
    rows = await context.db.run(store.landings_of, context.known.id, branch.name, heads)
    landed = next((index for index, row in enumerate(rows) if row.state not in ON_THE_BRANCH), len(rows))
    if not (landed or is_new):
        # Nothing has moved, and much may have changed since the plan was made.
        return Ended(0)
    if not landed:
        # A member that turns out not to be ready must not cut the batch short after the first has landed.
        for number, row in zip(numbers[1:], rows[1:], strict=True):
            if not await turn.confirm(number, row, partial(_is_as_tested, branch, batch, row, batch.onto)):
                return Ended(0)
    while True:
        # Imports do not move the public branch, and the exports that do are compared once all are through.
        tip = (
            batch.onto
            if not landed
            else ""
            if branch.is_exported
            else rows[landed - 1].landed_as or branch.tip
        )
        if landed and tip and not await _has_tested_tree(branch, batch, tip, landed):
            return Ended(landed, text.other_tree(numbers[:landed]))
        if landed == len(rows):
            break
        number, row = numbers[landed], rows[landed]
        if all(one.state in ("wanted", "started") for one in rows[landed:]):
            result = await turn.land(number, row, partial(_is_as_tested, branch, batch, row, tip))
            if result is None:
                return None
            rows[landed] = result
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
