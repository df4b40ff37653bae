"""Records which runs branches and tags would have started while jobs are in shadow mode."""

from dataclasses import replace

from sqlalchemy import Connection

from bot.model.branch import BRANCH_NUMBER, BranchPlan, BranchSnapshot
from bot.model.decisions.runs import ScheduleMark
from bot.model.modes import EffectiveModes
from bot.model.pulls import Repo
from bot.model.runs import RunRequest
from bot.model.shadow import Memory, Observation, PlannedAction
from bot.policy.branches.decide import decide_branch
from bot.service.runs import refs
from bot.service.runs import store as run_store
from bot.service.runtime.context import RepoContext
from bot.service.runtime.rules import Rulebook, trial_rules
from bot.service.shadow import store as shadow_store
from bot.service.shadow.observe import with_simulated_actions


def _decide(snapshot: BranchSnapshot, rulebook: Rulebook) -> BranchPlan:
    return decide_branch(replace(snapshot, rules_are_broken=bool(rulebook.problems)), rulebook.rules)


def _described(run: RunRequest) -> str:
    return f"{run.job} ({run.trigger}{f' {run.place}' if run.ref else ''}, {run.commit[:7]})"


async def observe(
    context: RepoContext, repo: Repo, rulebook: Rulebook, effective: EffectiveModes
) -> BranchPlan:
    """Decide for the branch, and store the plan as an observation. No run starts."""
    followed, now = await trial_rules(context, repo) or rulebook, context.now()
    before = await context.db.run(refs.seen, repo.id)
    facts = await refs.read(context, repo, followed, before, (), None)

    def decide_and_store(connection: Connection) -> BranchPlan:
        last, memory = shadow_store.find(connection, repo.id, BRANCH_NUMBER)
        snapshot = BranchSnapshot(
            now, repo, run_store.on_branch_commit(connection, repo.id, repo.default_commit)
        )
        marks = {} if followed.problems else {one.id: one.at for one in memory.rulings}
        plan = _decide(replace(snapshot, marks=marks, refs=facts), followed)
        if plan.seen != before:
            refs.set_seen(connection, repo.id, plan.seen)
        started = {run.id: PlannedAction("jobs", "run", _described(run)) for run in plan.runs}
        # Going live starts from the rules in force, and from no marks.
        on_going_live = _decide(snapshot, rulebook)
        seen = Observation(
            BRANCH_NUMBER,
            repo.default_branch,
            repo.url,
            repo.default_commit,
            "open",
            now,
            deeds=with_simulated_actions(last, started, effective, now),
            first_steps=tuple(PlannedAction("jobs", "run", run.job) for run in on_going_live.runs),
            rules=rulebook.identity,
            previewed=effective.features("shadow"),
        )
        remembered = tuple(ScheduleMark(id).record(None, at) for id, at in plan.marks.items())
        shadow_store.save(connection, repo.id, seen, Memory(remembered))
        return plan

    return await context.db.run(decide_and_store)
