"""Finds the company whose agreement covers someone, outside any pull request."""

from contextlib import suppress

from bot.github.errors import GitHubError
from bot.model.cla import Agreement
from bot.model.people import Account
from bot.model.snapshot import Question
from bot.service.cla import companies
from bot.service.pulls.memberships import Memberships
from bot.store.database import Database


async def covering_company(
    db: Database, memberships: Memberships, agreement: Agreement, account: Account
) -> str | None:
    """Return a company that lists the account or its team. A domain covers commits, so it is not tried."""
    if not agreement.companies:
        return None
    listings = filter(agreement.honours, await db.run(companies.concerning_accounts, [account]))
    for one in sorted(listings, key=lambda one: one.kind == "team"):
        with suppress(GitHubError):
            in_team = Question("listed", f"{one.name} {one.github_id}", account, fresh=False)
            if one.kind == "account" or await memberships.is_listed(in_team):
                return one.company
    return None
