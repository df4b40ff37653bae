"""Opens, describes, closes, reopens and rebases pull requests."""

from dataclasses import dataclass
from typing import Literal

from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.confirmation import confirmed
from bot.github.errors import Refused
from bot.model.pulls import Repo

_PULLS = "repos/{owner}/{repo}/pulls"
_REBASE = """
mutation($pull: ID!, $head: GitObjectID!) {
  updatePullRequestBranch(input: {pullRequestId: $pull, expectedHeadOid: $head, updateMethod: REBASE}) {
    pullRequest { number }
  }
}"""


@dataclass(frozen=True)
class OwnPull:
    number: int
    head: str
    state: str
    """`open`, `closed` or `merged`."""


class PullsApi:
    def __init__(self, client: Client, repo: Repo, bot_login: str) -> None:
        self._client = client
        self._repo = repo
        self._bot_login = bot_login
        self._names = repo_parts(repo.name)

    async def find(self, branch: str, state: Literal["open", "all"] = "open") -> OwnPull | None:
        """Find the bot's newest pull request from a branch of the repository.

        Only the bot's own counts, since anyone can open another from the same branch.
        """
        head = {"head": f"{self._repo.owner}:{branch}"}
        async for pull in self._client.getiter(
            _PULLS + f"?state={state}&per_page=100{{&head}}", self._names | head
        ):
            if (pull["user"] or {}).get("login") == self._bot_login:
                return OwnPull(
                    pull["number"], pull["head"]["sha"], "merged" if pull.get("merged_at") else pull["state"]
                )
        return None

    async def open(self, branch: str, base: str, title: str, body: str) -> int:
        data = {"head": branch, "base": base, "title": title, "body": body}
        return int(confirmed(await self._client.post(_PULLS, self._names, data=data), "number"))

    async def describe(self, number: int, title: str, body: str) -> None:
        data = {"title": title, "body": body}
        confirmed(await self._client.patch(f"{_PULLS}/{number}", self._names, data=data), "number", number)

    async def close(self, number: int) -> None:
        reply = await self._client.patch(f"{_PULLS}/{number}", self._names, data={"state": "closed"})
        confirmed(reply, "state", "closed")

    async def rebase(self, node_id: str, head: str) -> None:
        """Rebase a pull request's branch onto its base, unless its head has moved."""
        confirmed(await self._client.query(_REBASE, pull=node_id, head=head), "updatePullRequestBranch")

    async def reopen(self, number: int) -> bool:
        """Reopen a pull request, and return whether it is open now.

        GitHub does not reopen one that is merged, or whose branch was rewritten.
        """
        try:
            pull = await self._client.getitem(f"{_PULLS}/{number}", self._names)
            if pull["state"] == "closed" and not pull["merged"]:
                pull = await self._client.patch(f"{_PULLS}/{number}", self._names, data={"state": "open"})
        except Refused:
            return False
        return bool(confirmed(pull, "state") == "open")
