"""Turns `land.check` green for the one member that is about to be merged, and takes that back.

While a member waits, the check does not pass, so neither a person nor GitHub's auto-merge can jump the queue.
A branch's rules may require the check of the bot's own merge too. The pull request's reconcile writes it.
"""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime, timedelta

from sqlalchemy import Connection

from bot.model.queue.records import Ticket
from bot.model.records import Landing
from bot.policy.checks.passes import is_green, shown_checks
from bot.service.controls import pauses
from bot.service.pulls import landings
from bot.service.pulls.lag import Lagging
from bot.service.pulls.snapshot import Evaluation
from bot.service.queue import store
from bot.service.runtime.context import RepoContext
from bot.store import work_queue

POLL_SECONDS = 10.0
"""The reconcile that writes the check wakes the queue sooner."""
LONGEST_WAIT = timedelta(minutes=1)
"""After this the merge is tried anyway. Another pull request on the same commit may hold the check back."""


def _set(connection: Connection, repo_id: int, number: int, landing: Landing, at: datetime | None) -> None:
    assert landing.ticket
    ticket = replace(landing.ticket, cleared_at=at)
    landings.set_ticket(connection, repo_id, number, replace(landing, ticket=ticket), wake_queue=False)
    work_queue.make_due(connection, work_queue.Key("pull", repo_id, number))


async def require_green_check(context: RepoContext, seen: Evaluation, landing: Landing) -> None:
    """Clear a member whose turn has come, and raise Lagging until GitHub shows its check as passed."""
    name, pull, ticket = seen.rulebook.rules.land.check, seen.snapshot.pull, seen.plan.ticket
    if not (name and ticket):
        return
    if ticket.cleared_at is None:
        await context.db.run(
            _set, context.known.id, pull.number, replace(landing, ticket=ticket), context.now()
        )
        context.wake_workers()
    elif is_green(shown_checks(pull.checks).get(name)) or context.now() - ticket.cleared_at >= LONGEST_WAIT:
        return
    raise Lagging(POLL_SECONDS)


async def clear_next(context: RepoContext, number: int, landing: Landing, tested: Ticket) -> None:
    """Clear the member after one that the bot has just merged, and raise Lagging while its check is written.

    That merge has shown the tip and the rules, so this needs no read of GitHub. The check's own reconcile
    decides the member afresh, and so does its merge.
    """
    repo_id = context.known.id

    def clear(connection: Connection) -> bool:
        (present,) = store.landings_of(connection, repo_id, landing.base, [(number, landing.commit)])
        is_same = (present.state, present.at, present.ticket) == ("wanted", landing.at, tested)
        if not is_same or pauses.stopping(connection, repo_id, "landing"):
            return False
        _set(connection, repo_id, number, present, context.now())
        return True

    if await context.db.run(clear):
        context.wake_workers()
        raise Lagging(POLL_SECONDS)


def take_back(connection: Connection, repo_id: int, members: Mapping[int, Landing]) -> None:
    """Make the check wait again for any of these members that was cleared, and cannot land after all.

    That includes one whose merge is to be repeated. If it did go through, the check's pass is restored.
    """
    for number, landing in members.items():
        if landing.ticket and landing.ticket.cleared_at:
            _set(connection, repo_id, number, landing, None)
