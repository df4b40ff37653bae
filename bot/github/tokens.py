"""Mints an installation's token, and tells a real refusal from one that the token's age explains.

A new token can be refused until it has spread through GitHub. An old one keeps the permissions that it was
minted with, even after the installation has accepted more.
"""

import asyncio
import itertools
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal, TypeVar

from bot.github.errors import Unavailable

Result = TypeVar("Result")
# A token is dropped this long before it expires, so that a slow push does not outlive it.
_EXPIRY_MARGIN = 10 * 60
# For this long a token counts as new: the first if GitHub has taken it once, the second if it never has.
NEW_SECONDS, UNPROVEN_SECONDS = 5, 60
PAUSES = (0.25, 0.5, 1, 1, 1, 1.5, 2)
_RENEWAL_GAP = 60
_LEVELS = ("read", "write", "admin")
_GIT_UNAUTHORIZED = re.compile("could not read Username|Authentication failed|returned error: 401")
_GIT_FORBIDDEN = re.compile("returned error: 403|[Rr]epository .*not found")


@dataclass(frozen=True)
class TokenRefusal:
    """A refusal that another token, or this one a little later, might not get."""

    status: Literal[401, 403]
    needs: str = ""
    """The permissions that would do, in GitHub's form: `;` between choices, and `,` within one."""
    partial: bool = False
    """Whether the rest of the request was answered, which shows that GitHub knows the token."""


def refusal_in_git_error(message: str) -> TokenRefusal | None:
    if "without `workflows` permission" in message:
        return TokenRefusal(403, "workflows=write")
    if _GIT_UNAUTHORIZED.search(message):
        return TokenRefusal(401)
    return TokenRefusal(403) if _GIT_FORBIDDEN.search(message) else None


@dataclass(eq=False)
class _Token:
    secret: str = field(repr=False)
    expires_at: float
    permissions: Mapping[str, str]
    minted_at: float
    has_worked: bool = False

    def lacks(self, needs: str) -> bool:
        def has(need: str) -> bool:
            name, _, level = need.strip().partition("=")
            return level not in _LEVELS or self.permissions.get(name) in _LEVELS[_LEVELS.index(level) :]

        return not any(all(map(has, choice.split(","))) for choice in needs.split(";"))


class InstallationToken:
    def __init__(
        self,
        mint: Callable[[], Awaitable[Mapping[str, Any]]],
        read_permissions: Callable[[], Awaitable[Mapping[str, str]]],
        clock: Callable[[], float],
    ) -> None:
        """Start with no token.

        `read_permissions` returns the permissions that a token minted now would have.
        """
        self._mint, self._read_permissions, self._clock = mint, read_permissions, clock
        self._token: _Token | None = None
        self._minting = asyncio.Lock()
        self._last_renewal: tuple[Mapping[str, str], float] = ({}, 0)

    async def _current(self) -> _Token:
        async with self._minting:
            if self._token is None or self._token.expires_at - _EXPIRY_MARGIN <= self._clock():
                minted = await self._mint()
                expires_at = datetime.fromisoformat(minted["expires_at"]).timestamp()
                self._token = _Token(
                    minted["token"], expires_at, minted.get("permissions", {}), time.monotonic()
                )
            return self._token

    async def secret(self) -> str:
        return (await self._current()).secret

    def forget(self) -> None:
        """Drop the token, so that the next call mints a new one."""
        self._token = None

    async def _is_outdated(self, token: _Token) -> bool:
        """Tell whether a token has been replaced, or a new one would have more permissions.

        Asking is cheaper than minting, which also voids every ETag.
        """
        granted = await self._read_permissions()
        if token is not self._token:
            return True
        renewed_for, renewed_at = self._last_renewal
        just_tried = granted == renewed_for and time.monotonic() - renewed_at < _RENEWAL_GAP
        if just_tried or granted.items() <= token.permissions.items():
            return False
        self._last_renewal = (granted, time.monotonic())
        return True

    async def _next_step(
        self, token: _Token, refusal: TokenRefusal, age: float, tries: int
    ) -> Literal["pause", "renew", "give up"]:
        is_new = age < (NEW_SECONDS if token.has_worked else UNPROVEN_SECONDS)
        if refusal.status == 401:
            # A token that has worked before was more likely revoked than not yet known.
            return "pause" if is_new and (not token.has_worked or tries < 2) else "renew"
        explained = refusal.partial or token.lacks(refusal.needs)
        # A refusal that the token's permissions do not explain is believed only the second time.
        if not explained and (is_new or tries == 0):
            return "pause"
        return "renew" if await self._is_outdated(token) else "give up"

    async def use(
        self,
        attempt: Callable[[str], Awaitable[Result]],
        refusal_in: Callable[[Result], TokenRefusal | None],
    ) -> Result:
        """Call `attempt` with the token, and again for as long as the token itself may be the trouble.

        Raises Unavailable if a new token is still refused after about seven seconds.
        """
        pauses, renewed = iter(PAUSES), False
        for tries in itertools.count():
            token = await self._current()
            age = time.monotonic() - token.minted_at
            result = await attempt(token.secret)
            if (refusal := refusal_in(result)) is None:
                token.has_worked = True
                break
            step = await self._next_step(token, refusal, age, tries)
            if step == "give up" or (step == "renew" and renewed):
                break
            if step == "renew":
                renewed = True
                # Another call that was refused with this one may have renewed it already.
                if token is self._token:
                    self.forget()
            elif pause := next(pauses, None):
                await asyncio.sleep(pause)
            else:
                raise Unavailable(f"GitHub still answers {refusal.status} to a token that is {age:.0f} s old")
        return result
