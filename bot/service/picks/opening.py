"""Opens the pull request of a revert or cherry-pick. Any step can be repeated after a crash.

The record is stored before the push, so that the pull request is never seen without it. The work holds the
lease of the original pull request, so only one replica does it.
"""

from dataclasses import replace

from sqlalchemy import Connection

from bot.github.errors import Refused, Unavailable
from bot.github.pulls import PullsApi
from bot.model.controls import AuditEntry
from bot.model.picks import LandedChange, Pick, PickRequest, branch_for
from bot.model.records import BotPull
from bot.model.snapshot import Snapshot
from bot.policy.picks import pick_heads
from bot.policy.picks.picks import landed_change
from bot.service.picks import commits
from bot.service.picks.commits import CannotPick
from bot.service.pulls import exports
from bot.service.runtime.branches import Branches
from bot.service.runtime.context import RepoContext
from bot.store import audit
from bot.text import picks as text


def _pick(snapshot: Snapshot, request: PickRequest, exact: bool) -> Pick:
    earlier = pick_heads.pick_of(snapshot)
    made, undone = tuple(sorted(pick_heads.authors_on_record(snapshot))), earlier.undoes if earlier else ()
    return Pick(request, exact, *((undone, made) if request.kind == "revert" else (made, undone)))


async def _push(
    context: RepoContext,
    snapshot: Snapshot,
    request: PickRequest,
    landed: LandedChange,
    stored: BotPull | None,
) -> BotPull:
    """Put the commit on the bot's branch, unless an earlier try has, and return its record."""
    repo, number, base = snapshot.repo, snapshot.pull.number, request.branch or landed.base
    branches, branch = Branches(context, repo), branch_for(request, number, landed)
    tip, pushed = await branches.tips(base, branch)
    if tip is None:
        raise CannotPick(text.no_such_branch(base))
    if stored and pushed == stored.head:
        return stored
    if pushed:
        raise CannotPick(text.branch_in_the_way(branch))
    made = await context.with_commits(
        repo, [tip, landed.commit, landed.head], lambda git: commits.make(git, snapshot, request, landed, tip)
    )
    record = BotPull(number, branch, base, made.commit, "open", context.now(), purpose=request.kind)
    record = replace(record, pick=_pick(snapshot, request, made.exact))
    await context.db.run(exports.put, repo.id, record)
    if not await branches.move(branch, "", made.commit):
        raise CannotPick(text.branch_in_the_way(branch))
    return record


def _store_opened(connection: Connection, repo_id: int, record: BotPull) -> None:
    assert record.pick
    request, asker = record.pick.request, record.pick.request.asker
    entry = AuditEntry(
        record.at, request.kind, asker.login if asker else "", repo_id, record.number, record.head,
        record.base, f"opened #{record.pull}", asker.id if asker else None,
    )  # fmt: skip
    audit.add(connection, entry, f"pick:{repo_id}:{record.branch}")
    exports.put(connection, repo_id, record)


async def open_pick(context: RepoContext, snapshot: Snapshot, request: PickRequest) -> str:
    """Open the pull request unless it exists, and return the answer for the asker. Raises CannotPick."""
    repo, pull = snapshot.repo, snapshot.pull
    if (landed := landed_change(snapshot)) is None:
        raise CannotPick(text.NOT_LANDED)
    api, branch = PullsApi(context.client, repo, context.bot_login), branch_for(request, pull.number, landed)
    record = await context.db.run(exports.find, repo.id, branch)
    # The search also finds one whose opening GitHub answered with an error, or that a backup lacks.
    found = await api.find(branch, "all")
    number = (record and record.pull) or (found and found.number)
    if not number:
        record = await _push(context, snapshot, request, landed, record)
        assert record.pick
        first = record.pick.request
        body = text.description(first, pull.number, pull.author, landed.commit)
        try:
            number = await api.open(branch, record.base, text.title(first, pull.title), body)
        except Refused as refusal:
            if "already exists" in refusal.message:
                raise Unavailable("GitHub does not list the pull request yet") from None
            raise
        return await _note_opened(context, repo.id, record, number, request)
    if record and record.pick and (record.pull is None or record.pick.request.cause == request.cause):
        return await _note_opened(context, repo.id, record, number, request)
    return text.already_opened(request, number, found.state if found else "open")


async def _note_opened(
    context: RepoContext, repo_id: int, record: BotPull, number: int, request: PickRequest
) -> str:
    await context.db.run(_store_opened, repo_id, replace(record, pull=number))
    context.wake_workers()
    return text.opened(request, number)


async def delete_branch(context: RepoContext, snapshot: Snapshot, head: str) -> None:
    """Delete the branch of a pick that has landed, unless it has moved on from `head`."""
    if record := snapshot.bot_pull:
        await Branches(context, snapshot.repo).move(record.branch, head, "")
        await context.db.run(exports.put, snapshot.repo.id, replace(record, state="landed", finished=True))
