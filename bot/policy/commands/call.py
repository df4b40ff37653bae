"""Represents one use of a command, whether it was typed or made with a label, a review or a button."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field

from bot.config.rules.commands import COMMANDS
from bot.model.people import Account, GrantKind
from bot.model.pulls import Event
from bot.model.records import Grant
from bot.model.spelling import nearest
from bot.policy import trust
from bot.policy.commands.courtesy import is_courtesy
from bot.policy.inquiry import known
from bot.policy.ledger import Ledger
from bot.text import replies

_FULL_ID = re.compile("[0-9a-fA-F]{40}|[0-9a-fA-F]{64}")
_SHORT_ID = re.compile("[0-9a-fA-F]{7,39}")


class CommandRefused(Exception):
    """Raised when a command does nothing. The message is the reason to give its user."""


class CommitInDoubt(CommandRefused):
    """Raised when an act may have meant another commit. `again` are the commands that would do the same."""

    def __init__(self, reason: str, again: tuple[str, ...]) -> None:
        super().__init__(reason)
        self.again = again


@dataclass
class CommandCall:
    ledger: Ledger
    act: Event
    actor: Account
    name: str
    args: tuple[str, ...] = ()
    rest: str = ""
    """The arguments as they were typed."""
    cancel: bool = False
    answers: list[str] = field(default_factory=list)
    also_offer: tuple[str, ...] = ()
    """Further commands that it would take to do all that this act does."""
    typed: str = ""
    """The name by which it was called, which may be an alias."""

    def may(self, command: str) -> bool:
        return known(trust.may(self.ledger, self.actor, command))

    def require_right(self) -> None:
        lifting = self.name == "unhold" or (self.name == "hold" and self.cancel)
        holder = any(hold.account.id == self.actor.id for hold in self.ledger.holds.values())
        if not (lifting and holder) and not self.may(self.name):
            raise CommandRefused(replies.not_allowed(self.ledger.rules.who_may(self.name)))

    def take_commit(self) -> str | None:
        """Take a full commit id out of the arguments."""
        named = {arg.lower() for arg in self.args if _FULL_ID.fullmatch(arg)}
        if len(named) > 1:
            raise CommandRefused(replies.MANY_COMMITS)
        self.args = tuple(arg for arg in self.args if arg.lower() not in named)
        return min(named, default=None)

    def refuse_short_id(self, argument: str) -> None:
        if _SHORT_ID.fullmatch(argument):
            raise CommandRefused(replies.abbreviated(self.ledger.pull.head))

    def drop_courtesy(self) -> None:
        """Drop the arguments that are left, if they are no more than a "please" or a "thanks"."""
        if is_courtesy(" ".join(self.args)):
            self.args = ()

    def refuse_arguments(self) -> None:
        self.drop_courtesy()
        if self.args:
            self.refuse_short_id(self.args[0])
            raise CommandRefused(replies.unexpected(self.args[0], self.name, COMMANDS[self.name].arguments))

    def require_head(self, named: str | None) -> None:
        if named not in (None, self.ledger.pull.head):
            raise CommandRefused(replies.not_the_head(named, self.ledger.pull.head))

    def grant(
        self, kind: GrantKind, named: str | None, *, right: str = "", subject: str = "", reason: str = ""
    ) -> None:
        """Store a grant for the head, unless the act may have meant another commit."""
        ledger, pull = self.ledger, self.ledger.pull
        again = " ".join([self.name, *(f'"{arg}"' if " " in arg else arg for arg in self.args)])
        self.require_head(named)
        if doubt := trust.doubt_about_commit(ledger, self.act, named is not None, kind):
            raise CommitInDoubt(doubt, (*self.also_offer, again))
        ledger.grant(
            Grant(
                kind, self.actor, pull.head, pull.base, self.act.at, self.act.id, right or self.name,
                subject=subject, reason=reason,
            )
        )  # fmt: skip

    def take_name(self, kind: str, choices: Collection[str], known_too: Collection[str] = ()) -> str:
        """Take the longest run of leading arguments that is one of the choices, in any letter case.

        A name in `known_too` is taken as well, but never suggested.
        """
        by_lower = {choice.lower(): choice for choice in (*known_too, *choices)}
        for length in range(min(len(self.args), 30), 0, -1):
            typed = " ".join(self.args[:length]).lower()
            if name := by_lower.get(typed) or by_lower.get(typed.rstrip(",")):
                self.args = self.args[length:]
                return name
        typed = self.args[0].rstrip(",")
        if kind == "job":
            self.refuse_short_id(typed)
        raise CommandRefused(replies.unknown(kind, typed, nearest(typed, choices), sorted(choices)))

    def take_names(self, kind: str, choices: Collection[str], known_too: Collection[str] = ()) -> list[str]:
        names, lowered = [], {choice.lower() for choice in (*choices, *known_too)}
        while self.args:
            if self.args[0].lower().rstrip(",") not in lowered and is_courtesy(" ".join(self.args)):
                break
            names.append(self.take_name(kind, choices, known_too))
        return list(dict.fromkeys(names))
