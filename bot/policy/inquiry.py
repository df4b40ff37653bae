"""Gives policies the facts that are read only on demand.

`decide` cannot call GitHub. It looks for an answer in the snapshot, and notes the question if there is none;
its caller reads the answers and decides again. None always means "not known".
"""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import TypeVar

from bot.model.cla import Listing
from bot.model.people import Account, Role
from bot.model.snapshot import Answer, Question

Fact = TypeVar("Fact")


class Unanswered(Exception):
    """Raised when an act cannot be judged yet. It stays unhandled, and so do the other new acts."""


def known(fact: Fact | None) -> Fact:
    if fact is None:
        raise Unanswered
    return fact


def any_of(facts: Iterable[bool | None]) -> bool | None:
    """Combine facts with "or". It stops at the first True, so that later questions are not asked."""
    result: bool | None = False
    for fact in facts:
        if fact:
            return True
        if fact is None:
            result = None
    return result


def negated(fact: bool | None) -> bool | None:
    return None if fact is None else not fact


def all_of(facts: Iterable[bool | None]) -> bool | None:
    return negated(any_of(map(negated, facts)))


class Inquiry:
    """Looks facts up among a snapshot's answers, and collects in `open` the questions that have none."""

    def __init__(
        self, answers: Mapping[str, Answer], author: Account | None = None, final: bool = False
    ) -> None:
        """Start with the snapshot's answers.

        `author` is the account that a rule means by "author". With `final`, a cached membership is not
        accepted.
        """
        self._answers = answers
        self._author = author
        self._final = final
        self.open: dict[Question, None] = {}

    def _answer(self, question: Question) -> Answer | None:
        answer = self._answers.get(question.key)
        if answer is None:
            self.open[question] = None
        return answer

    def _number(self, question: Question) -> int | None:
        return answer if isinstance(answer := self._answer(question), int) else None

    def _names(self, question: Question) -> tuple[str, ...] | None:
        return answer if isinstance(answer := self._answer(question), tuple) else None

    def has_role(self, account: Account, role: Role) -> bool | None:
        answer = self._number(Question("role", account=account))
        return None if answer is None else answer >= role

    def in_team(self, account: Account, team: str, fresh: bool = True) -> bool | None:
        answer = self._number(Question("member", team, account, fresh or self._final))
        return None if answer is None else bool(answer)

    def in_listed_team(self, account: Account, team: Listing, fresh: bool) -> bool | None:
        subject = f"{team.name} {team.github_id}"
        answer = self._number(Question("listed", subject, account, fresh or self._final))
        return None if answer is None else bool(answer)

    def is_one_of(self, account: Account, who: Sequence[str]) -> bool | None:
        """Tell whether the account is among the roles and teams that a rule names."""
        author = self._author
        if "anyone" in who or ("author" in who and author and author.id == account.id):
            return True
        for entry in who:
            if entry not in ("anyone", "author"):
                fits = (
                    self.in_team(account, entry)
                    if "/" in entry
                    else self.has_role(account, Role[entry.upper()])
                )
                if fits is not False:
                    return fits
        return False

    def load(self, login: str) -> int | None:
        return self._number(Question("load", login.lower()))

    def repo_labels(self) -> tuple[str, ...] | None:
        return self._names(Question("labels"))

    def conflicts(self) -> tuple[str, ...] | None:
        return self._names(Question("conflicts"))

    def changed_since(self, commit: str) -> tuple[str, ...] | None:
        return self._names(Question("rebase", commit))

    def pushers_since(self, at: datetime) -> tuple[str, ...] | None:
        return self._names(Question("pushers", at.isoformat()))
