"""Implements `/rebase`, which must not lend the bot's right to push to someone who has none."""

from bot.config.loader.patterns import name_matches
from bot.model.people import Role
from bot.model.records import LANDING_BEGUN
from bot.policy.commands.call import CommandCall, CommandRefused
from bot.policy.inquiry import known
from bot.text import picks as text
from bot.text import replies


def rebase(call: CommandCall) -> None:
    ledger, snapshot, pull = call.ledger, call.ledger.snapshot, call.ledger.pull
    call.require_head(named := call.take_commit())
    call.refuse_arguments()
    if pull.state != "open":
        raise CommandRefused(replies.already(pull.state))
    if snapshot.is_mirrors:
        raise CommandRefused(text.MIRRORS_BRANCH)
    if (landing := ledger.head_landing()) and landing.state in LANDING_BEGUN:
        raise CommandRefused(text.LANDING_BEGUN)
    # Anyone can open a pull request from a branch of the repository itself, or of another person's fork.
    is_ours = pull.head_owner.lower() == snapshot.repo.owner.lower()
    owns_branch = ledger.is_author(call.actor) and not (is_ours or pull.borrowed_head)
    if not owns_branch and not known(ledger.ask.has_role(call.actor, Role.WRITE)):
        raise CommandRefused(text.NOT_YOUR_BRANCH)
    is_default = pull.head_branch == snapshot.repo.default_branch
    if is_ours and (is_default or name_matches(ledger.rules.land.long_lived_branches, pull.head_branch)):
        raise CommandRefused(text.long_lived(pull.head_branch))
    pushed_since = snapshot.head_moved_at.replace(microsecond=0) > call.act.at
    if pushed_since and not (named or snapshot.records.opened_with_head):
        raise CommandRefused(text.BRANCH_MOVED)
    if not any(
        item.kind == "rebase"
        for item in (*snapshot.records.errands, *ledger.outbox)
        if pull.head in item.names
    ):
        ledger.send(call.act.id, "rebase", call.actor.login, (pull.head, pull.base), feature="landing")
