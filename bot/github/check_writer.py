"""Writes check runs, which belong to a commit and need no pull request."""

from typing import Any

from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.confirmation import confirmed
from bot.model.plan import Check
from bot.model.writes import PutCheck

_CHECK_RUNS = "repos/{owner}/{repo}/check-runs"


def _output(check: Check) -> dict[str, Any]:
    output: dict[str, Any] = {"title": check.title, "summary": check.summary}
    if check.annotations:
        output["annotations"] = [
            {
                "path": problem.place.file,
                "start_line": problem.place.line,
                "end_line": problem.place.line,
                "annotation_level": "failure",
                "message": problem.message[:4000],
            }
            for problem in check.annotations[:50]
        ]
    return output


class CheckWriter:
    """Writes the check runs of one repository, which is named as `owner/name`."""

    def __init__(self, client: Client, repo: str) -> None:
        self._client = client
        self._names = repo_parts(repo)

    async def put(self, write: PutCheck) -> int:
        """Create the check run, or update the one that it replaces, and return its id."""
        check = write.check
        data = {
            "name": check.name,
            "external_id": write.external_id,
            "status": check.status,
            "output": _output(check),
        }
        data |= {key: value for key in ("conclusion", "details_url") if (value := getattr(check, key))}
        if write.replaces is None:
            reply = await self._client.post(_CHECK_RUNS, self._names, data=data | {"head_sha": write.commit})
        else:
            reply = await self._client.patch(f"{_CHECK_RUNS}/{write.replaces}", self._names, data=data)
        confirmed(reply, "external_id", write.external_id)
        id: int = confirmed(reply, "id")
        return id
