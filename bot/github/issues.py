"""Comments on the issue that the operator has chosen for notifications."""

from datetime import UTC, datetime, timedelta

from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.confirmation import confirmed
from bot.github.errors import Refused

_REPO = "repos/{owner}/{repo}"
_ISSUE = _REPO + "/issues/{number}"
# GitHub's clock is not ours.
_CLOCK_MARGIN = timedelta(hours=1)


class IssuesApi:
    def __init__(self, client: Client, repo: str, number: int, bot_login: str) -> None:
        self._client, self._number, self._bot_login = client, number, bot_login
        self._names = repo_parts(repo) | {"number": str(number)}

    async def place(self) -> tuple[int, bool]:
        """Return the id of the issue's repository, and whether that is private at this moment."""
        repo = await self._client.getitem(_REPO, self._names)
        issue = await self._client.getitem(_ISSUE, self._names)
        # GitHub redirects from a transferred issue to its new repository, which may be public.
        if issue["repository_url"].lower() != repo["url"].lower() or issue["number"] != self._number:
            raise Refused(301, "the issue was transferred; give its new address in the server file")
        return int(repo["id"]), repo["private"] is True

    async def has_comment(self, opening: str, made_after: datetime) -> bool:
        since = {"since": f"{(made_after - _CLOCK_MARGIN).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"}
        async for comment in self._client.getiter(
            _ISSUE + "/comments?per_page=100{&since}", self._names | since
        ):
            if (comment["user"] or {}).get("login") == self._bot_login and comment["body"].startswith(
                opening
            ):
                return True
        return False

    async def comment(self, body: str) -> None:
        confirmed(await self._client.post(_ISSUE + "/comments", self._names, data={"body": body}), "id")
