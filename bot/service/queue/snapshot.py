"""Evaluates one queue: reads its snapshot, decides, and answers the decision's questions from our clone."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from sqlalchemy import Connection

from bot.config.server.schema import ServerConfig
from bot.github.errors import Gone
from bot.model.pulls import Repo
from bot.model.queue.candidate_branches import CandidateBranch
from bot.model.queue.decision import (
    BaseChange,
    FailedPull,
    Head,
    Member,
    Merge,
    QueuePlan,
    QueuePosition,
    QueueRun,
    QueueSnapshot,
)
from bot.model.queue.records import QueueRecord, Ticket
from bot.model.records import Landing
from bot.model.runs import Run
from bot.policy.queue import decide_queue, outside
from bot.policy.queue.queueing import queue_jobs
from bot.service.queue import store
from bot.service.queue.clone import Clone
from bot.service.runs import store as run_store
from bot.service.runtime.context import RepoContext
from bot.service.runtime.rules import Rulebook, rules_in_force
from bot.store import candidate_branches
from bot.text.runs import was_stopped_by_operator

HISTORY_LENGTH = 100
RECENT = 20


@dataclass(frozen=True)
class Branch:
    """A base branch as GitHub shows it, with the rules in force."""

    clone: Clone
    name: str
    tip: str
    rulebook: Rulebook
    is_exported: bool = False
    """Whether only the mirror's exports move it."""


@dataclass(frozen=True)
class QueueEvaluation:
    """A queue's plan, with all that it was made from."""

    branch: Branch
    members: Mapping[int, Landing]
    snapshot: QueueSnapshot
    plan: QueuePlan
    failed_runs: Mapping[FailedPull, str]
    """For each of the snapshot's failed pull requests, the id of the run that failed."""
    pushed: Sequence[CandidateBranch] = ()
    """The candidates that were pushed for outside systems, oldest first."""

    def ticket(self, number: int) -> Ticket:
        return self.members[number].ticket or Ticket()


async def read_branch(context: RepoContext, name: str, exported: Repo | None = None) -> Branch | None:
    """Read a base branch's tip, and the rules in force. None if there is no such branch.

    If only the mirror moves the branch, `exported` is the repository as this turn's lookup of the mirror read
    it. Exports come later in the turn, so that read still has the default branch's tip.
    """
    if exported and exported.default_branch == name:
        repo, tip = exported, exported.default_commit or None
    else:
        repo, tip = await context.reader.branch(name)
    if repo.id != context.known.id or repo.archived:
        raise Gone(f"{repo.name} is archived, or its name has passed to another repository")
    if tip is None:
        return None
    return Branch(Clone(context, repo), name, tip, await rules_in_force(context, repo), bool(exported))


def _queue_run(run: Run, tree: str, repeatable: bool) -> QueueRun:
    asked = run.request
    is_of_base = asked.trigger == "queue" and not asked.heads
    return QueueRun(
        id=asked.id,
        job=asked.job,
        definition=asked.definition,
        tree=tree,
        base=asked.base_commit or asked.commit,
        heads=asked.heads if run.pull is None else ((run.pull, asked.commit),),
        created_at=run.created_at,
        state=run.state,
        result=run.result,
        ended_at=run.ended_at,
        # Even without secrets, nobody's code but the branch's own has had a say in it.
        trusted=asked.trusted or is_of_base,
        by_queue=asked.trigger == "queue",
        cancelled=run.cancelled is not None,
        repeatable=repeatable,
        stopped_by_operator=was_stopped_by_operator(run),
    )


def _room(config: ServerConfig, ours: Sequence[Run], live: Sequence[Run]) -> tuple[int | None, bool]:
    """Return the free chips in the pools that these runs used, and whether any other run waits there."""
    # A run that is made of shards has no booking of its own.
    pools = {run.booking.pool or (run.placement and run.placement.pool) or "" for run in ours} - {""}
    own = {run.request.id for run in ours if run.request.trigger == "queue"}
    own |= {run.request.id for run in live if run.request.part and run.request.part.parent in own}
    there = [run for run in live if run.booking.pool in pools]
    spare = [
        pool.chips - sum(run.booking.chips for run in there if run.is_admitted and run.booking.pool == name)
        for name in pools
        if (pool := config.pools.get(name)) and pool.chips
    ]
    others_wait = any(run.booking.wait and not run.is_admitted for run in there if run.request.id not in own)
    return max(0, min(spare)) if spare else None, others_wait


async def history_of(branch: Branch) -> tuple[BaseChange, ...]:
    """Read the branch's recent moves. The commits of one rebased pull request make one move."""
    context = branch.clone.context
    landed = await context.db.run(store.landed_as, context.known.id, branch.name, HISTORY_LENGTH)
    by_commit = {landing.landed_as: (number, landing) for number, landing in landed}
    changes: list[BaseChange] = []
    for one in await branch.clone.history(branch.tip, HISTORY_LENGTH):
        head, files = None, one.files
        if found := by_commit.get(one.commit):
            head, earlier = (found[0], found[1].commit), [change.commit for change in changes]
            if (start := found[1].landed_on) in earlier[:-1] and not branch.is_exported:
                del changes[earlier.index(start) + 1 :]
                files = await branch.clone.paths(start, one.commit)
        changes.append(BaseChange(one.commit, one.tree, head, files, branch.is_exported and head is None))
    return tuple(changes)


