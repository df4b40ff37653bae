"""Which of an installation's repositories are public, at a hundred to a call."""

from bot.github.client import Client
from bot.model.pulls import Repo

PER_CALL = 100


async def listed_repos(client: Client) -> dict[int, Repo]:
    listed = client.getiter(f"installation/repositories?per_page={PER_CALL}", iterable_key="repositories")
    return {
        one["id"]: Repo(
            one["id"],
            one["full_name"],
            one["html_url"],
            private=one.get("private") is not False,
            default_branch=one.get("default_branch") or "",
        )
        async for one in listed
    }
