"""Reads a stacked pull request's parent, and wakes the children when their parent opens or closes."""

from dataclasses import replace

from sqlalchemy import Connection

from bot.config.rules.schema import Rules
from bot.github import stacks as github_stacks
from bot.model.pulls import Pull, Repo
from bot.model.snapshot import Snapshot
from bot.model.stacks import Parent
from bot.policy.landing.stacks import may_be_stacked
from bot.service.pulls import landings
from bot.service.pulls import store as pull_store
from bot.service.runtime.context import RepoContext
from bot.store import work_queue


async def read_parent(
    context: RepoContext, repo: Repo, pull: Pull, rules: Rules, was_open: bool
) -> Parent | None:
    """Return the pull request whose branch is this one's base, unless that branch is long-lived.

    One that was closed already when it was last seen has no more use for a parent.
    """
    if not (may_be_stacked(repo, pull, rules) and (was_open or pull.state == "open")):
        return None
    parent = await github_stacks.find_parent(context.client, repo, pull, context.reader.role)
    if parent is None or await github_stacks.is_protected(context.client, repo, pull.base):
        return None
    if parent.state == "closed":
        # GitHub shows a pull request that landed through the mirror as closed, unless its commits came back.
        for landing in await context.db.run(landings.for_pull, repo.id, parent.number):
            if landing.commit == parent.head and landing.state in ("imported", "landed"):
                return replace(parent, state="landed" if landing.state == "landed" else "open")
    return parent


def wake_children(connection: Connection, snapshot: Snapshot, was_open: bool) -> None:
    """Make due the pull requests that are based on this one's branch, if it has just opened or closed."""
    repo, pull = snapshot.repo, snapshot.pull
    if was_open != (pull.state == "open") and pull.head_owner.lower() == repo.owner.lower():
        for number in pull_store.based_on(connection, repo.id, pull.head_branch):
            work_queue.make_due(connection, work_queue.Key("pull", repo.id, number))