def _recall(
    connection: Connection, repo_id: int, base: str, heads: set[Head], now: datetime
) -> tuple[list[store.TestedRun], dict[FailedPull, str], tuple[Run, ...]]:
    runs = store.runs_with_trees(connection, repo_id, base, heads)
    return runs, store.failed_pulls(connection, repo_id, base, now), run_store.live(connection)


async def _with_outside_trees(branch: Branch, found: Sequence[store.TestedRun]) -> list[store.TestedRun]:
    """Give a tree to a pull request's own runs in outside systems, where it is certain.

    Such a system may test the commit as it is or merge it first. That is the same only if it has its base.
    """
    jobs, known = branch.rulebook.rules.all_jobs, []
    for one in found:
        asked = one.run.request
        if (
            one.run.pull
            and asked.base_commit == branch.tip
            and asked.job in jobs
            and jobs[asked.job].is_external
        ):
            merged = (await branch.clone.steps(asked.base_commit, [asked.commit]))[-1]
            one = one._replace(tree=merged.tree) if merged.commit == asked.commit else one
        known.append(one)
    return known


async def _members(branch: Branch, waiting: Mapping[int, Landing], one_at_a_time: bool) -> tuple[Member, ...]:
    def lacks_grant(ticket: Ticket) -> bool:
        # Outside checks need only the approval or go-ahead that every member has.
        return not ticket.granted and bool(queue_jobs(branch.rulebook.rules))

    own = await branch.clone.changes(branch.name, branch.tip, [one.commit for one in waiting.values()])
    return tuple(
        Member(
            number,
            landing.commit,
            landing.at,
            ticket.jobs,
            change.files,
            ticket.trusted,
            ticket.prioritised_at,
            # One that had to give up its turn when GitHub refused it could cut a batch short again.
            alone=one_at_a_time or ticket.changes_rules or lacks_grant(ticket) or bool(landing.refused_in),
            overridden=ticket.overridden,
            forked_at=change.forked_at,
        )
        for (number, landing), change in zip(waiting.items(), own, strict=True)
        if (ticket := landing.ticket)
    )


async def _decide(
    branch: Branch, snapshot: QueueSnapshot, recipes: Mapping[str, Merge]
) -> tuple[QueueSnapshot, QueuePlan]:
    while (plan := await asyncio.to_thread(decide_queue, snapshot, branch.rulebook.rules)).questions:
        merges, diffs = await branch.clone.answer(plan.questions, recipes)
        snapshot = replace(snapshot, merges={**snapshot.merges, **merges}, diffs={**snapshot.diffs, **diffs})
    return snapshot, plan


def _cannot_be_the_fix(waiting: Mapping[int, Landing], plan: QueuePlan) -> list[int]:
    """Return the members with no grant for a job that is red on the base. They must not delay a real fix."""
    red = set(plan.base.jobs if plan.base.state == "red" else ())
    return [
        number
        for number, landing in waiting.items()
        if (ticket := landing.ticket) and not (ticket.granted or red <= {*ticket.jobs, *ticket.overridden})
    ]


async def evaluate_queue(
    branch: Branch,
    record: QueueRecord,
    waiting: Mapping[int, Landing],
    *,
    paused: bool = False,
    one_at_a_time: bool = False,
) -> QueueEvaluation:
    """Make the plan for a queue with these members. It stores nothing, and makes no call to GitHub's API."""
    context = branch.clone.context
    members, history = await _members(branch, waiting, one_at_a_time), await history_of(branch)
    # The own run of a pull request that has landed may be all that is known of the tip.
    heads = {member.head for member in members} | {one.head for one in history[-RECENT:] if one.head}
    now = context.now()
    found, failed, live = await context.db.run(_recall, context.known.id, branch.name, heads, now)
    found = await _with_outside_trees(branch, found)
    pushed = await context.db.run(candidate_branches.of_queue, context.known.id, branch.name)
    trees = {change.commit: change.tree for change in history}
    runs = tuple(
        _queue_run(run, tree, repeatable)
        for run, tested, repeatable in found
        if (tree := tested or (trees.get(run.request.commit, "") if run.pull is None else ""))
    )
    elsewhere = [run for one in pushed for run in outside.runs_of(one, branch.rulebook.rules.land.queue)]
    runs = tuple(sorted([*runs, *elsewhere], key=lambda run: run.created_at)) if elsewhere else runs
    spare_chips, others_wait = _room(context.config, [one.run for one in found], live)
    snapshot = QueueSnapshot(
        now,
        branch.tip,
        history[-1].tree,
        members,
        runs,
        history,
        tuple(failed),
        spare_chips,
        others_wait,
        paused,
        tip_is_untested=bool(record.untested),
    )
    recipes = {run.tree: Merge(run.base, tuple(commit for _, commit in run.heads)) for run in runs}
    snapshot, plan = await _decide(branch, snapshot, recipes)
    if barred := _cannot_be_the_fix(waiting, plan):
        others = tuple(member for member in members if member.number not in barred)
        snapshot, plan = await _decide(branch, replace(snapshot, members=others), recipes)
        held = (
            QueuePosition(number, place, "held")
            for place, number in enumerate(barred, len(plan.positions) + 1)
        )
        plan = replace(plan, positions=(*plan.positions, *held))
    return QueueEvaluation(branch, waiting, snapshot, outside.with_links(plan, pushed), failed, pushed)
