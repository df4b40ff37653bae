"""Runs jobs as GitHub Actions workflows, through the App's own client."""

from collections.abc import Mapping

from bot.github.errors import Refused
from bot.github.workflows import Workflows
from bot.jobs.dispatch import Unrunnable
from bot.model.runs import WorkflowRun
from bot.service.runs.execution import UNINSTALLED
from bot.service.runtime.context import RepoContext, RepoContexts
from bot.store import repos
from bot.store.database import Database


class GitHubActions:
    """Implements `Actions`. It finds a repository by id, since the runners may hold an old name."""

    def __init__(self, db: Database, contexts: RepoContexts) -> None:
        self._db = db
        self._contexts = contexts

    async def _reach(self, repo_id: int) -> tuple[RepoContext, Workflows]:
        if (known := await self._db.run(repos.find, repo_id)) is None:
            raise Unrunnable(UNINSTALLED.reason)
        context = await self._contexts.open(known)
        return context, Workflows(context.client, known.name)

    async def dispatch(self, repo_id: int, repo: str, workflow: str, inputs: Mapping[str, str]) -> int | None:
        context, workflows = await self._reach(repo_id)
        if (current := await context.reader.repo()).id != repo_id:
            raise Unrunnable(UNINSTALLED.reason)
        try:
            return await workflows.dispatch(workflow, current.default_branch, inputs)
        except Refused as refusal:
            if refusal.status == 404:
                raise Unrunnable(
                    f"The branch {current.default_branch} has no workflow {workflow}.", "maintainer"
                ) from None
            raise Unrunnable(
                f"GitHub would not start {workflow}: {refusal.message[:300]}", "maintainer"
            ) from None

    async def find(self, repo_id: int, repo: str, workflow: str, text: str) -> int | None:
        context, workflows = await self._reach(repo_id)
        try:
            return await workflows.find(workflow, context.bot_login, text)
        except Refused as refusal:
            if refusal.status != 404:
                raise
            return None

    async def read(self, repo_id: int, repo: str, run: int) -> WorkflowRun:
        _, workflows = await self._reach(repo_id)
        return await workflows.read(run)

    async def cancel(self, repo_id: int, repo: str, run: int) -> None:
        _, workflows = await self._reach(repo_id)
        await workflows.cancel(run)
