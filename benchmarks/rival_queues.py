"""Two merge queues of other designs, for `merge_queue.py` to compare with.

Both are models of the published idea, and neither is that project's code. Like Pullwright's queue, they run
only the jobs that apply, and stop a candidate's other jobs when one fails. Unlike it, they make no use of a
pull request's own run, and throw a member out at its first failure.
"""

from bot.config.rules.schema import Rules
from bot.model.queue.decision import Candidate, Merge, QueuePlan, QueueSnapshot, Removal, WantedRun

ZUUL_WINDOW = 20


def _pipeline(snapshot: QueueSnapshot, window: int) -> QueuePlan:
    """Test each of the first members on top of those ahead of it that have not failed."""
    start, kept, remove, land = list[WantedRun](), set[str](), list[Removal](), None
    ahead: list[tuple[int, str]] = []
    for member in sorted(snapshot.members, key=lambda member: (member.ready_at, member.number))[:window]:
        heads = (*ahead, member.head)
        merge = Merge(snapshot.tip, tuple(commit for _, commit in heads))
        if merge not in snapshot.merges:
            return QueuePlan(questions=(merge,))
        candidate = Candidate(snapshot.tip, heads, snapshot.merges[merge].tree or "", member.trusted)
        runs = [run for run in snapshot.runs if run.by_queue and run.tree == candidate.tree]
        latest = {run.job: run for run in runs if run.created_at >= member.ready_at and not run.cancelled}
        ended = [run for run in latest.values() if run.result]
        if failed := [run for run in ended if run.result and run.result.conclusion != "success"]:
            if not ahead:
                remove.append(Removal(member.number, member.commit, "failed", failed[0].job, failed[0].id))
            continue
        if not ahead and len(ended) == len(member.jobs):
            land = candidate
        kept.update(run.id for run in latest.values())
        for job in member.jobs:
            if job not in latest:
                start.append(WantedRun(f"{candidate.tree} {job} {len(runs)}", job, candidate))
        ahead.append(member.head)
    stale = [run.id for run in snapshot.runs if run.by_queue and not run.result and run.id not in kept]
    return QueuePlan(start=tuple(start), cancel=tuple(stale), land=land, remove=tuple(remove))


def serial(snapshot: QueueSnapshot, _: Rules) -> QueuePlan:
    """One pull request at a time, as in the first bors."""
    return _pipeline(snapshot, 1)


def speculative(snapshot: QueueSnapshot, _: Rules) -> QueuePlan:
    """One run for each pull request, all at once, as in Zuul's dependent pipeline."""
    return _pipeline(snapshot, ZUUL_WINDOW)
