"""What the pages of flaky tests show. Results of members-only jobs are left out for everybody else."""

import asyncio
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime

from sqlalchemy import Connection

from bot.model.flakes import Report
from bot.policy.runs import flakes
from bot.policy.runs.flakes import FlakyTest, Outcome, Quarantine
from bot.service.dashboard.access import Access
from bot.service.dashboard.heading import RepoHeading, repo_heading
from bot.service.dashboard.paging import Page
from bot.service.runs.flakes import history, quarantines
from bot.store import repos
from bot.store.database import Database

PAGE_SIZE = 50
STRIP_LENGTH = 30
Results = list[tuple[Report, Outcome]]


@dataclass(frozen=True)
class _JobHistory:
    reports: list[Report]
    ran: dict[str, set[str]]
    """For each suite, those of the wanted tests that it has."""

    def results(self, test: str) -> Results:
        return [(one, flakes.outcome(one, test)) for one in self.reports if test in self.ran[one.suite]]


@dataclass(frozen=True)
class FlakesPage:
    heading: RepoHeading
    quarantines: list[Quarantine]
    tests: list[tuple[FlakyTest, Results]]
    """One page of the ranking, each test with its newest results."""
    page: Page
    chip_hours: float
    """What all the tests that match have wasted."""


@dataclass(frozen=True)
class HistoryPage:
    heading: RepoHeading
    quarantine: Quarantine | None
    totals: FlakyTest | None
    results: Results
    """Oldest first."""


async def _job_history(db: Database, access: Access, job: str, test: str | None = None) -> _JobHistory:
    """Read a job's history of one test, or else of its flaky ones. The sums leave the database free."""
    reports, suites = await db.run(history.of_job, access.repo.id, job, access.member)
    find = flakes.Finder([test] if test else {name for one in reports for name in one.failures.flaky})
    ran = await asyncio.to_thread(lambda: {digest: find(suite) for digest, suite in suites.items()})
    # Another replica may have pruned a suite between the two reads.
    return _JobHistory([one for one in reports if one.suite in ran], ran)


def _frame(connection: Connection, access: Access, now: datetime) -> tuple[RepoHeading, list[Quarantine]]:
    known = repos.find(connection, access.repo.id)
    rules = quarantines.rules_of(known) if known else None
    found = quarantines.with_states(connection, access.repo.id, rules, now, access.member)
    return repo_heading(connection, access), sorted(
        found, key=lambda one: (one.state == "held", one.rule.until)
    )


def _ranked(tests: Collection[FlakyTest], by_waste: bool) -> Sequence[FlakyTest]:
    def key(one: FlakyTest) -> tuple[float, float, str, str]:
        first, second = (one.chip_hours, one.rate) if by_waste else (one.rate, one.chip_hours)
        return -first, -second, one.test, one.job

    return sorted(tests, key=key)


async def flakes_page(
    db: Database, access: Access, now: datetime, words: str, by_waste: bool, wanted_page: int | None
) -> FlakesPage:
    jobs = {
        job: await _job_history(db, access, job)
        for job in await db.run(history.jobs_with_flakes, access.repo.id)
    }
    heading, quarantined = await db.run(_frame, access, now)

    def rank() -> FlakesPage:
        every = (one for job, own in jobs.items() for one in flakes.flaky_tests(job, own.reports, own.ran))
        found = [one for one in every if words.lower() in f"{one.test}\n{one.job}".lower()]
        page = Page.of(wanted_page, len(found), PAGE_SIZE)
        shown = page.cut_from(_ranked(found, by_waste))
        tests = [(one, jobs[one.job].results(one.test)[-STRIP_LENGTH:]) for one in shown]
        return FlakesPage(heading, quarantined, tests, page, sum(one.chip_hours for one in found))

    return await asyncio.to_thread(rank)


async def history_page(db: Database, access: Access, now: datetime, job: str, test: str) -> HistoryPage:
    own = await _job_history(db, access, job, test)
    heading, quarantined = await db.run(_frame, access, now)
    results = own.results(test)
    totals = flakes.flaky_tests(job, [report for report, _ in results], own.ran)
    return HistoryPage(
        heading,
        next((one for one in quarantined if one.test == test and job in one.jobs), None),
        next((one for one in totals if one.test == test), None),
        results,
    )
