"""Reads a repository's quarantines from its stored rules, and follows how the quarantined tests fare."""

from collections.abc import Collection, Iterator
from datetime import datetime
from functools import lru_cache

from sqlalchemy import Connection, delete, select

from bot.config.rules.schema import Rules
from bot.model.digests import digest
from bot.model.flakes import Report, Streak
from bot.model.notices import Notice
from bot.policy.runs import flakes
from bot.service.runtime.stored_rules import rebuild
from bot.store import statements
from bot.store.repos import KnownRepo
from bot.store.tables import test_streaks
from bot.text import flakes as text

_OWN = test_streaks.c
_STREAKS = select(_OWN.test, _OWN.job, _OWN.passes, _OWN.members_only)


@lru_cache(1024)
def _with_quarantines(stored: str) -> Rules | None:
    return rules if (rules := rebuild(stored)) and rules.quarantine else None


def rules_of(known: KnownRepo) -> Rules | None:
    """Return the default branch's last valid rules, if they quarantine anything."""
    return _with_quarantines(known.good_rules) if known.good_rules else None


def count(
    connection: Connection, repo_id: int, report: Report, listed: Collection[str], ran: Collection[str]
) -> None:
    """Lengthen or end the streaks of the quarantined tests that ran, and drop those no longer listed."""
    own = {"repo_id": repo_id, "job": report.job}
    before = {row.test: row.passes for row in connection.execute(_STREAKS.filter_by(**own))}
    if gone := before.keys() - listed:
        connection.execute(delete(test_streaks).filter_by(**own).where(_OWN.test.in_(gone)))
    for test in ran:
        passes = 0 if test in report.failures.tests else before.get(test, 0) + 1
        streak = Streak(test, report.job, passes, report.members_only)
        statements.put(connection, test_streaks, vars(streak) | own)


def with_states(
    connection: Connection, repo_id: int, rules: Rules | None, now: datetime, for_member: bool
) -> list[flakes.Quarantine]:
    if rules is None:
        return []
    streaks = [Streak(*row) for row in connection.execute(_STREAKS.filter_by(repo_id=repo_id))]
    return flakes.quarantines(rules, streaks, now, for_member)


def notices(connection: Connection, known: KnownRepo, now: datetime) -> Iterator[Notice]:
    """Yield a notice for each quarantine that has lapsed, or whose test is healthy again."""
    rules, page = rules_of(known), f"/repos/{known.name}/tests"
    public = {one.test: one.state for one in with_states(connection, known.id, rules, now, False)}
    for one in with_states(connection, known.id, rules, now, True):
        if one.state == "lapsed":
            said = text.lapsed(one.test, one.rule.until)
            yield Notice("quarantine", True, known.id, f"{one.test} until {one.rule.until}", said, page=page)
        elif one.state == "healthy":
            said = text.healthy(one.test, flakes.HEALTHY_AFTER)
            if public[one.test] == "healthy":
                yield Notice("quarantine", True, known.id, one.test, said, page=page)
            else:
                yield Notice("quarantine", True, known.id, f"test {digest(one.test)[:7]}", "", said, page)
