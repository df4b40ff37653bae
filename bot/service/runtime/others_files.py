"""Reads and caches files in other repositories: an owner's default rules, and those that rules extend."""

from collections.abc import Collection
from contextlib import suppress

import cachetools

from bot.github.client import Client
from bot.github.errors import Gone, Refused
from bot.github.reader import Reader
from bot.model.pulls import Repo

_KEPT_SECONDS = 300


def push_to(repo: str) -> str:
    """Return the subject under which a push to a repository is announced to the replicas."""
    return f"push {repo.lower()}"


class OthersFiles:
    def __init__(self) -> None:
        self._cache: cachetools.TTLCache[tuple[int, bool, str], bytes | None] = cachetools.TTLCache(
            1000, _KEPT_SECONDS
        )

    async def read(self, client: Client, installation: int, repo: Repo, reference: str) -> bytes | None:
        """Read `OWNER/REPO:PATH` for the rules of `repo`. None if it is missing, or may not be shown there.

        Errors quote the file, so a private one is read only for its owner's private repositories.
        """
        key, (name, _, path) = (installation, repo.private, reference), reference.partition(":")
        shared = repo.private and name.lower() == f"{repo.owner}/.github".lower()
        with suppress(KeyError):
            return self._cache[key]
        reader, content = Reader(client, name, own_app=0), None
        with suppress(Gone, Refused):
            other = await reader.repo()
            if other.default_commit and (shared or not other.private):
                [content] = (await reader.blobs([f"{other.default_commit}:{path}"])).values()
        self._cache[key] = content
        return content

    def forget(self, changes: Collection[str]) -> bool:
        """Drop the files of the repositories that these changes pushed to. True if there were any."""
        stale = [key for key in self._cache if push_to(key[2].partition(":")[0]) in changes]
        for key in stale:
            self._cache.pop(key, None)
        return bool(stale)
