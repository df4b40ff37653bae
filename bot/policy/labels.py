"""Labels that follow conditions, and the end of fights over them."""

from collections.abc import Iterable
from dataclasses import replace

from bot.config.rules import Rules
from bot.model.plan import Label
from bot.policy.conditions import Facts, describe
from bot.policy.ledger import Ledger

# Times that other Apps may undo a label on one head before the bot gives way.
MAX_UNDONE = 5


def rule_labels(facts: Facts) -> list[Label]:
    rules, labels = facts.ledger.rules, []
    for name, rule in rules.labels.items():
        place = rules.place("labels", name)
        if rule.when and (holds := facts.holds(rule.when)) is not None and (holds or not rule.keep):
            reason = f"{'holds' if holds else 'does not hold'}: {describe(rule.when)}"
            labels.append(Label(name, holds, reason, place))
        elif rule.remove_when and facts.holds(rule.remove_when):
            labels.append(Label(name, False, f"taken off when {describe(rule.remove_when)}", place))
    return labels


def styled(label: Label, rules: Rules) -> Label:
    """The label with the colour and description that the rules give it."""
    rule = next((rule for name, rule in rules.labels.items() if name.lower() == label.name.lower()), None)
    if rule is None:
        return label
    return replace(label, color=rule.color or label.color, description=rule.description or label.description)


def starting_labels(ledger: Ledger) -> frozenset[str]:
    """The labels in lower case, once the commands' own changes are made."""
    labels = {name.lower() for name in ledger.pull.labels}
    for errand in (*ledger.snapshot.records.errands, *ledger.errands):
        if errand.kind in ("label", "unlabel"):
            names = {name.lower() for name in errand.names}
            labels = labels | names if errand.kind == "label" else labels - names
    return frozenset(labels)


def after(labels: frozenset[str], wanted: Iterable[Label]) -> frozenset[str]:
    states = {label.name.lower(): label.present for label in wanted}
    return frozenset(name for name in labels | states.keys() if states.get(name, True))


def is_fought_over(ledger: Ledger, label: Label) -> bool:
    snapshot, undoing = ledger.snapshot, "unlabeled" if label.present else "labeled"
    since = snapshot.head_moved_at.replace(microsecond=0)
    undone = [
        event
        for event in ledger.pull.timeline
        if event.kind == undoing and event.at >= since and event.text.lower() == label.name.lower()
        if event.actor and event.actor.is_app and not snapshot.is_bot(event.actor)
    ]
    return len(undone) >= MAX_UNDONE
