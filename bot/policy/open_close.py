"""Implements `/close`, `/reopen` and `/retitle`, which lend nobody more than GitHub itself would allow."""

from bot.model.decisions import ActJudged
from bot.model.people import Account, Role
from bot.policy.call import CommandCall, CommandRefused
from bot.policy.inquiry import known
from bot.policy.ledger import Ledger
from bot.policy.syntax import commands_in
from bot.text import replies

MAX_TITLE = 256
_CLOSE_REASONS = ("not-planned", "duplicate", "completed")


def close(call: CommandCall) -> None:
    call.args = tuple(arg for arg in call.args if arg.lower() not in _CLOSE_REASONS)
    call.refuse_arguments()
    call.ledger.send(call.act.id, "close")


def _closer(ledger: Ledger) -> Account | None:
    """Return who closed the pull request, by hand or by command. None if the rules did, as for staleness."""
    closed, reopened = ledger.pull.last("closed"), ledger.pull.last("reopened")
    if closed is None or not ledger.snapshot.is_bot(closed.actor):
        return closed.actor if closed else None
    for event in reversed((*ledger.pull.timeline, *ledger.pull.review_comments)):
        judged = ledger.recall(ActJudged(event.id))
        in_time = event.at <= closed.at and not (reopened and event.at < reopened.at)
        if judged and in_time and not ledger.snapshot.is_bot(event.actor):
            commands, _ = commands_in(event.text, ledger.snapshot.bot_login)
            if any(command.name == "close" for command in commands):
                return event.actor
    return None


def reopen(call: CommandCall) -> None:
    ledger = call.ledger
    call.refuse_arguments()
    if ledger.pull.state != "closed":
        raise CommandRefused(replies.already(ledger.pull.state))
    closer = _closer(ledger)
    overrules = closer and closer.id != call.actor.id and ledger.is_author(call.actor)
    if closer and overrules and not known(ledger.ask.has_role(call.actor, Role.TRIAGE)):
        raise CommandRefused(replies.closed_by_another(closer))
    ledger.send(call.act.id, "reopen", names=(f"#{ledger.pull.number}",))


def retitle(call: CommandCall) -> None:
    if not 0 < len(title := " ".join(call.rest.split())) <= MAX_TITLE:
        raise CommandRefused(replies.needs_title(MAX_TITLE))
    call.ledger.send(call.act.id, "retitle", names=(title,))
