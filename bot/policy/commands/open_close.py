"""Implements `/close`, `/reopen` and `/retitle`, which lend nobody more than GitHub itself would allow."""

from collections.abc import Iterator

from bot.model.decisions.acts import ActJudged
from bot.model.people import Account, Role
from bot.policy import trust
from bot.policy.commands.call import CommandCall, CommandRefused
from bot.policy.commands.syntax import commands_in
from bot.policy.inquiry import known
from bot.policy.ledger import Ledger
from bot.text import replies

MAX_TITLE = 256
_CLOSE_REASONS = ("not-planned", "duplicate", "completed")


def close(call: CommandCall) -> None:
    call.args = tuple(arg for arg in call.args if arg.lower() not in _CLOSE_REASONS)
    call.refuse_arguments()
    # After a pause, the command can be read when people have long since closed and reopened it by hand.
    if (reopened := call.ledger.pull.last("reopened")) and reopened.at > call.act.at:
        raise CommandRefused(replies.REOPENED_SINCE)
    call.ledger.send(call.act.id, "close")


def _closers(ledger: Ledger) -> Iterator[Account]:
    """Yield who closed the pull request, by hand or by command. Nobody if the rules did, as for staleness."""
    closed, reopened = ledger.pull.last("closed"), ledger.pull.last("reopened")
    if closed is None or not ledger.snapshot.is_bot(closed.actor):
        yield from [closed.actor] if closed and closed.actor else []
        return
    for event in (*ledger.pull.timeline, *ledger.pull.review_comments):
        in_time = event.at <= closed.at and not (reopened and event.at < reopened.at)
        if not (in_time and event.actor and (judged := ledger.recall(ActJudged(event.id)))):
            continue
        commands, _ = commands_in(event.text, ledger.snapshot.bot_login)
        # A comment counts as refused if any one of its commands was.
        if any(command.name == "close" for command in commands) and (
            judged.outcome == "accepted" or known(trust.may(ledger, event.actor, "close"))
        ):
            yield event.actor


def reopen(call: CommandCall) -> None:
    ledger = call.ledger
    call.refuse_arguments()
    if ledger.pull.state != "closed":
        raise CommandRefused(replies.already(ledger.pull.state))
    if ledger.is_author(call.actor):
        other = next((one for one in _closers(ledger) if one.id != call.actor.id), None)
        if other and not known(ledger.ask.has_role(call.actor, Role.TRIAGE)):
            raise CommandRefused(replies.closed_by_another(other))
    ledger.send(call.act.id, "reopen", names=(f"#{ledger.pull.number}",))


def retitle(call: CommandCall) -> None:
    if not 0 < len(title := " ".join(call.rest.split())) <= MAX_TITLE:
        raise CommandRefused(replies.needs_title(MAX_TITLE))
    call.ledger.send(call.act.id, "retitle", names=(title,))
