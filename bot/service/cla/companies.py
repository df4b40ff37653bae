"""Companies' lists, kept as an append-only history of who added and removed what."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, Connection, and_, bindparam, or_, select

from bot.config.server.agreements import Company, company_domain, is_open_to_all
from bot.config.server.schema import ServerConfig
from bot.github.accounts import profile, team_exists
from bot.github.app import App
from bot.github.client import Client
from bot.github.errors import Gone, Refused
from bot.github.members import belongs
from bot.github.reader import Reader
from bot.model.cla import ListChange, Listing, ListingKind
from bot.model.people import Account
from bot.model.pulls import Pull
from bot.service.cla import rechecks
from bot.store import repos
from bot.store.database import Database, advisory_lock
from bot.store.tables import list_changes as changes

# Each team costs a call to GitHub for each person who has not signed.
LIMITS: dict[ListingKind, int] = {"account": 10_000, "team": 10, "domain": 100}
MAX_CHANGES_AN_HOUR = 300
_ALL = select(changes.c.change).order_by(changes.c.serial)
_CONCERNING = _ALL.where(
    or_(
        changes.c.kind == "team",
        and_(changes.c.kind == "account", changes.c.subject.in_(bindparam("ids", expanding=True))),
        and_(changes.c.kind == "domain", changes.c.subject.in_(bindparam("domains", expanding=True))),
    )
)


def _in_time_order(found: Iterable[ListChange]) -> list[ListChange]:
    return sorted(found, key=lambda change: change.at)


def history(connection: Connection, *conditions: ColumnElement[Any]) -> list[ListChange]:
    return _in_time_order(connection.scalars(_ALL.where(*conditions)))


def history_of(connection: Connection, agreement: str, company: str) -> list[ListChange]:
    return history(connection, changes.c.agreement == agreement, changes.c.company == company)


def current(past: Iterable[ListChange]) -> list[ListChange]:
    """Reduce a list's history to the additions that have not been removed since."""
    last = {
        (one.listing.agreement, one.listing.company, one.listing.kind, one.listing.subject): one
        for one in past
    }
    return [one for one in last.values() if one.action == "add"]


def concerning(connection: Connection, pull: Pull) -> tuple[Listing, ...]:
    """Find the listings that may cover someone in this pull request."""
    return concerning_accounts(connection, pull.people(), rechecks.linked_domains(pull))


def concerning_accounts(
    connection: Connection, accounts: Iterable[Account], domains: Iterable[str] = ()
) -> tuple[Listing, ...]:
    """Find the listings of these accounts and domains, and those of every team."""
    ids = sorted({str(account.id) for account in accounts})
    # A free-mail domain may have been imported, or listed before it was known as one.
    owned = sorted(one for one in domains if not is_open_to_all(one))
    found = connection.scalars(_CONCERNING, {"ids": ids, "domains": owned})
    return tuple(one.listing for one in current(_in_time_order(found)))


def _key(listing: Listing) -> dict[str, str]:
    return {name: getattr(listing, name) for name in ("agreement", "company", "kind", "subject")}


def _append(connection: Connection, change: ListChange) -> None:
    connection.execute(changes.insert().values(id=change.id, change=change, **_key(change.listing)))


def record(connection: Connection, change: ListChange) -> bool:
    """Store a change to a list, and queue the pull requests that it may affect. False if it is no change."""
    listing = change.listing
    advisory_lock(connection, f"company {listing.agreement} {listing.company}")
    listed = current(
        history(connection, *(changes.c[name] == value for name, value in _key(listing).items()))
    )
    if any(one.listing == listing for one in listed) if change.action == "add" else not listed:
        return False
    _append(connection, change)
    if listing.kind == "account":
        rechecks.wake_for(connection, ids=[int(listing.subject)])
    elif listing.kind == "domain":
        rechecks.wake_for(connection, domains=[listing.name])
    else:
        rechecks.wake_all(connection)
    return True


def add_imported(connection: Connection, found: Sequence[ListChange]) -> int:
    known = set(connection.scalars(select(changes.c.id)))
    new = {one.id: one for one in found if one.id not in known}
    for change in new.values():
        _append(connection, change)
    if new:
        rechecks.wake_all(connection)
    return len(new)


