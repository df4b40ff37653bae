"""Finds the pull request that brought a commit to a branch."""

from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.errors import Refused

_PULLS = "repos/{owner}/{repo}/commits/{commit}/pulls?per_page=100"


async def merged_with(client: Client, repo: str, commit: str, branch: str) -> dict[int, str]:
    """Return the pull requests that were merged into the branch with this commit, each with its head's name.

    Off the default branch, GitHub lists open ones too. A fork's commit may have come to its parent first.
    """
    try:
        return {
            pull["number"]: pull["head"]["ref"]
            async for pull in client.getiter(_PULLS, repo_parts(repo) | {"commit": commit})
            if pull["merged_at"] and pull["base"]["ref"] == branch
            if pull["base"]["repo"]["full_name"].lower() == repo.lower()
        }
    except Refused as refusal:
        # The commit is gone, as after a force-push.
        if refusal.status not in (409, 422):
            raise
        return {}
