"""Decides which of the App's installations this server works for.

Anyone can install a public App, so only its owner's and those of the accounts that the operator names count.
"""

import asyncio
from collections.abc import Collection
from contextlib import suppress

import cachetools
import structlog

from bot.github.client import Client
from bot.github.errors import GitHubError, Gone
from bot.github.limits import can_wait
from bot.github.parsing import Json

log = structlog.get_logger()
# How long the deliveries that come right after a start wait for GitHub to say whose App this is.
_OWNER_WAIT_SECONDS = 2
_MAX_LOGGED = 20


def _account_id(account: Json | None) -> int:
    """Return an account's id, or 0 for an enterprise, which has no login and whose id may equal a user's."""
    return int(account["id"]) if account and account.get("login") else 0


class ServedInstallations:
    """Knows which installations are served.

    `accounts` are the ids of the accounts that are served beside the App's owner. None serves everyone.
    """

    def __init__(self, as_app: Client, accounts: Collection[int] | None) -> None:
        self._as_app = as_app
        self._accounts = None if accounts is None else frozenset(accounts)
        self._owner: int | None = None
        self._owned_by_enterprise = False
        self._account_of: cachetools.LRUCache[int, int] = cachetools.LRUCache(50_000)
        self._first_read: asyncio.Task[None] | None = None
        self._unserved: set[int] = set()

    def note_app(self, app: Json) -> None:
        """Take the owner from GitHub's description of the App."""
        owner = app.get("owner") or {}
        self._owner = _account_id(owner)
        # GitHub itself keeps an enterprise's App to that enterprise's organisations.
        self._owned_by_enterprise = "slug" in owner and "login" not in owner

    def note_installation(self, installation: Json) -> None:
        """Remember which account an installation belongs to, which never changes."""
        self._account_of[installation["id"]] = _account_id(installation.get("account"))

    async def _read_owner(self) -> None:
        with can_wait(False):
            self.note_app(await self._as_app.getitem("app"))

    async def serves_account(self, account: int) -> bool:
        if self._accounts is None or account in self._accounts:
            return True
        if self._owner is None:
            await self._read_owner()
        return self._owned_by_enterprise or (account != 0 and account == self._owner)

    async def serves(self, installation: int) -> bool:
        """Tell whether an installation is served. Raises Gone if there is no such installation."""
        if self._accounts is None:
            return True
        if installation not in self._account_of:
            with can_wait(False):
                found = await self._as_app.find(f"app/installations/{installation}")
            if found is None:
                raise Gone(f"installation {installation} is removed")
            self.note_installation(found)
        return await self.serves_account(self._account_of[installation])

    async def among(self, listed: Collection[Json]) -> list[int]:
        """Return the ids of the served installations in GitHub's list, and log any new unserved ones."""
        for one in listed:
            self.note_installation(one)
        if not all([await self.serves(one["id"]) for one in listed]):
            await self._read_owner()  # The App may have been transferred.
        unserved = {one["id"]: one.get("account") or {} for one in listed if not await self.serves(one["id"])}
        if new := [account for id, account in unserved.items() if id not in self._unserved]:
            named = {account.get("login", ""): account.get("id") for account in new[:_MAX_LOGGED]}
            said = "the App is installed on accounts that are not served; to serve one, see `accounts`"
            log.warning(said, count=len(new), accounts=named)
        self._unserved = set(unserved)
        return [one["id"] for one in listed if one["id"] not in unserved]

    async def _try_to_read_owner(self) -> None:
        with suppress(GitHubError, TimeoutError):
            async with asyncio.timeout(_OWNER_WAIT_SECONDS):
                await self._read_owner()

    async def is_unserved(self, installation: int, account: int | None) -> bool:
        """Tell whether a delivery is surely from an unserved installation. `account` is the one it names.

        This costs no call for each delivery. In doubt the answer is no, so that an outage loses nothing; the
        installation still gets no token.
        """
        account = self._account_of.get(installation, account)
        if self._accounts is None or account is None or account in self._accounts:
            return False
        if self._owner is None:
            self._first_read = self._first_read or asyncio.create_task(self._try_to_read_owner())
            await asyncio.shield(self._first_read)
        return self._owner is not None and not await self.serves_account(account)
