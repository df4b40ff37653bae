"""Manages the App's identity: its JWT, its installations, and their tokens."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from typing import TypeVar

import aiohttp
import cachetools
import jwt
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from bot.github.client import Client
from bot.github.clock import Clock
from bot.github.confirmation import confirmed
from bot.github.errors import Gone, Refused
from bot.github.etags import KeptReplies
from bot.github.installations import ServedInstallations
from bot.github.limits import Limits, can_wait
from bot.github.parsing import Json
from bot.github.tokens import InstallationToken, TokenRefusal, refusal_in_git_error
from bot.github.visibility import listed_repos

Result = TypeVar("Result")
_JWT_SECONDS = 9 * 60
_JWT_BACKDATING = 60
INSTALLATIONS_A_PAGE = 100
_NOT_SERVED = "is not served, as the server file's `accounts` do not name its account"


def repo_parts(name: str) -> dict[str, str]:
    """Split `owner/name` into the variables of a URL template or a query."""
    owner, _, repo = name.partition("/")
    return {"owner": owner, "repo": repo}


def sign_jwt(app_id: str, private_key: str, now: float) -> str:
    """Sign the App's JWT.

    The key is not validated again: the settings did that, and it takes a hundred times as long as signing.
    """
    key = load_pem_private_key(private_key.encode(), None, unsafe_skip_rsa_key_validation=True)
    assert isinstance(key, RSAPrivateKey)
    claims = {"iss": app_id, "iat": int(now) - _JWT_BACKDATING, "exp": int(now) + _JWT_SECONDS}
    return jwt.encode(claims, key, "RS256")


class App:
    def __init__(
        self,
        session: aiohttp.ClientSession,
        api_url: str,
        app_id: str,
        private_key: str,
        writes_a_minute: int,
        accounts: Collection[int] | None = None,
        permissions: Mapping[str, str] | None = None,
    ) -> None:
        """Set up the App.

        With `accounts`, only they and the App's owner get tokens. `permissions` narrow every token.
        """
        self._session = session
        self._api_url = api_url
        self._credentials = (app_id, private_key)
        self._writes_a_minute = writes_a_minute
        self.clock = Clock()
        self.replicas = 1
        """How many servers share each installation's pace."""
        self._jwts: cachetools.TTLCache[str, str] = cachetools.TTLCache(1, _JWT_SECONDS - 180)
        self._tokens: dict[int, InstallationToken] = {}
        self._identifying = asyncio.Lock()
        self._clients: cachetools.LRUCache[int, Client] = cachetools.LRUCache(10_000)
        self._kept = KeptReplies()
        self._as_app = Client(session, api_url, self._jwt, 10_000, self.clock, kept=self._kept)
        self.served = ServedInstallations(self._as_app, accounts)
        self._narrowed_to = permissions
        self._token_request = {"permissions": dict(permissions)} if permissions else b""
        self.id: int | None = None
        self.login: str | None = None

    @property
    def as_app(self) -> Client:
        """The client for the calls that take the App's own JWT."""
        return self._as_app

    async def _jwt(self, renew: bool) -> str:
        if renew or not (signed := self._jwts.get("jwt")):
            signed = self._jwts["jwt"] = sign_jwt(*self._credentials, self.clock())
        return f"Bearer {signed}"

    async def identify(self) -> tuple[int, str]:
        """Return the App's numeric id, and the login under which it acts."""
        async with self._identifying:
            if self.id is None or self.login is None:
                app = await self._as_app.getitem("app")
                self.id, self.login = app["id"], f"{app['slug']}[bot]"
                self.served.note_app(app)
            assert self.id is not None
            return self.id, self.login

    async def _mint(self, installation: int) -> Json:
        if not await self.served.serves(installation):
            raise Gone(f"installation {installation} {_NOT_SERVED}")
        url = f"app/installations/{installation}/access_tokens"
        try:
            with can_wait(False):
                minted: Json = await self._as_app.post(url, data=self._token_request)
        except Refused as refusal:
            if refusal.status not in (403, 404):
                raise
            raise Gone(f"installation {installation} is suspended or removed: {refusal}") from None
        confirmed(minted, "token")
        return minted

    async def permissions(self, installation: int) -> Mapping[str, str]:
        """Return the permissions that a token minted now would have."""
        if self._narrowed_to:
            return self._narrowed_to
        with can_wait(False):
            found = await self._as_app.find(f"app/installations/{installation}")
        if found is None:
            raise Gone(f"installation {installation} is removed")
        return dict(found["permissions"])

    def _token(self, installation: int) -> InstallationToken:
        if installation not in self._tokens:
            self._tokens[installation] = InstallationToken(
                partial(self._mint, installation), partial(self.permissions, installation), self.clock
            )
        return self._tokens[installation]

    async def token(self, installation: int) -> str:
        return await self._token(installation).secret()

    def forget_token(self, installation: int) -> None:
        """Have the next call mint a new token, as the installation's permissions have changed."""
        if token := self._tokens.get(installation):
            token.forget()

    async def run_git(
        self,
        installation: int,
        action: Callable[[str], Awaitable[Result]],
        git_said: Callable[[Exception], str],
    ) -> Result:
        """Run `action` with the installation's token, and again if the token was too new or too old for git.

        `git_said` gives git's message from an error, or nothing if the action is not to be repeated.
        """

        async def attempt(token: str) -> tuple[Result] | Exception:
            try:
                return (await action(token),)
            except Exception as error:
                if not refusal_in(error):
                    raise
                return error

        def refusal_in(outcome: object) -> TokenRefusal | None:
            return refusal_in_git_error(git_said(outcome)) if isinstance(outcome, Exception) else None

        if isinstance(outcome := await self._token(installation).use(attempt, refusal_in), Exception):
            raise outcome
        return outcome[0]

    def client(self, installation: int) -> Client:
        if installation not in self._clients:
            self._clients[installation] = Client(
                self._session,
                self._api_url,
                self._token(installation),
                self._writes_a_minute,
                self.clock,
                lambda: self.replicas,
                self._kept,
            )
        return self._clients[installation]

    def limits(self) -> list[Limits]:
        """The rate limits of each installation that this server has called."""
        return [client.limits for client in self._clients.values()]

    async def _listed_installations(self) -> dict[int, Json]:
        listed = self._as_app.getiter(f"app/installations?per_page={INSTALLATIONS_A_PAGE}")
        return {one["id"]: one async for one in listed}

    async def installations(self) -> list[int]:
        """Return the ids of the installations that are served and not suspended."""
        found = await self._listed_installations()
        if len(found) >= INSTALLATIONS_A_PAGE:
            # A removal shifts another entry to a page that was already read, and this list has no total to
            # show that.
            found |= await self._listed_installations()
        return await self.served.among([one for one in found.values() if not one.get("suspended_at")])

    async def installation_of(self, repo: str) -> int:
        try:
            found = await self._as_app.getitem("repos/{owner}/{repo}/installation", repo_parts(repo))
        except Refused:
            raise Gone(f"the App is not installed on {repo}") from None
        self.served.note_installation(found)
        return int(found["id"])

    async def installation_on(self, organisation: str) -> int | None:
        found = await self._as_app.find("orgs/{org}/installation", {"org": organisation})
        return int(found["id"]) if found else None

    async def repositories(self, installation: int) -> dict[int, str]:
        """Return the names of an installation's repositories by id, without the archived ones."""
        listed = await listed_repos(self.client(installation))
        return {id: repo.name for id, repo in listed.items() if not repo.archived}
