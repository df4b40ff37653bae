"""Finds the feature that a command, check, label, grant or write belongs to, and leaves out dormant ones.

The answers come from the table in `bot.config.rules.features`. A dormant feature is one that is not live.
"""

from collections.abc import Iterable
from dataclasses import replace

from bot.config.rules.consistency import label_owners
from bot.config.rules.features import SPECS
from bot.config.rules.schema import Rules
from bot.model.modes import Feature
from bot.model.plan import Label
from bot.model.records import Grant
from bot.model.runs import TRIAL
from bot.model.writes import AddLabels, DeleteComment, MoveCard, PutCheck, PutComment, RemoveLabel, Write
from bot.policy.findings import Findings
from bot.policy.ledger import Ledger

_BY_COMMAND = {name: feature for feature, spec in SPECS.items() for name in spec.commands}
_BY_GRANT = {kind: feature for feature, spec in SPECS.items() for kind in spec.grants}
_BY_SECTION = {section: feature for feature, spec in SPECS.items() for section in spec.label_sections}
_BY_PREFIX = {prefix: feature for feature, spec in SPECS.items() for prefix in spec.label_prefixes}
(_CLOSES_RETIRED_CHECKS,) = (feature for feature, spec in SPECS.items() if spec.closes_retired_checks)


class Undeclared(LookupError):
    """Raised when a policy plans something that no feature declares.

    That is a bug, as its mode is unknown.
    """

    def __init__(self, what: str) -> None:
        super().__init__(f"no feature declares {what}; add it to bot/config/rules/features.py")


def of_command(name: str) -> Feature:
    return _BY_COMMAND[name]


def of_labels(rules: Rules, names: Iterable[str]) -> dict[str, Feature]:
    """Return the feature of each of these labels, which a plan adds or removes."""
    sections = {name.lower(): str(steps[0]) for name, steps in reversed([*label_owners(rules)])}

    def owner(name: str) -> Feature:
        if name in sections:
            return _BY_SECTION[sections[name]]
        for prefix, feature in _BY_PREFIX.items():
            if name.startswith(prefix):
                return feature
        raise Undeclared(f"the label {name!r}")

    return {name: owner(name.lower()) for name in names}


def _declaring(rules: Rules, check: str) -> Feature | None:
    for feature, spec in SPECS.items():
        if any(names and check in names(rules) for names in (spec.checks, spec.gates)):
            return feature
    return of_command("try") if check.endswith(TRIAL) else None


def of_planned_check(rules: Rules, name: str) -> Feature:
    """Return the feature of a check that these rules put on an open pull request."""
    if feature := _declaring(rules, name):
        return feature
    raise Undeclared(f"the check {name!r}")


def of_check(rules: Rules, name: str) -> Feature:
    """Return the feature responsible for a check or an overridden gate, which may date from earlier rules."""
    return _declaring(rules, name) or _CLOSES_RETIRED_CHECKS


def of_grant(rules: Rules, grant: Grant) -> Feature:
    return of_check(rules, grant.subject) if grant.kind == "override" else _BY_GRANT[grant.kind]


def of_write(rules: Rules, write: Write) -> tuple[Feature, ...]:
    """Return the features that a write from `state_writes` is for. An outbox item names its own."""
    match write:
        case AddLabels(labels):
            return tuple(set(of_labels(rules, (label.name for label in labels)).values()))
        case RemoveLabel(name):
            return (of_labels(rules, [name])[name],)
        case PutCheck():
            return (of_check(rules, write.check.name),)
        case MoveCard():
            return ("board",)
        case PutComment() | DeleteComment():
            return ("status",)
    raise Undeclared(f"the write {type(write).__name__}")


def part(ledger: Ledger, feature: Feature, found: Findings) -> Findings:
    """Return a feature's findings with its gates marked as its own, or no findings if it is dormant."""
    if not ledger.has(feature):
        return Findings()
    return replace(found, gates=[replace(gate, feature=feature) for gate in found.gates])


def shown(ledger: Ledger, labels: Iterable[Label]) -> list[Label]:
    """Return the labels without those of dormant features."""
    labels = list(labels)
    owners = of_labels(ledger.rules, (label.name for label in labels))
    return [label for label in labels if ledger.has(owners[label.name])]


def void_grants_across_a_break(ledger: Ledger) -> None:
    """Revoke the grants of a feature that is dormant, or has been since they were given.

    While it was dormant, nobody could withdraw them.
    """

    def is_void(grant: Grant) -> bool:
        feature = of_grant(ledger.rules, grant)
        since = ledger.snapshot.went_live.get(feature)
        return grant.source != "trust" and (not ledger.has(feature) or bool(since and grant.at < since))

    # The ready label approves as well, and taking it off would have withdrawn both.
    asked_to_land = {grant.act for grant in ledger.grants.values() if grant.kind == "land" and is_void(grant)}
    ledger.revoke(lambda grant: is_void(grant) or (grant.kind == "approve" and grant.act in asked_to_land))
