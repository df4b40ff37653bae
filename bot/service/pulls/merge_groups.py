"""Reads what a group in GitHub's own merge queue is made of, and stores what its members' plans say."""

from dataclasses import replace

from sqlalchemy import Connection, delete, select

from bot.github import merge_queue
from bot.model.merge_groups import GroupMember
from bot.model.plan import Plan
from bot.model.pulls import Pull, Repo
from bot.model.snapshot import QueueEntry, Snapshot
from bot.policy.landing.merge_groups import contents_of
from bot.service.runtime.context import RepoContext
from bot.store import statements, work_queue
from bot.store.tables import group_members


def _members(connection: Connection, repo_id: int) -> tuple[GroupMember, ...]:
    return tuple(connection.scalars(select(group_members.c.record).where(group_members.c.repo_id == repo_id)))


async def read_entry(context: RepoContext, repo: Repo, pull: Pull, commit: str) -> QueueEntry:
    listed = await merge_queue.entries(context.client, repo.name, pull.base)
    if contents := contents_of(commit, pull.base_commit, listed):
        contents = replace(contents, members=await context.db.run(_members, repo.id))
    return QueueEntry(commit, await context.reader.checks(commit), contents)


def note_member(connection: Connection, snapshot: Snapshot, plan: Plan) -> None:
    """Store what the plan says of a member. If that changes, wake the members whose groups may contain it."""
    repo_id, pull, member = snapshot.repo.id, snapshot.pull, plan.group_member
    if not (pull.has_merge_queue or member):
        return
    stored = {one.number: one for one in _members(connection, repo_id)}
    if (before := stored.pop(pull.number, None)) == member:
        return
    if member is None:
        # GitHub announces the groups that this ends.
        connection.execute(
            delete(group_members).where(statements.of_pull(group_members, repo_id, pull.number))
        )
        return
    statements.put(connection, group_members, {"repo_id": repo_id, "pull": pull.number, "record": member})
    # A newcomer is at the back. A group that has been waiting to learn of one looks again by itself.
    for other in stored.values() if before else ():
        work_queue.make_due(connection, work_queue.Key("pull", repo_id, other.number))
