"""Puts off the work of a paused repository. It stays in the queue, so that resuming needs no event."""

from contextlib import suppress

from bot.config.rules.schema import Rules
from bot.github.errors import OverLimit
from bot.github.writer import Writer
from bot.model.controls import Pause
from bot.model.writes import PutComment
from bot.service.controls.modes import ModeControl
from bot.service.landing import github_queue
from bot.service.pulls import landings
from bot.service.runtime.context import RepoContexts
from bot.service.runtime.rules import rules_in_force
from bot.service.runtime.wakeup import Wakeup
from bot.store import repos
from bot.store.database import Database
from bot.store.work_queue import Key
from bot.text import pauses as text
from bot.text.escape import fit
from bot.text.status import STATUS_MARK, plain_status

# Resuming makes the work due at once. This is only for a pause that was removed in another way.
PUT_OFF_SECONDS = 3600.0


def _sets_gates(rules: Rules) -> bool:
    review = rules.review.approvals or rules.review.code_owners
    return bool(review or rules.wants_landing or rules.land.checks or rules.jobs or rules.cla.agreement)


async def _show_notice(
    db: Database, contexts: RepoContexts, mode_control: ModeControl, key: Key, pause: Pause
) -> None:
    """Show the pause in the status comment.

    The first reconcile after the pause removes the notice.
    """
    known = await db.run(repos.find, key.repo_id)
    if known is None or not (await mode_control.read(known)).is_live("status"):
        return
    context = await contexts.open(known)
    repo, pull = await context.reader.pull(key.pull)
    if repo.id != known.id or repo.archived:
        return
    ours = (
        e for e in pull.timeline if e.kind == "comment" and e.actor and e.actor.login == context.bot_login
    )
    status = next((event for event in ours if event.text.startswith(STATUS_MARK)), None)
    # Where only labels wait, nobody is kept waiting, and the comment would stay for ever.
    if not status and not (pull.state == "open" and _sets_gates((await rules_in_force(context, repo)).rules)):
        return
    shown = status.text if status else ""
    if pull.state == "open":
        body = fit(text.with_notice(shown, STATUS_MARK, pause))
    elif text.without_notice(shown, STATUS_MARK):
        return
    else:
        # It came and went during the pause, so it will never be reconciled.
        body = plain_status(pull, (), ())
    if shown.split() != body.split():
        await Writer(context.client, repo, pull).write(
            PutComment(body, status.comment_id if status else None)
        )


async def _leave_githubs_queue(
    db: Database, contexts: RepoContexts, mode_control: ModeControl, key: Key
) -> None:
    known = await db.run(repos.find, key.repo_id)
    if known and (await mode_control.read(known)).is_live("landing"):
        await github_queue.take_out_for_pause(await contexts.open(known), key.pull)


async def put_off(
    db: Database,
    contexts: RepoContexts,
    mode_control: ModeControl,
    wake_workers: Wakeup,
    key: Key,
    pause: Pause,
) -> float:
    """Show the pause on what was about to be worked on, and return the seconds until it is due again."""
    if key.kind == "pull":
        # One that is past a limit is refused once the pause is over.
        with suppress(OverLimit):
            await _leave_githubs_queue(db, contexts, mode_control, key)
            await _show_notice(db, contexts, mode_control, key, pause)
    elif key.kind == "land":
        await db.run(landings.hold_all, key.repo_id, text.plain(pause))
        await db.run(github_queue.wake_if_paused, key.repo_id)
        wake_workers()
    return PUT_OFF_SECONDS
