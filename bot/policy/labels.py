"""Decides the labels that follow conditions, and gives way when another App keeps undoing one."""

from collections.abc import Iterable
from dataclasses import replace

from bot.config.rules.schema import Rules
from bot.model.plan import Label
from bot.policy.conditions import Facts, describe
from bot.policy.ledger import Ledger

# How many times other Apps may undo a label on one head before the bot gives way.
MAX_UNDONE = 5


def rule_labels(facts: Facts) -> list[Label]:
    facts, rules, labels = replace(facts, for_show=True), facts.ledger.rules, []
    for name, rule in rules.labels.items():
        place = rules.place("labels", name)
        if rule.when and (is_met := facts.evaluate(rule.when)) is not None and (is_met or not rule.keep):
            reason = f"{'condition met' if is_met else 'condition not met'}: {describe(rule.when)}"
            labels.append(Label(name, is_met, reason, place))
        elif rule.remove_when and facts.evaluate(rule.remove_when):
            labels.append(Label(name, False, f"taken off when {describe(rule.remove_when)}", place))
    return labels


def styled(label: Label, rules: Rules) -> Label:
    """Return the label with the colour and description that the rules give it."""
    rule = next((rule for name, rule in rules.labels.items() if name.lower() == label.name.lower()), None)
    if rule is None:
        return label
    return replace(label, color=rule.color or label.color, description=rule.description or label.description)


def drop_overruled_changes(ledger: Ledger, wanted: Iterable[Label]) -> None:
    """Drop a command's change to a label from the outbox if a rule would undo it at once."""
    states = {label.name.lower(): label.present for label in wanted}
    kept = []
    for item in ledger.outbox:
        if item.kind in ("label", "unlabel"):
            adding = item.kind == "label"
            if not (
                names := tuple(name for name in item.names if states.get(name.lower(), adding) == adding)
            ):
                continue
            item = replace(item, names=names)
        kept.append(item)
    ledger.outbox = kept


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
