"""The two kinds of outside system that can run a job: an operator's endpoint, and GitHub Actions."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Protocol

import aiohttp
import msgspec

from bot.config.rules.jobs import JobRule
from bot.config.server.resources import Endpoint
from bot.jobs.artifacts.folders import run_key
from bot.jobs.request import InfrastructureDown, Unrunnable, Work
from bot.model.runs import WorkflowRun

_LONGEST_ANSWER = 1 << 20
_SECONDS_TO_APPEAR = 120


@dataclass
class ExternalRun:
    """A run that an outside system may hold. It is stored before the system is asked."""

    run_id: str
    repo_id: int
    repo: str
    workflow: str | None
    endpoint: str | None
    opened_at: float
    asked_at: float | None = None
    accepted: bool = False
    workflow_run: int | None = None
    started_at: float | None = None

    @property
    def may_yet_appear(self) -> bool:
        return time.time() - (self.asked_at or 0) < _SECONDS_TO_APPEAR


@dataclass(frozen=True)
class ExternalStatus:
    """A run's state in an outside system. It is also the JSON that an endpoint answers with."""

    state: Literal["queued", "running", "success", "failure", "timed_out", "cancelled"]
    url: str | None = None
    summary: str | None = None


class System(Protocol):
    """An outside system. Unrunnable and InfrastructureDown end the run; other errors are retried."""

    async def advance(self, record: ExternalRun, work: Work, rule: JobRule) -> ExternalStatus:
        """Hand the run over if that is still to do, and say how it stands. It may change the record."""

    async def cancel(self, record: ExternalRun) -> None: ...


class Actions(Protocol):
    """GitHub's Actions API, which the service provides. It needs the App permission `actions: write`.

    Raise Unrunnable, with words fit for the public, where asking again is useless (403, 404 or 422
    from `dispatch`). After any other error the runner asks again, so `dispatch` itself must not retry.
    """

    async def dispatch(self, repo_id: int, repo: str, workflow: str, inputs: Mapping[str, str]) -> int | None:
        """POST actions/workflows/WORKFLOW/dispatches, with the default branch as `ref` and with
        `return_run_details`. Returns `workflow_run_id`, or None from a server that answers 204."""

    async def find(self, repo_id: int, repo: str, workflow: str, text: str) -> int | None:
        """Among the workflow's newest `workflow_dispatch` runs that this App started, the one
        whose `display_title` holds `text`."""

    async def read(self, repo_id: int, repo: str, run: int) -> WorkflowRun:
        """GET actions/runs/RUN."""

    async def cancel(self, repo_id: int, repo: str, run: int) -> None:
        """POST actions/runs/RUN/cancel. GitHub answers 409 for a run that has ended or is not yet queued."""


class WorkflowSystem:
    def __init__(self, actions: Actions) -> None:
        self._actions = actions

    async def _locate(self, record: ExternalRun) -> bool:
        """Whether a dispatch may have got through: its run is known, or could still appear."""
        if record.asked_at and not record.workflow_run:
            assert record.workflow
            record.workflow_run = await self._actions.find(
                record.repo_id, record.repo, record.workflow, record.run_id
            )
        return bool(record.workflow_run) or record.may_yet_appear

    async def advance(self, record: ExternalRun, work: Work, rule: JobRule) -> ExternalStatus:
        assert record.workflow
        if not await self._locate(record):
            if record.accepted:
                raise Unrunnable(
                    "The workflow's run was not found. Put the input `run_id` in its `run-name`.",
                    "maintainer",
                )
            request = work.request
            inputs = {
                **rule.input_values, "run_id": request.id, "commit": request.commit,
                "base_commit": request.base_commit, "trusted": "true" if request.trusted else "false",
            }  # fmt: skip
            record.asked_at = time.time()
            record.workflow_run = await self._actions.dispatch(
                record.repo_id, record.repo, record.workflow, inputs
            )
            record.accepted = True
        if record.workflow_run is None:
            return ExternalStatus("queued")
        run = await self._actions.read(record.repo_id, record.repo, record.workflow_run)
        if run.status != "completed":
            return ExternalStatus("running" if run.status == "in_progress" else "queued", run.url)
        match run.conclusion:
            case "success" | "timed_out" | "cancelled":
                return ExternalStatus(run.conclusion, run.url)
        # `skipped` and `neutral` tested nothing, so they are no pass.
        return ExternalStatus("failure", run.url, f"The workflow ended as {run.conclusion}.")

    async def cancel(self, record: ExternalRun) -> None:
        if not await self._locate(record):
            return
        if record.workflow_run is None:
            raise LookupError("the workflow's run has not appeared yet")
        if (await self._actions.read(record.repo_id, record.repo, record.workflow_run)).status != "completed":
            await self._actions.cancel(record.repo_id, record.repo, record.workflow_run)


class EndpointSystem:
    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint

    async def _call(self, method: str, record: ExternalRun, body: object = None) -> bytes:
        headers = {}
        if self._endpoint.token:
            try:
                headers["Authorization"] = f"Bearer {await asyncio.to_thread(self._endpoint.token.read)}"
            except (OSError, ValueError) as error:
                raise InfrastructureDown("The endpoint's token could not be read.") from error
        url, answer = f"{self._endpoint.url}/{run_key(record.run_id)}", b""
        async with (
            aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(30)) as session,
            session.request(method, url, json=body, headers=headers, allow_redirects=False) as response,
        ):
            if response.status >= 500 or response.status in (408, 429):
                response.raise_for_status()
            if response.status >= 300 and not (method == "DELETE" and response.status in (404, 409, 410)):
                raise InfrastructureDown(f"The endpoint answered HTTP {response.status}.")
            while len(answer) <= _LONGEST_ANSWER and (chunk := await response.content.read(65536)):
                answer += chunk
        return answer

    async def advance(self, record: ExternalRun, work: Work, rule: JobRule) -> ExternalStatus:
        if not record.accepted:
            request = work.request
            body = {
                "repo": work.full_name, "repo_url": work.web_url, "pull": work.pull, "job": request.job,
                "commit": request.commit, "base": request.base, "base_commit": request.base_commit,
                "trigger": request.trigger, "trusted": request.trusted, "accelerator": rule.accelerator,
                "timeout_seconds": int(rule.timeout.total_seconds()), "inputs": rule.input_values,
                "ref": request.ref or None,
            }  # fmt: skip
            await self._call("PUT", record, body)
            record.accepted = True
        try:
            return msgspec.json.decode(await self._call("GET", record), type=ExternalStatus)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise InfrastructureDown("The endpoint's answer is not a run's status.") from error

    async def cancel(self, record: ExternalRun) -> None:
        await self._call("DELETE", record)
