"""Authenticates callers, and checks what they may do."""

import base64
import json
import secrets
import time
from dataclasses import dataclass, field

import jwt

from bot.demo.github.errors import Refusal, not_found
from bot.demo.github.records import ROLES, Account, App, Installation, Repo
from bot.demo.github.world import World

LEVELS = ("none", "read", "write", "admin")
TOKEN_SECONDS = 3600
JWT_SECONDS = 600


def grants(permissions: dict[str, str], needs: str) -> bool:
    """Whether `permissions` meet one of `needs`, written like `issues=write; pull_requests=write`."""
    options = (option.strip().split("=") for option in needs.split(";"))
    return any(LEVELS.index(permissions.get(name, "none")) >= LEVELS.index(level) for name, level in options)


@dataclass(eq=False)
class Caller:
    """Who made a request: nobody, a user, an App with its JWT (only `app` is set), or an installation."""

    account: Account | None = None
    app: App | None = None
    installation: Installation | None = None
    permissions: dict[str, str] = field(default_factory=dict)
    repos: list[Repo] | None = None
    expires_at: float = float("inf")
    # True for a Person's token. Injected faults are meant for the program under test, so they skip it.
    scripted: bool = False
    issued_at: float = field(default_factory=time.monotonic)

    @property
    def actor(self) -> Account:
        if not self.account:
            raise Refusal(401, "Requires authentication")
        return self.account

    def covers(self, repo: Repo) -> bool:
        in_scope = self.repos is None or repo in self.repos
        return bool(self.installation and self.installation.covers(repo) and in_scope)

    def sees(self, repo: Repo) -> bool:
        return not repo.private or self.covers(repo) or repo.role(self.account) != "none"

    def has_role(self, repo: Repo, role: str) -> bool:
        """Whether a user has at least this role. Always true of an App, whose permissions decide instead."""
        return bool(self.installation) or ROLES.index(repo.role(self.account)) >= ROLES.index(role)

    def require(self, repo: Repo, needs: str, role: str = "read") -> None:
        """Refuse an App that lacks the permission `needs`, and a user below `role`."""
        if not self.sees(repo):
            raise not_found()
        writes = "=write" in needs
        if not writes and role == "read" and not repo.private:
            return
        if not self.account:
            raise Refusal(401, "Requires authentication")
        if self.installation and not (self.covers(repo) and grants(self.permissions, needs)):
            raise not_accessible(needs)
        if not self.has_role(repo, role):
            raise Refusal(403, f"Must have {role} access to the repository.")
        if writes and repo.archived:
            raise Refusal(403, "Repository was archived so is read-only.")

    def require_in_org(self, world: World, org: Account, needs: str) -> None:
        if not self.installation:
            if not world.is_member(org, self.actor):
                raise not_found()
        elif self.installation.account is not org or not grants(self.permissions, needs):
            raise not_accessible(needs)


def not_accessible(needs: str) -> Refusal:
    return Refusal(
        403, "Resource not accessible by integration", headers={"X-Accepted-GitHub-Permissions": needs}
    )


class Credentials:
    """Issues and checks tokens. They expire by real time, since clients sign their JWTs by it."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._tokens: dict[str, Caller] = {}

    def issue(self, caller: Caller) -> str:
        if caller.app:
            token = f"ghs_{caller.app.id}_" + ".".join(secrets.token_urlsafe(size) for size in (30, 270, 64))
        else:
            token = f"ghp_{secrets.token_hex(18)}"
        self._tokens[token] = caller
        return token

    def expire(self) -> None:
        for caller in self._tokens.values():
            if not caller.scripted:
                caller.expires_at = 0

    def identify(self, authorization: str | None) -> Caller:
        if not authorization:
            return Caller()
        scheme, _, secret = authorization.partition(" ")
        scheme = scheme.lower()
        if scheme == "basic":
            try:
                secret = base64.b64decode(secret).decode().partition(":")[2]
            except ValueError:
                raise Refusal(401, "Bad credentials") from None
        if scheme == "bearer" and secret.count(".") == 2 and not secret.startswith("ghs_"):
            return Caller(app=self._verify(secret))
        caller = self._tokens.get(secret) if scheme in ("basic", "bearer", "token") else None
        if not caller or caller.expires_at <= self._world.real_time() or caller.actor.deleted:
            raise Refusal(401, "Bad credentials")
        if caller.installation and caller.installation not in self._world.installations:
            raise Refusal(401, "Bad credentials")
        if caller.installation and caller.installation.suspended_at is not None:
            raise Refusal(403, "This installation has been suspended")
        return caller

    def _verify(self, token: str) -> App:
        try:
            claims = json.loads(jwt.PyJWS().decode(token, options={"verify_signature": False}))
            issuer = str(claims["iss"])
            app = next(app for app in self._world.apps if issuer in (str(app.id), app.client_id))
            jwt.PyJWS().decode(token, app.public_key, algorithms=["RS256"])
        except (jwt.PyJWTError, ValueError, KeyError, TypeError, StopIteration):
            raise Refusal(401, "A JSON web token could not be decoded") from None
        issued, expires, now = claims.get("iat"), claims.get("exp"), self._world.real_time()
        if not isinstance(issued, int) or issued > now:
            raise Refusal(401, "'Issued at' claim ('iat') must be an Integer representing a time in the past")
        if not isinstance(expires, int) or expires <= now:
            raise Refusal(401, "'Expiration time' claim ('exp') must be a numeric value in the future")
        if expires > now + JWT_SECONDS:
            raise Refusal(401, "'Expiration time' claim ('exp') is too far in the future")
        return app
