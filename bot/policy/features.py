"""Which feature each command, grant, label, check and write belongs to, and what a dormant one leaves out."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from bot.config.rules.consistency import label_owners
from bot.config.rules.schema import FEEDBACK_CHECK, IMPORT_CHECK, RULES_CHECK, Rules
from bot.model.modes import Feature
from bot.model.plan import Label
from bot.model.records import Grant
from bot.model.writes import AddLabels, MoveCard, PutCheck, RemoveLabel, Write
from bot.policy.findings import Findings
from bot.policy.ledger import Ledger
from bot.policy.review import OWNERS_GATE

_COMMANDS: Mapping[Feature, tuple[str, ...]] = {
    "jobs": ("ok-to-test", "test", "retest", "cancel"),
    "review": ("lgtm", "approve", "hold", "unhold"),
    "cla": ("cla",),
    "landing": ("sync", "merge"),
}
_SECTIONS: Mapping[object, Feature] = {
    "size": "size",
    "labels": "labels",
    "trust": "jobs",
    "review": "review",
    "land": "landing",
    "cla": "cla",
    "stale": "stale",
}
_GRANTS: Mapping[str, Feature] = {"test": "jobs", "approve": "review", "land": "landing"}


def of_command(name: str) -> Feature:
    return next((feature for feature, names in _COMMANDS.items() if name in names), "commands")


def of_labels(rules: Rules) -> dict[str, Feature]:
    """By name in lower case. Any other label that a plan names is a stray size label."""
    return {name.lower(): _SECTIONS[steps[0]] for name, steps in reversed([*label_owners(rules)])}


def of_check(rules: Rules, name: str) -> Feature:
    """Also for the other names that `/override` takes."""
    if name in rules.all_jobs:
        return "jobs"
    named: dict[str | None, Feature] = {check.name: "landing" for check in rules.land.checks}
    named |= {rules.land.check: "landing", IMPORT_CHECK: "landing", FEEDBACK_CHECK: "mirror"}
    named |= {rules.cla.check: "cla", OWNERS_GATE: "review", RULES_CHECK: "status"}
    return named.get(name, "jobs")


def of_grant(rules: Rules, grant: Grant) -> Feature:
    return _GRANTS.get(grant.kind) or of_check(rules, grant.subject)


def of_write(rules: Rules, write: Write) -> tuple[Feature, ...]:
    """Those that a write of state may be for."""
    match write:
        case AddLabels(labels):
            owners = of_labels(rules)
            return tuple({owners.get(label.name.lower(), "size") for label in labels})
        case RemoveLabel(name):
            return (of_labels(rules).get(name.lower(), "size"),)
        case PutCheck():
            return (of_check(rules, write.check.name),)
        case MoveCard():
            return ("board",)
    return ("status",)


def part(ledger: Ledger, feature: Feature, found: Findings) -> Findings:
    """A feature's findings, marked as its own; or none, if it is dormant."""
    if not ledger.has(feature):
        return Findings()
    return replace(found, gates=[replace(gate, feature=feature) for gate in found.gates])


def shown(ledger: Ledger, labels: Iterable[Label]) -> list[Label]:
    """Less those of dormant features."""
    owners = of_labels(ledger.rules)
    return [label for label in labels if ledger.has(owners.get(label.name.lower(), "size"))]


def void_grants_across_a_break(ledger: Ledger) -> None:
    """While a feature is not live nobody can take a grant back, so none outlasts that time."""

    def is_void(grant: Grant) -> bool:
        feature = of_grant(ledger.rules, grant)
        since = ledger.snapshot.went_live.get(feature)
        return grant.source != "trust" and (not ledger.has(feature) or bool(since and grant.at < since))

    # The ready label approves as well, and taking it off would have withdrawn both.
    asked_to_land = {grant.act for grant in ledger.grants.values() if grant.kind == "land" and is_void(grant)}
    ledger.revoke(lambda grant: is_void(grant) or (grant.kind == "approve" and grant.act in asked_to_land))
