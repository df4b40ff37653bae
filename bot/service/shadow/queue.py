"""Records what the merge queues would do while landing is in shadow. No run starts, and nothing lands."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from sqlalchemy import Connection

from bot.model.modes import EffectiveModes
from bot.model.queue.records import QueueRecord
from bot.model.records import Landing
from bot.model.shadow import PlannedAction
from bot.service.queue import effects
from bot.service.queue import store as queue_store
from bot.service.queue.snapshot import QueueEvaluation, evaluate_queue, read_branch
from bot.service.runtime.context import RepoContext
from bot.service.runtime.rules import trial_rules
from bot.service.shadow import store as shadow_store
from bot.service.shadow.observe import with_simulated_actions
from bot.text.queue import members as text


def _actions(seen: QueueEvaluation) -> Iterator[tuple[int, PlannedAction]]:
    base, plan = seen.branch.name, seen.plan
    for wanted in plan.start:
        subject = text.would_run(wanted.job, base, wanted.candidate.numbers)
        yield from ((number, PlannedAction("landing", "run", subject)) for number in wanted.candidate.numbers)
    for removal in plan.remove:
        yield removal.number, PlannedAction("landing", "comment", text.would_remove(removal, base))
    for number in plan.land.numbers if plan.land else ():
        yield number, PlannedAction("landing", "land", text.PASSED_AS_IT_IS)


def _store(connection: Connection, seen: QueueEvaluation, modes: EffectiveModes, now: datetime) -> None:
    repo_id = seen.branch.clone.repo.id
    record = effects.record_after(seen, QueueRecord(seen.branch.name, now, in_shadow=True))
    queue_store.save(connection, repo_id, record)
    for number, action in _actions(seen):
        last, memory = shadow_store.find(connection, repo_id, number)
        if last:
            deeds = with_simulated_actions(last, {f"queue:{last.head}:{action.subject}": action}, modes, now)
            shadow_store.save(connection, repo_id, replace(last, deeds=deeds), memory)


async def observe_queues(context: RepoContext, modes: EffectiveModes) -> None:
    """Decide each queue as if its ready pull requests had joined, and add that to their observations."""
    db, repo_id = context.db, context.known.id
    waiting: defaultdict[str, dict[int, Landing]] = defaultdict(dict)
    for one in await db.run(shadow_store.newest, repo_id, True):
        if one.queued:
            waiting[one.queued.base][one.number] = one.queued
    for base in (await db.run(queue_store.of_repo, repo_id)).keys() - waiting.keys():
        await db.run(queue_store.forget, repo_id, base)
    for base, members in waiting.items():
        if branch := await read_branch(context, base):
            branch = replace(
                branch, rulebook=await trial_rules(context, branch.clone.repo) or branch.rulebook
            )
            seen = await evaluate_queue(branch, QueueRecord(base, context.now()), members)
            await db.run(_store, seen, modes, context.now())
