"""Starts, finds and cancels the runs of one repository's GitHub Actions workflows."""

from collections.abc import Mapping
from typing import Any

from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.errors import Refused
from bot.model.runs import WorkflowRun

_WORKFLOW = "repos/{owner}/{repo}/actions/workflows/{workflow}"
_RUN = "repos/{owner}/{repo}/actions/runs/{run}"
_DETAILS = "return_run_details"


class Workflows:
    def __init__(self, client: Client, repo: str) -> None:
        self._client = client
        self._names = repo_parts(repo)

    async def dispatch(self, workflow: str, branch: str, inputs: Mapping[str, str]) -> int | None:
        """Start a workflow, and return the run's id if GitHub gives it.

        A call that may have got through is never repeated.
        """
        url, names = f"{_WORKFLOW}/dispatches", self._names | {"workflow": workflow}
        data: dict[str, Any] = {"ref": branch, "inputs": dict(inputs)}
        try:
            answer = await self._client.post(url, names, data=data | {_DETAILS: True})
        except Refused as refusal:
            # An older Enterprise Server may refuse the field instead of ignoring it.
            if _DETAILS not in refusal.message:
                raise
            answer = await self._client.post(url, names, data=data)
        return int(answer["workflow_run_id"]) if answer else None

    async def find(self, workflow: str, actor: str, text: str) -> int | None:
        """Find the id of a run by a text in its title.

        Anyone with write access can give a run any title, so only the actor's own runs count.
        """
        url = f"{_WORKFLOW}/runs?event=workflow_dispatch&per_page=100{{&actor}}"
        listed = await self._client.getitem(url, self._names | {"workflow": workflow, "actor": actor})
        own = (run for run in listed["workflow_runs"] if (run.get("actor") or {}).get("login") == actor)
        return next((int(run["id"]) for run in own if text in run["display_title"]), None)

    async def read(self, run: int) -> WorkflowRun:
        found = await self._client.getitem(_RUN, self._names | {"run": str(run)})
        return WorkflowRun(found["status"] or "queued", found["conclusion"], found["html_url"])

    async def cancel(self, run: int) -> None:
        try:
            await self._client.post(f"{_RUN}/cancel", self._names | {"run": str(run)}, data=b"")
        except Refused as refusal:
            # 409 is also the answer once it has ended, perhaps by a call whose reply was lost.
            if refusal.status != 409 or (await self.read(run)).status != "completed":
                raise
