"""What the page for starting jobs by hand shows, and who may use its buttons."""

from dataclasses import dataclass

from sqlalchemy import Connection

from bot.config.rules.job_inputs import Input
from bot.model.people import Account
from bot.model.refs import ManualStart, StartOutcome
from bot.model.runs import Run
from bot.model.snapshot import Answer
from bot.policy import trust
from bot.policy.branches import manual
from bot.policy.inquiry import Inquiry
from bot.service.dashboard.access import Access
from bot.service.dashboard.heading import RepoHeading, repo_heading
from bot.service.pulls.facts import answer_about_rights
from bot.service.pulls.memberships import Memberships
from bot.service.runs import starts
from bot.service.runs import store as run_store
from bot.service.runtime.context import RepoContexts
from bot.store import repos
from bot.store.database import Database
from bot.store.repos import KnownRepo

SHOWN_STARTS = 10


@dataclass(frozen=True)
class StartRights:
    db: Database
    contexts: RepoContexts
    memberships: Memberships

    async def open_to(self, repo_id: int, account: Account) -> KnownRepo | None:
        """Return the repository if its rules let this account `/test`. GitHub is asked afresh."""
        known = await self.db.run(repos.find, repo_id)
        if known is None or (rules := await self.db.run(starts.stored_rules, repo_id)) is None:
            return None
        context, answers = await self.contexts.open(known), dict[str, Answer]()
        while (allowed := trust.rules_allow(rules, ask := Inquiry(answers), account, "test")) is None:
            for question in ask.open:
                answers[question.key] = await answer_about_rights(context, self.memberships, question)
        return known if allowed else None


@dataclass(frozen=True)
class StartableJob:
    name: str
    checks: list[str]
    accelerators: list[str]
    needs: list[str]
    inputs: dict[str, Input]


@dataclass(frozen=True)
class RecentStart:
    start: ManualStart
    outcome: StartOutcome | None
    runs: list[Run]


@dataclass(frozen=True)
class StartsPage:
    heading: RepoHeading
    jobs: list[StartableJob]
    recent: list[RecentStart]


def _startable(connection: Connection, repo_id: int) -> list[StartableJob]:
    if (rules := starts.stored_rules(connection, repo_id)) is None:
        return []
    return [
        StartableJob(
            name,
            checks,
            list(dict.fromkeys(rules.all_jobs[check].accelerator for check in checks)),
            list(dict.fromkeys(need for check in checks for need in rules.all_jobs[check].needs)),
            dict(manual.inputs_of(rules, checks)),
        )
        for name, checks in manual.startable(rules).items()
    ]


def starts_page(connection: Connection, access: Access) -> StartsPage:
    newest = starts.newest(connection, access.repo.id, SHOWN_STARTS)
    runs = run_store.by_id(connection, [id for _, outcome in newest if outcome for id in outcome.runs])
    recent = [
        RecentStart(start, outcome, [run for run in runs.values() if run.request.start == start.id])
        for start, outcome in newest
    ]
    return StartsPage(repo_heading(connection, access), _startable(connection, access.repo.id), recent)
