"""Runs the few commands that work on a closed or merged pull request, which `CommandSpec.when_closed` marks.

The texts stay unread, so that their stops still count if the pull request is reopened.
"""

from contextlib import suppress
from datetime import timedelta

from bot.config.rules.commands import COMMANDS
from bot.model.decisions.acts import ActJudged
from bot.policy import restored
from bot.policy.commands import acts, texts
from bot.policy.inquiry import Unanswered
from bot.policy.ledger import Ledger

# A closed pull request is seldom read, so a command on it can be found long after anyone wanted it.
MAX_AGE = timedelta(days=1)


def take(ledger: Ledger) -> Ledger:
    """Run the new commands, and return the updated ledger. One whose right cannot be read yet is left."""
    closed = ledger.pull.last("closed")
    since, closed_at = ledger.snapshot.now - MAX_AGE, closed.at if closed else ledger.pull.created_at
    for text in sorted(texts.unread(ledger), key=lambda text: text.act.at):
        act, judged = text.act, ActJudged(f"{text.act.id}:closed")
        commands = [one for one in text.commands if one.name and COMMANDS[one.name].when_closed]
        if act.at < closed_at:
            # A merge can overtake the reading of a comment, and a cherry-pick is meant for afterwards.
            commands = [one for one in commands if one.name == "cherry-pick"]
        if act.at < since or restored.is_forgotten(ledger, act):
            # The request that it called off may still be on record.
            commands = [one for one in commands if one.cancels]
        missed = text.old or texts.before_upgrade(ledger, act.at)
        if not commands or missed or text.intricate or ledger.is_decided(judged):
            continue
        with suppress(Unanswered):
            acts.judge_commands(draft := ledger.draft(), text, commands, judged)
            ledger = draft
    return ledger
