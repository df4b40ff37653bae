"""Finds the company whose agreement covers someone, outside any pull request."""

from contextlib import suppress

from sqlalchemy import Connection

from bot.github.errors import GitHubError
from bot.model.cla import Agreement, Listing, mail_domain
from bot.model.people import Account
from bot.model.snapshot import Question
from bot.service.cla import companies
from bot.service.pulls import store as pull_store
from bot.service.pulls.memberships import Memberships
from bot.store.database import Database

_PULLS_READ = 5


def _listings(connection: Connection, account: Account) -> tuple[Listing, ...]:
    """Find what may cover an account. Only its commits show which addresses GitHub links to it."""
    pulls = (one.pull for one in pull_store.snapshots_involving(connection, account.id, _PULLS_READ))
    authors = (author for pull in pulls for commit in pull.commits or () for author in commit.authors)
    domains = {mail_domain(one.email) for one in authors if one.account and one.account.id == account.id}
    return companies.concerning_accounts(connection, [account], filter(None, domains))


async def covering_listing(
    db: Database, memberships: Memberships, agreement: Agreement, account: Account
) -> Listing | None:
    """Return a company's listing of the account, of its team, or else of its commits' mail domain."""
    if not agreement.companies:
        return None
    listings = filter(agreement.honours, await db.run(_listings, account))
    for one in sorted(listings, key=lambda one: ("account", "team", "domain").index(one.kind)):
        with suppress(GitHubError):
            in_team = Question("listed", f"{one.name} {one.github_id}", account, fresh=False)
            if one.kind != "team" or await memberships.is_listed(in_team):
                return one
    return None