_LOGIN = re.compile(r"[A-Za-z0-9][\w-]{0,38}(\[bot\])?", re.ASCII)
_TEAM = re.compile(r"[\w-]{1,39}/[\w-][\w.-]{0,99}", re.ASCII)


class NotListable(Exception):
    """An account, team or domain cannot be added to a list. The message tells the manager why."""


def check_limits(past: Sequence[ListChange], kind: ListingKind, now: datetime) -> None:
    """Raise NotListable if a list with this history is full, or has changed too often in the last hour."""
    if sum(one.listing.kind == kind for one in current(past)) >= LIMITS[kind]:
        raise NotListable(f"A list holds at most {LIMITS[kind]:,} {kind}s. Remove one first.")
    if sum((now - one.at).total_seconds() < 3600 for one in past) >= MAX_CHANGES_AN_HOUR:
        raise NotListable(f"A list takes {MAX_CHANGES_AN_HOUR} changes an hour. Add the rest later.")


async def _any_client(db: Database, app: App) -> Client | None:
    """Get a client for looking up accounts, which any served installation can do."""
    for known in await db.run(repos.active):
        with suppress(Gone):
            await app.token(known.installation)
            return app.client(known.installation)
    return None


async def _members_client(members_app: App, org: str) -> Client | None:
    """Get the client that can read an organisation's teams: its own installation's, served or not."""
    with suppress(Gone, Refused):
        if installation := await members_app.installation_on(org):
            await members_app.token(installation)
            return members_app.client(installation)
    return None


async def in_listed_team(members_app: App, account: Account, team: str, org_id: int) -> bool:
    org = team.partition("/")[0]
    try:
        client = await _members_client(members_app, org)
        if client is None or not await Reader(client, org, own_app=0).is_member(account, team):
            return False
    except (Gone, Refused):
        return False
    # The organisation's name may have passed to a stranger since the team was listed.
    found = await profile(client, org)
    return found is not None and found.account.id == org_id


async def _account(db: Database, app: App, login: str) -> tuple[str, int]:
    if not _LOGIN.fullmatch(login):
        raise NotListable("Write a GitHub login, such as octocat.")
    if (client := await _any_client(db, app)) is None:
        raise NotListable("The App is not installed anywhere yet, so it cannot look up accounts.")
    if (found := await profile(client, login)) is None:
        raise NotListable(f"GitHub has no account called {login}.")
    if found.is_organisation:
        raise NotListable(f"{login} is an organisation. List one of its teams instead.")
    return found.account.login, found.account.id


async def _team(members_app: App, team: str, manager: Account) -> tuple[str, int]:
    if not _TEAM.fullmatch(team):
        raise NotListable("Write a team as organisation/team-slug.")
    org = team.partition("/")[0]
    client = await _members_client(members_app, org)
    # Otherwise a manager could learn of another organisation's teams, and who is in them.
    if client is None or not await belongs(client, org, manager):
        raise NotListable(f"To list a team, you must belong to {org}, and this App must be installed there.")
    if (found := await profile(client, org)) is None or not await team_exists(client, team):
        raise NotListable(f"GitHub shows no team called {team}.")
    return team, found.account.id


def _domain(company: Company, typed: str) -> str:
    try:
        domain = company_domain(typed)
    except ValueError as error:
        raise NotListable(f"That domain cannot be listed: {error}.") from None
    if company.domains is not None and domain not in company.domains:
        raise NotListable(f"The operator allows these domains only: {', '.join(company.domains) or 'none'}.")
    return domain


async def listing_for(
    db: Database,
    config: ServerConfig,
    app: App,
    members_app: App,
    agreement: str,
    company: str,
    kind: ListingKind,
    typed: str,
    manager: Account,
) -> Listing:
    """Check what a manager typed, and make a listing of it. Raises NotListable or GitHubError."""
    name = typed.strip().removeprefix("@")
    if kind == "domain":
        settings = config.agreements[agreement].companies[company]
        return Listing(agreement, company, kind, _domain(settings, name))
    found = await (
        _account(db, app, name) if kind == "account" else _team(members_app, name.lower(), manager)
    )
    return Listing(agreement, company, kind, *found)
