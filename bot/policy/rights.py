"""Passed checks that depend on people's grants. They stay green only while the givers keep their rights."""

from collections.abc import Collection, Iterable

from bot.model.plan import Check
from bot.policy.ledger import Ledger
from bot.policy.passes import is_green, waiting
from bot.text import passes as text


def checks_on_grants(ledger: Ledger, checks: Iterable[Check]) -> set[str]:
    """The names of the green checks that an approval, a go-ahead or an override has made so."""
    overridden = {grant.subject for grant in ledger.granted("override")}
    granted = overridden or ledger.granted("approve") or ledger.granted("land")
    return {
        check.name
        for check in checks
        if is_green(check)
        and (check.name in overridden or (granted and check.name == ledger.rules.land.check))
    }


def unconfirmed(checks: Iterable[Check], on_grants: Collection[str]) -> list[Check]:
    """The checks while some giver's right cannot be read. The grant stays, so they pass again once it can."""
    return [waiting(one.name, text.RIGHTS_UNKNOWN) if one.name in on_grants else one for one in checks]
