"""Runs shadow mode for a pull request: decides as if live, on its own records, and only takes notes."""

import asyncio
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.config.rules.schema import Rules
from bot.model.decisions.trust import is_about_rights
from bot.model.modes import FEATURES, EffectiveModes, Feature
from bot.model.plan import Plan
from bot.model.records import Landing
from bot.model.shadow import Comparison, Memory, Observation, PlannedAction, SimulatedAction
from bot.model.snapshot import Snapshot
from bot.policy.decide import decide
from bot.policy.shadow import comparison, steps
from bot.service.pulls import summary
from bot.service.pulls.memberships import Memberships
from bot.service.pulls.snapshot import Evaluation, completed, settle
from bot.service.runtime.context import RepoContext
from bot.service.runtime.rules import Rulebook, trial_rules
from bot.service.shadow import store as shadow_store
from bot.store import work_queue

MAX_SIMULATED_ACTIONS = 100


@dataclass(frozen=True)
class Shadow:
    """The result of simulating one pull request."""

    snapshot: Snapshot
    rulebook: Rulebook
    plan: Plan
    memory: Memory
    once: dict[str, PlannedAction]
    unread: tuple[str, ...]


def _first_memory(snapshot: Snapshot, since: datetime) -> Memory:
    """Start the shadow's records from what was really decided before shadow mode began."""
    records = snapshot.records
    return Memory(tuple(one for one in records.rulings if one.at < since), records.grants, records.holds)


def _remembering(snapshot: Snapshot, memory: Memory) -> Snapshot:
    return replace(snapshot, records=replace(snapshot.records, **vars(memory)))


def as_if_live(snapshot: Snapshot, modes: EffectiveModes, since: datetime, memory: Memory) -> Snapshot:
    """Return the snapshot as it would be had the features in shadow been live, with the shadow's records."""
    records = replace(snapshot.records, live_since=max(since, snapshot.records.live_since), restore=None)
    return _remembering(
        replace(snapshot, records=records, dormant=modes.features("off"), went_live={}), memory
    )


def _after(memory: Memory, plan: Plan) -> Memory:
    entries = plan.entries
    return Memory(
        (*memory.rulings, *entries.rulings),
        (*(one for one in memory.grants if one.id not in entries.revoked), *entries.grants),
        (*(one for one in memory.holds if one.act not in entries.lifted), *entries.holds),
    )


async def simulate(
    context: RepoContext, memberships: Memberships, seen: Evaluation, since: datetime, memory: Memory | None
) -> Shadow:
    """Decide as if the features in shadow were live, and store nothing.

    A closed or merged pull request is judged as if it were still open.
    """
    snapshot, trial = seen.snapshot, await trial_rules(context, seen.snapshot.repo)
    rulebook, memory = trial or seen.rulebook, memory or _first_memory(snapshot, since)
    if trial:
        snapshot = replace(snapshot, rule_problems=trial.problems, proposal=None)
    if trial or snapshot.pull.state != "open":
        pull, owners = await completed(context, snapshot.repo, replace(snapshot.pull, state="open"), rulebook)
        snapshot = replace(snapshot, pull=pull, codeowners=owners)
    snapshot = as_if_live(snapshot, seen.modes, since, memory)
    snapshot, plan, unread = await settle(context, memberships, snapshot, rulebook.rules)
    once, memory = steps.permissions(rulebook.rules, plan) | steps.one_time(plan), _after(memory, plan)
    if plan.entries.errands:
        # That plan assumed that its outbox items would be sent, and in shadow they never are.
        plan = await asyncio.to_thread(decide, _remembering(snapshot, memory), rulebook.rules)
    return Shadow(snapshot, rulebook, plan, memory, once, unread)


async def _first_steps(
    context: RepoContext,
    memberships: Memberships,
    seen: Evaluation,
    shadow: Shadow,
    going: Collection[Feature],
) -> tuple[list[PlannedAction], tuple[str, ...]]:
    """Return the actions that going live would take first, and what could not be read.

    This uses the repository's own rules and the real records, as going live would.
    """
    snapshot, rules, records = seen.snapshot, seen.rulebook.rules, seen.snapshot.records
    # The preview borrows what the shadow has read of rights, to save asking GitHub. It is never stored.
    records = replace(
        records,
        rulings=(*(one for one in shadow.memory.rulings if is_about_rights(one)), *records.rulings),
        grants=(*(one for one in shadow.memory.grants if one.source == "trust"), *records.grants),
    )
    snapshot = replace(
        snapshot,
        records=records,
        answers=shadow.snapshot.answers,
        dormant=tuple(one for one in snapshot.dormant if one not in going),
        went_live=snapshot.went_live | dict.fromkeys(going, snapshot.now + timedelta(seconds=1)),
    )
    snapshot, plan, unread = await settle(context, memberships, snapshot, rules)
    found = [*steps.writes(snapshot, rules, plan), *steps.one_time(plan).values()]
    return [step for step in found if step.feature in going], unread


