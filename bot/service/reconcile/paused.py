"""Keeping to a pause. Its work stays in the queue, put off, so that resuming needs no event."""

from contextlib import suppress

from bot.config.rules.schema import Rules
from bot.github.errors import OverLimit
from bot.github.writer import Writer
from bot.model.controls import Pause
from bot.model.writes import PutComment
from bot.service.controls.modes import modes_of
from bot.service.controls.pauses import Paused, stop_if_paused, unless_paused
from bot.service.pulls import landings
from bot.service.runtime.context import Service
from bot.service.runtime.rules import rules_in_force
from bot.service.runtime.workers import Handler
from bot.store import repos
from bot.store.queue import Key
from bot.text import pauses as text
from bot.text.escape import fit
from bot.text.status import STATUS_MARK, status_comment

# Resuming makes the work due at once. This is only for a pause that was removed in another way.
PUT_OFF_SECONDS = 3600.0


def _sets_gates(rules: Rules) -> bool:
    review = rules.review.approvals or rules.review.code_owners
    return bool(review or rules.wants_landing or rules.land.checks or rules.jobs or rules.cla.agreement)


async def _show_notice(service: Service, key: Key, pause: Pause) -> None:
    """The one write that a paused repository gets. The first pass after the pause takes it away."""
    known = await service.db.run(repos.find, key.repo_id)
    if known is None or not (await modes_of(service, known)).is_live("status"):
        return
    visit = await service.visit(known)
    repo, pull = await visit.reader.pull(key.pull)
    if repo.id != known.id or repo.archived:
        return
    ours = (e for e in pull.timeline if e.kind == "comment" and e.actor and e.actor.login == visit.bot_login)
    status = next((event for event in ours if event.text.startswith(STATUS_MARK)), None)
    # Where only labels wait, nobody is kept waiting, and the comment would stay for ever.
    if not status and not (pull.state == "open" and _sets_gates((await rules_in_force(visit, repo)).rules)):
        return
    shown = status.text if status else ""
    if pull.state == "open":
        body = fit(text.with_notice(shown, STATUS_MARK, pause))
    elif text.without_notice(shown, STATUS_MARK):
        return
    else:
        # It came and went during the pause, so no pass will ever look at it.
        body = status_comment(pull, (), ())
    if shown.split() != body.split():
        await Writer(visit.client, repo, pull).write(PutComment(body, status.comment_id if status else None))


async def _put_off(service: Service, key: Key, pause: Pause) -> float:
    if key.kind == "pull":
        # One that is past a limit is refused once the pause is over.
        with suppress(OverLimit):
            await _show_notice(service, key, pause)
    elif key.kind == "land":
        await service.db.run(landings.hold_all, key.repo_id, text.plain(pause))
        service.wake_workers()
    return PUT_OFF_SECONDS


def within_pauses(handler: Handler) -> Handler:
    """For all work on a repository: none starts while it is paused, and a pass stops at its next write."""

    async def kept(service: Service, key: Key) -> float | None:
        if not key.repo_id:
            return await handler(service, key)
        try:
            await stop_if_paused(service, key.repo_id)
            with unless_paused(service, key.repo_id):
                return await handler(service, key)
        except Paused as paused:
            pause = paused.pause
        return await _put_off(service, key, pause)

    return kept
