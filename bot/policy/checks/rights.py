"""Finds the green checks that depend on grants. They stay green only while the givers keep their rights."""

from collections.abc import Collection, Iterable

from bot.model.people import Account
from bot.model.plan import Check
from bot.policy.checks.passes import is_green, waiting
from bot.policy.ledger import Ledger
from bot.text import passes as text


def givers(ledger: Ledger) -> tuple[Account, ...]:
    """Return those who have approved the head, asked for it to land, or overridden one of its checks."""
    grants = (*ledger.granted("approve"), *ledger.granted("land"), *ledger.granted("override"))
    return tuple(dict.fromkeys(grant.account for grant in grants))


def checks_on_grants(ledger: Ledger, checks: Iterable[Check]) -> set[str]:
    """Return the names of the checks that are green because of an approval, a go-ahead or an override."""
    overridden = {grant.subject for grant in ledger.granted("override")}
    overall = ledger.rules.land.check if givers(ledger) else None
    return {
        check.name
        for check in checks
        if is_green(check) and (check.name in overridden or check.name == overall)
    }


def unconfirmed(checks: Iterable[Check], on_grants: Collection[str]) -> list[Check]:
    """Return the checks to show while some giver's right cannot be read.

    The grant is kept, so they pass again once the right can be read.
    """
    return [waiting(one.name, text.RIGHTS_UNKNOWN) if one.name in on_grants else one for one in checks]
