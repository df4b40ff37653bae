"""Reads a repository's branches and tags, and the commits that they name."""

import re
from collections.abc import Iterable
from urllib.parse import quote

from bot.github import inspection
from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.errors import Refused
from bot.model.refs import HEADS, TAGS, Ref

_GIT = "repos/{owner}/{repo}/git"
_COMMIT_ID = re.compile("[0-9a-fA-F]{40}")
_MAX_NESTED_TAGS = 10


class Refs:
    def __init__(self, client: Client, repo: str) -> None:
        self._client, self._name, self._repo = client, repo, repo_parts(repo)
        self._kinds: dict[str, str] = {}

    async def starting_with(self, prefix: str) -> dict[str, str]:
        """Map the refs whose full names start so to their objects. An unchanged list costs no API budget."""
        url = f"{_GIT}/matching-refs/{quote(prefix.removeprefix('refs/').rstrip('/'))}"
        listed = [one async for one in self._client.getiter(url, self._repo)]
        self._kinds |= {one["object"]["sha"]: one["object"]["type"] for one in listed}
        return {one["ref"]: one["object"]["sha"] for one in listed if one["ref"].startswith(prefix)}

    async def matching(self, patterns: Iterable[str]) -> dict[str, str]:
        """List at least the refs that these patterns match. GitHub can filter only by a prefix."""
        prefixes, found = {pattern.partition("*")[0] for pattern in patterns}, dict[str, str]()
        for prefix in sorted(prefixes):
            if not prefix.startswith(tuple(prefixes - {prefix})):
                found |= await self.starting_with(prefix)
        return found

    async def commit_of(self, target: str) -> str | None:
        """Follow a listed object through any annotated tags. None if it leads to a tree or a blob."""
        kind = self._kinds.get(target)
        for _ in range(_MAX_NESTED_TAGS):
            if kind == "tag":
                tagged = (await self._client.getitem(f"{_GIT}/tags/{target}", self._repo))["object"]
                kind, target = tagged["type"], tagged["sha"]
        return target if kind == "commit" else None

    async def rule_types(self, branch: str) -> set[str]:
        """Return the types of the rules that rulesets put on a branch."""
        try:
            in_force = await inspection.branch_rules(self._client, self._name, branch)
        except Refused as refusal:
            # The account's plan, or this Enterprise Server, has no rulesets.
            if refusal.status not in (403, 404):
                raise
            return set()
        return {kind for kinds in in_force.values() for kind in kinds}

    async def has_protection(self, branch: str) -> bool:
        """Tell whether any protection or ruleset applies to a branch."""
        url = "repos/{owner}/{repo}/branches/{branch}"
        found = await self._client.getitem(url, self._repo | {"branch": branch})
        return bool(found["protected"] or await self.rule_types(branch))

    async def _commit(self, id: str) -> list[Ref]:
        try:
            found = await self._client.getitem(f"{_GIT}/commits/{id}", self._repo)
        except Refused as refusal:
            if refusal.status not in (404, 422):
                raise
            return []
        return [Ref(id, id)] if found["sha"] == id else []

    async def named(self, typed: str) -> list[Ref]:
        """Return all that a name can mean. A full id means the commit, even if a branch is called so."""
        if _COMMIT_ID.fullmatch(typed):
            return await self._commit(typed.lower())
        found = []
        for name in [typed] if typed.startswith((HEADS, TAGS)) else [HEADS + typed, TAGS + typed]:
            target = (await self.starting_with(name)).get(name)
            if commit := target and await self.commit_of(target):
                found.append(Ref(name, commit))
        return found
