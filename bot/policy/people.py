"""Rules that act once: assignees and reviewers chosen by load, and one-time comments."""

from collections.abc import Iterable

from bot.config.rules import PeopleRule
from bot.policy.conditions import Facts
from bot.policy.ledger import Ledger, digest


def _least_loaded(ledger: Ledger, logins: Iterable[str], count: int) -> list[str] | None:
    author = ledger.pull.author
    candidates = [login for login in logins if not author or login.lower() != author.login.lower()]
    if len(candidates) <= count:
        return candidates
    loads = {login: ledger.ask.load(login) for login in candidates}
    if None in loads.values():
        return None
    # Ties go round by the pull request's number, so that the first in the list does not get them all.
    return sorted(candidates, key=lambda login: (loads[login], digest(ledger.pull.number, login)))[:count]


def _choose(ledger: Ledger, rule: PeopleRule, involved: set[str]) -> list[str] | None:
    present = [login for login in rule.users if login.lower() in involved]
    others = [login for login in rule.users if login not in present]
    return _least_loaded(ledger, others, max(0, rule.count - len(present)))


def _reviewers_involved(ledger: Ledger) -> set[str]:
    pull = ledger.pull
    reviewed = [event.actor for event in pull.timeline if event.kind == "review" and event.actor]
    names = [*pull.reviewers, *(account.login for account in reviewed if not ledger.is_author(account))]
    errands = (*ledger.snapshot.records.errands, *ledger.errands)
    names += [name for errand in errands if errand.kind == "cc" for name in errand.names]
    return {name.lower() for name in names}


def _request_owners(ledger: Ledger, owned: dict[str, tuple[str, ...]]) -> None:
    """One owner for each set of owners that nobody involved belongs to; a person before a team."""
    for owners in dict.fromkeys(owned.values()):
        names = [owner[1:] for owner in owners if owner.startswith("@")]
        if not names or (id := f"owners:{digest(owners)}") in ledger.rulings:
            continue
        chosen: list[str] | None = []
        if not _reviewers_involved(ledger) & {name.lower() for name in names}:
            chosen = _least_loaded(ledger, [name for name in names if "/" not in name], 1)
            if chosen == []:
                chosen = [name for name in names if "/" in name][:1]
        if chosen is not None:
            ledger.rule(id, "requested", tuple(chosen))
        if chosen:
            ledger.send(id, "cc", names=tuple(chosen), feature="people")


def choose_people(facts: Facts, owned: dict[str, tuple[str, ...]]) -> None:
    ledger, rules = facts.ledger, facts.ledger.rules
    if ledger.pull.draft or not ledger.has("people"):
        return
    assigned = {login.lower() for login in ledger.pull.assignees}
    for name, rule in rules.assign.items():
        due = (id := f"assign:{digest(name)}") not in ledger.rulings and facts.holds(rule.when)
        if due and (chosen := _choose(ledger, rule, assigned)) is not None:
            ledger.rule(id, "assigned", tuple(chosen))
            assigned |= {login.lower() for login in chosen}
            if chosen:
                ledger.send(id, "assign", names=tuple(chosen), feature="people")
    for name, reviewers in rules.reviewers.items():
        due = (id := f"reviewers:{digest(name)}") not in ledger.rulings and facts.holds(reviewers.when)
        if (
            due
            and (chosen := _choose(ledger, reviewers, involved := _reviewers_involved(ledger))) is not None
        ):
            chosen += [team for team in reviewers.teams if team not in involved]
            ledger.rule(id, "requested", tuple(chosen))
            if chosen:
                ledger.send(id, "cc", names=tuple(chosen), feature="people")
    if rules.review.request_owners:
        _request_owners(ledger, owned)


def post_comments(facts: Facts) -> None:
    ledger, author = facts.ledger, facts.ledger.pull.author
    for name, rule in ledger.rules.comments.items() if ledger.has("comments") else ():
        if (id := f"comment:{digest(name)}") not in ledger.rulings and facts.holds(rule.when):
            ledger.rule(id, "posted")
            text = rule.text.replace("{author}", f"@{author.login}" if author else "there")
            ledger.send(id, "comment", text, feature="comments")
