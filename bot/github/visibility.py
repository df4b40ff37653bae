"""Lists an installation's repositories and which of them are public, a hundred in each call."""

from itertools import count

from bot.github.client import Client
from bot.github.errors import Unavailable
from bot.model.pulls import Repo

PER_CALL = 100


async def listed_repos(client: Client) -> dict[int, Repo]:
    found: dict[int, Repo] = {}
    totals: set[int] = set()
    for page in count(1):
        listed = await client.getitem(f"installation/repositories?per_page={PER_CALL}&page={page}")
        totals.add(listed["total_count"])
        # Each removal moves one repository to a page that was already read, where it would seem removed too.
        if len(totals) > 1:
            raise Unavailable("the installation's repositories changed while they were being listed")
        for one in listed["repositories"]:
            found[one["id"]] = Repo(
                one["id"],
                one["full_name"],
                one["html_url"],
                private=one.get("private") is not False,
                archived=bool(one.get("archived")),
                default_branch=one.get("default_branch") or "",
            )
        if page * PER_CALL >= listed["total_count"]:
            break
    return found
