"""Has GitHub rebase a pull request's branch, if its head is still the one that was asked about."""

import re

from bot.git import Repository
from bot.git.merges import NotMergeable, merge
from bot.github.errors import Refused
from bot.github.pulls import PullsApi
from bot.github.stacks import is_protected
from bot.model.controls import AuditEntry
from bot.model.records import OutboxItem
from bot.model.snapshot import Snapshot
from bot.service.runtime.context import RepoContext
from bot.store import audit
from bot.text import picks as text

# GitHub documents none of its refusals. One that matches neither pattern is passed on in its own words.
_MOVED = re.compile(r"expected head|head (sha|oid)|head branch was modified", re.IGNORECASE)
_FORBIDDEN = re.compile(r"permission to update head", re.IGNORECASE)


def _is_behind(git: Repository, base: str, head: str) -> bool:
    return merge(git, base, head).commit != head


async def rebase(context: RepoContext, snapshot: Snapshot, item: OutboxItem) -> str | None:
    """Rebase the branch, and return None, or else the reason that it was left alone."""
    repo, pull, (head, base) = snapshot.repo, snapshot.pull, item.names
    if pull.state != "open":
        return None
    if (pull.head, pull.base) != (head, base):
        pushed = pull.last("force_pushed")
        is_done = pushed and snapshot.is_bot(pushed.actor) and pushed.commit == pull.head != head
        return None if is_done else text.BRANCH_MOVED
    in_fork = pull.head_owner.lower() != repo.owner.lower()
    # The App may be allowed past a branch's protection, and the asker not.
    if not in_fork and await is_protected(context.client, repo, pull.head_branch):
        return text.long_lived(pull.head_branch)
    by_hand, ends = text.rebase_by_hand(f"{repo.url}.git", base), [pull.base_commit, head]
    try:
        if not await context.with_commits(repo, ends, lambda git: _is_behind(git, *ends)):
            return text.up_to_date(base)
        await PullsApi(context.client, repo, context.bot_login).rebase(pull.node_id, head)
    except NotMergeable as conflict:
        return f"{text.rebase_conflict(base, conflict.paths, head)} {by_hand}"
    except Refused as refusal:
        if _MOVED.search(refusal.message):
            return text.BRANCH_MOVED
        forbidden = in_fork and _FORBIDDEN.search(refusal.message)
        return f"{text.FORK_FORBIDS if forbidden else text.refused(refusal.message)}\n\n{by_hand}"
    entry = AuditEntry(context.now(), "rebase", item.text, repo.id, pull.number, head, base)
    await context.db.run(audit.add, entry, f"rebase:{item.id}")
    return None
