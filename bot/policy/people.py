"""Applies the rules that act once: assignees and reviewers chosen by load, and one-time comments."""

from collections.abc import Iterable
from dataclasses import dataclass

from bot.config.rules.schema import PeopleRule
from bot.model.decisions.people import ChoosingRule, CommentPosted, PeopleChosen, PersonRefused
from bot.model.digests import Plain, digest
from bot.policy.conditions import Facts
from bot.policy.ledger import Ledger


def _least_loaded(ledger: Ledger, logins: Iterable[str], count: int) -> list[str] | None:
    author = ledger.pull.author
    candidates = [login for login in logins if not author or login.lower() != author.login.lower()]
    if len(candidates) <= count:
        return candidates
    loads = {login: ledger.ask.load(login) for login in candidates}
    if None in loads.values():
        return None
    # Ties rotate with the pull request's number, so that the first in the list does not get them all.
    return sorted(candidates, key=lambda login: (loads[login], digest(ledger.pull.number, login)))[:count]


@dataclass(frozen=True)
class _Choice:
    """A choice that a rule has yet to make: its first, or replacements for people whom GitHub refused."""

    decision: PeopleChosen
    chosen_before: frozenset[str]
    to_replace: int | None


def _open_choice(ledger: Ledger, section: ChoosingRule, rule: Plain) -> _Choice | None:
    attempt, chosen_before, to_replace = 0, frozenset[str](), None
    while (names := ledger.recall(decision := PeopleChosen(section, rule, attempt))) is not None:
        to_replace = sum(ledger.is_decided(PersonRefused(decision.request, name)) for name in names)
        if not to_replace:
            return None
        attempt, chosen_before = attempt + 1, chosen_before | {name.lower() for name in names}
    return _Choice(decision, chosen_before, to_replace)


def _available(ledger: Ledger, choice: _Choice, names: Iterable[str]) -> list[str]:
    untried = (name for name in names if name.lower() not in choice.chosen_before)
    return [name for name in untried if not ledger.is_decided(PersonRefused(choice.decision.request, name))]


def _choose(ledger: Ledger, choice: _Choice, rule: PeopleRule, involved: set[str]) -> list[str] | None:
    present = [login for login in rule.users if login.lower() in involved]
    others = _available(ledger, choice, (login for login in rule.users if login not in present))
    wanted = max(0, rule.count - len(present))
    # Someone whom a person has taken off again is not replaced.
    return _least_loaded(ledger, others, min(wanted, choice.to_replace or wanted))


def _reviewers_involved(ledger: Ledger) -> set[str]:
    pull = ledger.pull
    reviewed = [event.actor for event in pull.timeline if event.kind == "review" and event.actor]
    names = [*pull.reviewers, *(account.login for account in reviewed if not ledger.is_author(account))]
    outbox = (*ledger.snapshot.records.errands, *ledger.outbox)
    names += [name for item in outbox if item.kind == "cc" for name in item.names]
    return {name.lower() for name in names}


def _record(ledger: Ledger, choice: _Choice, chosen: list[str]) -> None:
    ledger.remember(choice.decision, tuple(chosen))
    if chosen:
        ledger.send(choice.decision.id, choice.decision.request, names=tuple(chosen), feature="people")


def _request_owners(ledger: Ledger, owned: dict[str, tuple[str, ...]]) -> None:
    """Request a review from one owner in each set of owners that nobody involved belongs to.

    A person is preferred to a team.
    """
    for owners in dict.fromkeys(owned.values()):
        names = [owner[1:] for owner in owners if owner.startswith("@")]
        if not names or not (choice := _open_choice(ledger, "owners", owners)):
            continue
        chosen: list[str] | None = []
        if not _reviewers_involved(ledger) & {name.lower() for name in names}:
            names = _available(ledger, choice, names)
            chosen = _least_loaded(ledger, [name for name in names if "/" not in name], 1)
            if chosen == []:
                chosen = [name for name in names if "/" in name][:1]
        if chosen is not None:
            _record(ledger, choice, chosen)


def choose_people(facts: Facts, owned: dict[str, tuple[str, ...]]) -> None:
    ledger, rules = facts.ledger, facts.ledger.rules
    if ledger.pull.draft or not ledger.has("people"):
        return
    assigned = {login.lower() for login in ledger.pull.assignees}
    for name, rule in rules.assign.items():
        choice = _open_choice(ledger, "assign", name)
        if not (choice and facts.evaluate(rule.when)):
            continue
        if (chosen := _choose(ledger, choice, rule, assigned)) is not None:
            assigned |= {login.lower() for login in chosen}
            _record(ledger, choice, chosen)
    for name, reviewers in rules.reviewers.items():
        choice = _open_choice(ledger, "reviewers", name)
        if not (choice and facts.evaluate(reviewers.when)):
            continue
        involved = _reviewers_involved(ledger)
        if (chosen := _choose(ledger, choice, reviewers, involved)) is not None:
            teams = _available(ledger, choice, reviewers.teams)
            _record(ledger, choice, chosen + [team for team in teams if team.lower() not in involved])
    if rules.review.request_owners:
        _request_owners(ledger, owned)


def post_comments(facts: Facts) -> None:
    ledger, author = facts.ledger, facts.ledger.pull.author
    for name, rule in ledger.rules.comments.items() if ledger.has("comments") else ():
        if not ledger.is_decided(posted := CommentPosted(name)) and facts.evaluate(rule.when):
            ledger.mark(posted)
            text = rule.text.replace("{author}", f"@{author.login}" if author else "there")
            ledger.send(posted.id, "comment", text, feature="comments")
