"""Everything that exists on one server, and how to look it up."""

import functools
import itertools
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from bot.demo.github.records import Account, App, Event, Installation, Project, Pull, Repo, Team

_NOREPLY = re.compile(r"(?:(\d+)\+)?([^@+]+)@users\.noreply\.github\.com")


@functools.lru_cache(maxsize=1024)
def iso(seconds: float | None) -> str | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(eq=False)
class World:
    root: Path
    clock: Callable[[], float]
    enterprise: bool
    url: str = ""
    accounts: list[Account] = field(default_factory=list)
    teams: list[Team] = field(default_factory=list)
    apps: list[App] = field(default_factory=list)
    installations: list[Installation] = field(default_factory=list)
    repos: list[Repo] = field(default_factory=list)
    projects: list[Project] = field(default_factory=list)
    # For each code of the manifest flow, a function that registers its App, or returns None if expired.
    manifest_codes: dict[str, Callable[[], App | None]] = field(default_factory=dict)
    # How far the time of credentials, rate limits and the Date header is ahead of this machine's.
    skew: float = 0
    former_names: dict[str, Repo] = field(default_factory=dict)
    _ids: "itertools.count[int]" = field(default_factory=lambda: itertools.count(1_000_001))

    @property
    def api_url(self) -> str:
        return f"{self.url}/api/v3" if self.enterprise else self.url

    def now(self) -> int:
        return int(self.clock())

    def real_time(self) -> float:
        return time.time() + self.skew

    def new_id(self) -> int:
        return next(self._ids)

    def add_account(self, login: str, kind: str) -> Account:
        if self.account(login):
            raise ValueError(f"the login {login!r} is taken")
        account = Account(self.new_id(), login, kind, self.now())
        account.email = account.noreply if kind == "Bot" else self._unused_email(account)
        self.accounts.append(account)
        return account

    def _unused_email(self, account: Account) -> str:
        """Choose an e-mail address. A reused login gets a new one, as its first owner keeps the old."""
        email = f"{account.login}@example.com"
        return f"{account.login}.{account.id}@example.com" if self.account_by_email(email) else email

    def account(self, login: str) -> Account | None:
        return next((each for each in self.accounts if each.login.lower() == login.lower()), None)

    def account_by_email(self, email: str) -> Account | None:
        people = [account for account in self.accounts if account.type != "Organization"]
        if match := _NOREPLY.fullmatch(email.lower()):
            if match[1]:
                return next((person for person in people if str(person.id) == match[1]), None)
            return next((person for person in people if person.login.lower() == match[2]), None)
        return next((person for person in people if person.email.lower() == email.lower()), None)

    def repo(self, full_name: str) -> Repo | None:
        return next((repo for repo in self.repos if repo.full_name.lower() == full_name.lower()), None)

    def team(self, org: Account | None, slug: str) -> Team | None:
        return next(
            (team for team in self.teams if team.org is org and team.slug.lower() == slug.lower()), None
        )

    def is_member(self, org: Account | None, account: Account | None) -> bool:
        return any(team.org is org and account in team.members for team in self.teams)

    def installations_on(self, repo: Repo) -> list[Installation]:
        return [each for each in self.installations if each.covers(repo) and each.suspended_at is None]

    def association(self, repo: Repo, account: Account) -> str:
        if account is repo.owner:
            return "OWNER"
        if self.is_member(repo.owner, account):
            return "MEMBER"
        if account in repo.roles:
            return "COLLABORATOR"
        landed = any(pull.author is account and pull.merge_commit for pull in repo.pulls.values())
        return "CONTRIBUTOR" if landed else "NONE"

    def record(self, pull: Pull, kind: str, actor: Account, **detail: Any) -> None:
        pull.updated_at = self.now()
        pull.timeline.append(Event(self.new_id(), kind, actor, pull.updated_at, detail))
