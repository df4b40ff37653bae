"""Makes GitHub's merge call, and works out what a refusal means."""

import re

from bot.github.client import Client
from bot.github.confirmation import confirmed
from bot.github.errors import Refused, Unavailable

_PULL = "repos/{owner}/{repo}/pulls/{number}"
# GitHub answers 405 both to a merge that is too early and to one that it will never make, and documents
# neither wording. Only these messages are taken as final, since wrongly retrying costs just a few tries.
_NEVER = re.compile(
    r"not allowed|merge queue|not authorized|protected ref"
    r"|signatures|signed commits|must not contain merge commits|linear history",
    re.IGNORECASE,
)
_NEEDS_REBASE = re.compile(r"can(not|'t) be rebased|merge conflict", re.IGNORECASE)
_CHECK_NAME = re.compile(r'"[^"]*"')


class TooEarly(Refused):
    """The merge may succeed later as it is: once a check has passed, say, or someone has approved."""

    def __init__(self, message: str, merge_state: str) -> None:
        super().__init__(405, " ".join(message.split()))
        self.merge_state = merge_state


class NeedsRebase(Refused):
    """The head does not merge into its base, or cannot be rebased onto it."""


class Stacked(Refused):
    """The pull request is in a stack. GitHub's call for stacks would also merge the ones below it."""


class Overtaken(Refused):
    """The head has moved, or another merge got in between GitHub's own two steps."""


async def merge_state(client: Client, names: dict[str, str]) -> str:
    """Return GitHub's word for whether it would merge now, such as `clean`, `blocked` or `unknown`."""
    return str(confirmed(await client.getitem(_PULL, dict(names)), "mergeable_state"))


async def merge(client: Client, names: dict[str, str], method: str, commit: str) -> str:
    """Merge, if `commit` is still the head, and return the branch's new tip if GitHub names it.

    Returns only if GitHub's reply or state says `merged`.
    """
    refusal = None
    try:
        reply = await client.put(_PULL + "/merge", dict(names), data={"sha": commit, "merge_method": method})
        if isinstance(reply, dict) and reply.get("merged") is True:
            return str(reply.get("sha") or "")
    except Refused as error:
        if error.status == 403 and "stack" in error.message.lower():
            raise Stacked(error.status, error.message) from None
        if error.status == 409 or "base branch was modified" in error.message.lower():
            raise Overtaken(error.status, error.message) from None
        if error.status != 405:
            raise
        refusal = error
    # A PUT whose connection drops is sent again, and then finds its own merge in the way.
    pull = await client.getitem(_PULL, dict(names))
    if confirmed(pull, "merged") and pull["head"]["sha"] == commit:
        return str(pull.get("merge_commit_sha") or "")
    if refusal is None:
        raise Unavailable("GitHub's reply to the merge call does not say that it merged")
    words = _CHECK_NAME.sub("", refusal.message)
    if pull["mergeable"] is False or _NEEDS_REBASE.search(words):
        raise NeedsRebase(refusal.status, refusal.message)
    if _NEVER.search(words):
        raise refusal
    raise TooEarly(refusal.message, pull["mergeable_state"])
