"""Reads people's roles inside a pull request's own query, so that confirming an approval costs no call."""

from collections.abc import Sequence

from bot.github.paging import Json
from bot.model.people import Account, Role

MAX_ACCOUNTS = 10


def variables(accounts: Sequence[Account]) -> dict[str, str]:
    return {f"person{index}": account.login for index, account in enumerate(accounts)}


def roles(repository: Json, accounts: Sequence[Account]) -> dict[int, Role]:
    """Return roles by account id. Anyone missing must be asked about, as GitHub may be hiding the list."""
    edges = [
        edge for alias in variables(accounts) for edge in (repository.get(alias) or {}).get("edges") or ()
    ]
    return {
        edge["node"]["databaseId"]: Role[edge["permission"]]
        for edge in edges
        if edge and edge["permission"] in Role.__members__
    }
