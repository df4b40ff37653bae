"""Reads, creates and deletes the bot's branches with git, whose answers do not lag as the API's can."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from bot.git import GitError, Remote, Repository
from bot.github import guards
from bot.github.errors import Refused
from bot.model.pulls import Repo
from bot.service.runtime.context import RepoContext

Result = TypeVar("Result")
_TEMPORARY = ("Internal Server Error", "cannot lock ref", "failed to update ref")
_DENIED = ("The requested URL returned error: 403", "Write access to repository not granted")


@dataclass(frozen=True)
class Branches:
    """The branches of one repository. Reverts, cherry-picks and the merge queue push through this."""

    context: RepoContext
    repo: Repo

    async def _run(self, action: Callable[[Repository, Remote], Result], write: str = "") -> Result:
        # Outside the clone's lock, so that a slow host holds up no other pull request.
        git = await self.context.with_commits(self.repo, [self.repo.default_commit], lambda git: git)

        async def attempt(token: str) -> Result:
            if write:
                await guards.ask(write)
            return await asyncio.to_thread(action, git, Remote(f"{self.repo.url}.git", token))

        return await self.context.app.run_git(self.context.known.installation, attempt, str)

    async def _listed(self, *patterns: str) -> dict[str, str]:
        refs = [f"refs/heads/{pattern}" for pattern in patterns]
        listed = await self._run(lambda git, to: git.run("ls-remote", "--", to.url, *refs, remote=to))
        rows = (row.partition("\t") for row in listed.decode(errors="replace").splitlines())
        return {ref.removeprefix("refs/heads/"): id for id, _, ref in rows}

    async def tips(self, *branches: str) -> list[str | None]:
        return list(map((await self._listed(*branches)).get, branches))

    async def under(self, prefix: str) -> dict[str, str]:
        """Return the tips of the branches whose names start so."""
        return {
            name: id for name, id in (await self._listed(f"{prefix}*")).items() if name.startswith(prefix)
        }

    async def move(self, branch: str, old: str, new: str) -> bool:
        """Move a branch only if it is at `old`, and return whether it was. An empty id means no branch.

        Raises Refused if GitHub forbids it.
        """
        ref = f"refs/heads/{branch}"

        def push(git: Repository, to: Remote) -> bool:
            options = ("--porcelain", f"--force-with-lease={ref}:{old}")
            done = git.attempt("push", *options, "--", to.url, f"{new}:{ref}", remote=to)
            said = done.stdout.decode(errors="replace")
            reason = said.partition("[remote rejected]")[2].partition("\n")[0].strip(" ()")
            if reason and not any(sign in reason for sign in _TEMPORARY):
                raise Refused(403, reason)
            if done.returncode and "stale info" not in said:
                raise GitError(f"git push failed: {reason or done.stderr.decode(errors='replace').strip()}")
            return not done.returncode

        try:
            return await self._run(push, f"git push {ref}")
        except GitError as error:
            if any(sign in str(error) for sign in _DENIED):
                raise Refused(403, "Resource not accessible by integration") from None
            raise
