"""The default branch while jobs are in shadow: which runs would have started, after landing and on time."""

from datetime import datetime

from sqlalchemy import Connection

from bot.model.modes import Standing
from bot.model.pulls import Repo
from bot.model.records import Ruling
from bot.model.shadow import Memory, Observation, Step
from bot.service import branch_plan
from bot.service.context import Visit
from bot.service.rulebook import Rulebook, trial_rules
from bot.service.shadow import with_deeds
from bot.store import observations, runs
from bot.store.branch_records import NO_PULL


async def observe(visit: Visit, repo: Repo, book: Rulebook, standing: Standing) -> datetime | None:
    """Gives the next slot of a schedule."""
    followed, now = await trial_rules(visit, repo) or book, visit.service.now()
    jobs = {} if followed.problems else followed.rules.all_jobs

    def note(connection: Connection) -> datetime | None:
        last, memory = observations.find(connection, repo.id, NO_PULL)
        on_tip = runs.on_branch_commit(connection, repo.id, repo.default_commit)
        timetable = branch_plan.on_schedule(repo, jobs, {one.id: one.at for one in memory.rulings}, (), now)
        once = {
            request.id: Step("jobs", "run", f"{request.job} ({request.trigger}, {request.commit[:7]})")
            for request in (*branch_plan.after_landing(repo, jobs, on_tip), *timetable.requests)
        }
        owed = [] if book.problems else branch_plan.after_landing(repo, book.rules.all_jobs, on_tip)
        seen = Observation(
            NO_PULL,
            repo.default_branch,
            repo.url,
            repo.default_commit,
            "open",
            now,
            deeds=with_deeds(last, once, standing, now),
            first_steps=tuple(Step("jobs", "run", request.job) for request in owed),
            previewed=standing.features("shadow"),
        )
        marks = tuple(Ruling(id, "scheduled", at) for id, at in timetable.marks.items())
        observations.save(connection, repo.id, seen, Memory(marks))
        return timetable.next_slot

    return await visit.service.db.run(note)
