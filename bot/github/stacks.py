"""Finds the pull request that was opened from a branch, and tells whether that branch is there to stay."""

from collections.abc import Awaitable, Callable, Iterable
from datetime import datetime

from bot.github.app import repo_parts
from bot.github.client import Client
from bot.github.paging import Json
from bot.model.people import Account, Role
from bot.model.pulls import Pull, Repo
from bot.model.stacks import Parent

_REPO = "repos/{owner}/{repo}"
# A rule such as signed commits often covers every branch. These two are not put on a branch for one change.
_LASTING_RULES = ("deletion", "pull_request")
_MAX_STRANGERS = 3
ReadRole = Callable[[Account], Awaitable[Role]]


def _is_parent(listed: Json, repo: Repo, child: Pull) -> bool:
    head = listed["head"]
    # The filter goes by the owner's name, and an organisation can own a fork of its own repository.
    from_base = head["ref"] == child.base and (head["repo"] or {}).get("id") == repo.id
    own_branch = child.head_owner.lower() == repo.owner.lower()
    return from_base and not (own_branch and listed["base"]["ref"] == child.head_branch)


async def _by_a_writer(candidates: Iterable[Json], role: ReadRole) -> Json | None:
    """Return the first whose author could have pushed its branch.

    Anyone can open a pull request between two branches of a public repository, and so would hold up all
    that are based on one. Past a few such authors the next is believed, as the real parent may be hidden.
    """
    strangers = set[int]()
    for one in candidates:
        if not (user := one["user"]) or user["id"] in strangers:
            continue
        author = Account(user["id"], user["login"])
        if author.is_app or len(strangers) == _MAX_STRANGERS or await role(author) >= Role.WRITE:
            return one
        strangers.add(author.id)
    return None


async def find_parent(client: Client, repo: Repo, child: Pull, role: ReadRole) -> Parent | None:
    """Return the newest open pull request from the child's base branch, or else the last to be closed."""
    names = repo_parts(repo.name) | {"head": f"{repo.owner}:{child.base}"}
    listed = await client.getitem(_REPO + "/pulls?state=all&per_page=100{&head}", names)
    parents = [one for one in listed if _is_parent(one, repo, child)]
    parents.sort(key=lambda one: (one["state"] == "open", one["closed_at"] or "", one["number"]))
    if (one := await _by_a_writer(reversed(parents), role)) is None:
        return None
    closed_at = datetime.fromisoformat(one["closed_at"]) if one["closed_at"] else None
    return Parent(
        one["number"],
        "open" if one["state"] == "open" else "landed" if one["merged_at"] else "closed",
        one["base"]["ref"],
        one["head"]["sha"],
        closed_at,
    )


async def is_protected(client: Client, repo: Repo, branch: str) -> bool:
    """Tell whether a branch has a protection rule, or a ruleset that marks it as long-lived."""
    names = repo_parts(repo.name) | {"branch": branch}
    found = await client.find(_REPO + "/branches/{branch}", names)
    if not found or not found["protected"]:
        return False
    if (found.get("protection") or {}).get("enabled"):
        return True
    rules = await client.getitem(_REPO + "/rules/branches/{branch}?per_page=100", names)
    return any(rule["type"] in _LASTING_RULES for rule in rules)