def _left_behind(seen: Evaluation, shadow: Shadow, rules: Rules) -> list[PlannedAction]:
    """Return the permissions given in shadow, which people must give again after going live.

    Holds are left out, since a hold counts whenever it was made.
    """
    pull = seen.snapshot.pull
    grants = [one for one in shadow.memory.grants if one.source != "trust" and one.commit == pull.head]
    return [steps.of_grant(rules, one) for one in grants]


def _comparisons(
    seen: Evaluation, shadow: Shadow, since: datetime, last: Observation | None
) -> list[Comparison]:
    pull = seen.snapshot.pull
    found = comparison.compare(
        pull,
        shadow.rulebook.rules,
        shadow.plan,
        shadow.memory.rulings,
        jobs_run=seen.modes.is_live("jobs"),
        from_start=pull.created_at >= since,
    )
    if pull.state == "open" or last is None or last.head != pull.head:
        return found
    # Labels come off as a pull request ends, which is no disagreement.
    labels = [one for one in last.comparisons if one.subject.startswith(comparison.LABEL)]
    return labels + [one for one in found if not one.subject.startswith(comparison.LABEL)]


def with_simulated_actions(
    last: Observation | None, once: Mapping[str, PlannedAction], modes: EffectiveModes, now: datetime
) -> tuple[SimulatedAction, ...]:
    """Add the new one-time actions of features in shadow to those that were recorded before."""
    actions = {action.id: action for action in last.deeds} if last else {}
    for id, step in once.items():
        if modes.mode(step.feature) == "shadow":
            actions.setdefault(id, SimulatedAction(id, now, step))
    return tuple(actions.values())[-MAX_SIMULATED_ACTIONS:]


def _queued(shadow: Shadow, last: Observation | None) -> Landing | None:
    pull, plan = shadow.snapshot.pull, shadow.plan
    if not (plan.ready and plan.ticket):
        return None
    since = last.queued.at if last and last.queued and last.head == pull.head else shadow.snapshot.now
    return Landing(pull.head, pull.base, "wanted", since, ticket=plan.ticket)


def _store(connection: Connection, seen: Evaluation, shadow: Shadow, observation: Observation) -> None:
    shadow_store.save(connection, seen.snapshot.repo.id, observation, shadow.memory)
    if seen.snapshot.dormant == FEATURES:
        summary.note(connection, replace(shadow.snapshot, pull=seen.snapshot.pull), shadow.plan, shadow=True)


async def observe(context: RepoContext, memberships: Memberships, seen: Evaluation) -> Shadow | None:
    """Simulate a pull request, and store the observation.

    Return None if no feature is in shadow, or the pull request had already ended.
    """
    snapshot, modes, pull, db = seen.snapshot, seen.modes, seen.snapshot.pull, context.db
    if (since := modes.shadow_since) is None or (pull.state != "open" and not (seen.seen and seen.seen.open)):
        return None
    last, memory = await db.run(shadow_store.find, snapshot.repo.id, pull.number)
    shadow = await simulate(context, memberships, seen, since, memory if last else None)
    in_shadow = modes.features("shadow")
    observation = Observation(
        pull.number,
        pull.title,
        pull.url,
        pull.head,
        pull.state,
        snapshot.now,
        tuple(one for one in _comparisons(seen, shadow, since, last) if one.feature in in_shadow),
        with_simulated_actions(last, shadow.once, modes, snapshot.now),
        problem=str(shadow.rulebook.problems[0]) if shadow.rulebook.problems else "",
    )
    if pull.state == "open":
        first, unread = await _first_steps(context, memberships, seen, shadow, in_shadow)
        shadow = replace(shadow, unread=(*shadow.unread, *unread))
        observation = replace(
            observation,
            queued=_queued(shadow, last) if "landing" in in_shadow else None,
            first_steps=tuple(first),
            rules=seen.rulebook.identity,
            previewed=() if unread or seen.unread else in_shadow,
            left_behind=tuple(_left_behind(seen, shadow, shadow.rulebook.rules)),
        )
    await db.run(_store, seen, shadow, observation)
    if observation.queued or (last and last.queued):
        await db.run(work_queue.make_due, work_queue.Key("land", snapshot.repo.id))
    return shadow
