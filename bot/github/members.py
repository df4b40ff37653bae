"""Finds out who belongs to an organisation."""

from bot.github.client import Client
from bot.github.errors import Refused
from bot.model.people import Account


async def belongs(client: Client, org: str, account: Account) -> bool:
    """Tell whether an account is a member.

    It is not if `org` is a person, or the App may not read members.
    """
    try:
        found = await client.getitem("orgs/{org}/memberships/{login}", {"org": org, "login": account.login})
    except Refused:
        return False
    return found["state"] == "active" and (found.get("user") or {}).get("id") == account.id
