"""The table of routes, and what a handler is given."""

import re
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, TypeVar
from urllib.parse import unquote, urlencode

from bot.demo.github.access import Caller
from bot.demo.github.errors import Refusal, not_found
from bot.demo.github.hub import Hub
from bot.demo.github.records import Account, Issue, Pull, Repo
from bot.demo.github.rest.fields import Fields
from bot.demo.github.shapes import Shapes
from bot.demo.github.world import World

REPO = "/repos/{owner}/{repo}"
# A value for a route's `needs`: it accepts only the App's JWT.
JWT = "jwt"
READ_THREAD = "issues=read; pull_requests=read"
WRITE_THREAD = "issues=write; pull_requests=write"


class _Numbered(Protocol):
    id: int


T = TypeVar("T")
Numbered = TypeVar("Numbered", bound=_Numbered)


@dataclass
class Reply:
    status: int
    body: Any = None
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Request:
    hub: Hub
    caller: Caller
    method: str
    path: str
    args: dict[str, str]
    query: dict[str, str]
    json: Any
    accept: str

    @property
    def world(self) -> World:
        return self.hub.world

    @property
    def shapes(self) -> Shapes:
        return self.hub.shapes

    @property
    def actor(self) -> Account:
        return self.caller.actor

    @property
    def body(self) -> Fields:
        return Fields(self.json)

    @property
    def repo(self) -> Repo:
        repo = found(self.world.repo(f"{self.args['owner']}/{self.args['repo']}"))
        return (
            self.hub.faults.replicas.as_read(repo)
            if self.method == "GET" and not self.caller.scripted
            else repo
        )

    @property
    def pull(self) -> Pull:
        return found(self.repo.pulls.get(int(self.args["number"])))

    @property
    def issue(self) -> Issue:
        """The issue or pull request in the path. Each needs the permission for its own kind."""
        if (issue := self.repo.issues.get(int(self.args["number"]))) is None:
            return self.pull
        self.caller.require(issue.repo, "issues=read" if self.method == "GET" else "issues=write")
        return issue

    def by_id(self, candidates: Iterable[Numbered]) -> Numbered:
        return found(next((each for each in candidates if each.id == int(self.args["id"])), None))

    def number(self, name: str, default: int) -> int:
        text = self.query.get(name, "")
        return (int(text) if re.fullmatch(r"[0-9]{1,18}", text) else 0) or default

    def link(self, **query: int) -> str:
        """Return this URL with other query parameters. As on GitHub, it names the repository by id."""
        path = self.path
        if "repo" in self.args:
            path = f"/repositories/{self.repo.id}/{path.split('/', 4)[4]}"
        return f"<{self.world.api_url}{path}?{urlencode({**self.query, **query})}>"

    def page(self, items: Sequence[T], shape: Callable[[T], Any], key: str | None = None) -> Reply:
        size, page = min(self.number("per_page", 30), 100), self.number("page", 1)
        last = max(-(-len(items) // size), 1)
        pages = {"prev": page - 1, "first": 1} if page > 1 else {}
        pages |= {"next": page + 1, "last": last} if page < last else {}
        links = ", ".join(f'{self.link(page=number)}; rel="{name}"' for name, number in pages.items())
        shown = [shape(item) for item in items[(page - 1) * size : page * size]]
        return Reply(
            200, {"total_count": len(items), key: shown} if key else shown, {"Link": links} if links else {}
        )


Handler = Callable[[Request], Awaitable[Any]]


@dataclass(frozen=True)
class Route:
    method: str
    template: str
    pattern: re.Pattern[str]
    needs: str
    role: str
    status: int
    handler: Handler


ROUTES: list[Route] = []


def route(
    method: str, template: str, needs: str = "metadata=read", role: str = "read", status: int = 200
) -> Callable[[Handler], Handler]:
    """Register a handler. `{name*}` in the template spans slashes.

    For a route in a repository, an App must have the permission `needs`, and a user the `role`.
    """

    def group(match: re.Match[str]) -> str:
        shape = "[0-9]{1,18}" if match[1] in ("id", "number") else ".+" if match[2] else "[^/]+"
        return f"(?P<{match[1]}>{shape})"

    def register(handler: Handler) -> Handler:
        pattern = re.compile(re.sub(r"\{(\w+)(\*?)\}", group, template))
        ROUTES.append(Route(method, template, pattern, needs, role, status, handler))
        return handler

    return register


def found(value: T | None) -> T:
    if value is None:
        raise not_found()
    return value


async def dispatch(
    hub: Hub, caller: Caller, method: str, path: str, query: dict[str, str], json: Any, accept: str
) -> Reply:
    matches = ((each, each.pattern.fullmatch(path)) for each in ROUTES if each.method == method)
    chosen, match = found(next(((each, match) for each, match in matches if match), None))
    args = {name: unquote(value) for name, value in match.groupdict().items()}
    request = Request(hub, caller, method, path, args, query, json, accept)
    by_jwt = bool(caller.app and not caller.installation)
    if chosen.needs == JWT:
        if not by_jwt:
            raise Refusal(401, "A JSON web token could not be decoded")
        if "repo" in args and (redirect := _redirect(request, method)):
            return redirect
    elif by_jwt:
        raise Refusal(401, "Bad credentials")
    elif "repo" in args:
        if redirect := _redirect(request, method):
            return redirect
        caller.require(request.repo, chosen.needs, chosen.role)
    result = await chosen.handler(request)
    return result if isinstance(result, Reply) else Reply(chosen.status, result)


def _redirect(request: Request, method: str) -> Reply | None:
    name = f"{request.args['owner']}/{request.args['repo']}"
    repo = request.world.former_names.get(name.lower())
    if not repo or request.world.repo(name) or not request.caller.sees(repo):
        return None
    url = "/".join([f"{request.world.api_url}/repositories/{repo.id}", *request.path.split("/")[4:]])
    url += f"?{urlencode(request.query)}" if request.query else ""
    return Reply(
        301 if method == "GET" else 307, {"message": "Moved Permanently", "url": url}, {"Location": url}
    )
