"""Reads the little that is needed to withdraw the checks of an unreadable pull request, using only REST."""

from dataclasses import dataclass

from bot.github.app import repo_parts
from bot.github.client import Client
from bot.model.pulls import ReportedCheck


@dataclass(frozen=True)
class Head:
    repo_id: int
    commit: str
    is_open: bool


async def pull_head(client: Client, repo: str, number: int) -> Head:
    pull = await client.getitem(f"repos/{{owner}}/{{repo}}/pulls/{number}", repo_parts(repo))
    return Head(pull["base"]["repo"]["id"], pull["head"]["sha"], pull["state"] == "open")


async def own_checks(client: Client, repo: str, commit: str, app_id: int) -> list[ReportedCheck]:
    """Return the App's newest check run of each name, however many checks other Apps have written."""
    url = f"repos/{{owner}}/{{repo}}/commits/{{commit}}/check-runs?app_id={app_id}&per_page=100"
    runs = client.getiter(url, repo_parts(repo) | {"commit": commit}, iterable_key="check_runs")
    return [
        ReportedCheck(
            run["name"],
            "completed" if run["status"] == "completed" else "queued",
            run["conclusion"],
            ours=True,
            id=run["id"],
            external_id=run["external_id"] or "",
        )
        async for run in runs
    ]
