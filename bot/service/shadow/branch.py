"""The default branch while jobs are in shadow: which runs would have started, after landing and on time."""

from datetime import datetime

from sqlalchemy import Connection

from bot.model.branch import BRANCH_NUMBER
from bot.model.modes import EffectiveModes
from bot.model.pulls import Repo
from bot.model.records import DecisionRecord
from bot.model.shadow import Memory, Observation, PlannedAction
from bot.policy import branch as branch_policy
from bot.service.runs import store as run_store
from bot.service.runtime.context import RepoContext
from bot.service.runtime.rules import Rulebook, trial_rules
from bot.service.shadow import store as shadow_store
from bot.service.shadow.observe import with_simulated_actions


async def observe(
    visit: RepoContext, repo: Repo, book: Rulebook, standing: EffectiveModes
) -> datetime | None:
    """Gives the next slot of a schedule."""
    followed, now = await trial_rules(visit, repo) or book, visit.service.now()
    jobs = {} if followed.problems else followed.rules.all_jobs

    def note(connection: Connection) -> datetime | None:
        last, memory = shadow_store.find(connection, repo.id, BRANCH_NUMBER)
        on_tip = run_store.on_branch_commit(connection, repo.id, repo.default_commit)
        timetable = branch_policy.on_schedule(repo, jobs, {one.id: one.at for one in memory.rulings}, (), now)
        once = {
            request.id: PlannedAction(
                "jobs", "run", f"{request.job} ({request.trigger}, {request.commit[:7]})"
            )
            for request in (*branch_policy.after_landing(repo, jobs, on_tip), *timetable.requests)
        }
        owed = [] if book.problems else branch_policy.after_landing(repo, book.rules.all_jobs, on_tip)
        seen = Observation(
            BRANCH_NUMBER,
            repo.default_branch,
            repo.url,
            repo.default_commit,
            "open",
            now,
            deeds=with_simulated_actions(last, once, standing, now),
            first_steps=tuple(PlannedAction("jobs", "run", request.job) for request in owed),
            previewed=standing.features("shadow"),
        )
        marks = tuple(DecisionRecord(id, "scheduled", at) for id, at in timetable.marks.items())
        shadow_store.save(connection, repo.id, seen, Memory(marks))
        return timetable.next_slot

    return await visit.service.db.run(note)
