"""Git plumbing in subprocesses, on bare repositories."""

from bot.git.repository import GitError, Remote, Repository

__all__ = ["GitError", "Remote", "Repository"]
