"""Puts off cosmetic writes, which only make a pull request easier to read, when a rate limit is near."""

from collections.abc import Iterator
from contextlib import contextmanager

import structlog

from bot.config.rules.consistency import steers_gates
from bot.config.rules.schema import Rules
from bot.github.errors import Deferred
from bot.github.limits import can_wait
from bot.model.records import OutboxItem
from bot.model.writes import AddLabels, DeleteComment, MoveCard, PutComment, RemoveLabel, Write, write_kind
from bot.service.runtime import metrics
from bot.text.status import STATUS_MARK

log = structlog.get_logger()


def _is_decoration(name: str, rules: Rules) -> bool:
    """Tell whether a label is cosmetic: a size label, or one that follows a condition.

    A label that shows a gate is not, since other tools may act on it.
    With `keep` or `remove_when` the label is the only memory of its condition, which a gate must not lose.
    """
    rule = next((rule for one, rule in rules.labels.items() if one.lower() == name.lower()), None)
    if rule and (rule.remove_when or (rule.when and rule.keep)):
        return not steers_gates(rules, name)
    return bool(rule and rule.when) or name.lower() in map(str.lower, rules.size.labels)


def is_cosmetic(write: Write, rules: Rules) -> bool:
    match write:
        case AddLabels(labels):
            return all(_is_decoration(label.name, rules) for label in labels)
        case RemoveLabel(name):
            return _is_decoration(name, rules)
        case PutComment(body):
            return body.startswith(STATUS_MARK)
        case OutboxItem():
            return write.kind == "react"
    return isinstance(write, MoveCard | DeleteComment)


class DeferredWrites:
    """Tracks the writes that one reconcile has put off.

    They need not be stored: GitHub still differs from the plan, so a later reconcile finds them again.
    """

    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._waits: list[float] = []

    @contextmanager
    def unless_put_off(self, write: Write) -> Iterator[None]:
        """Leave the block early if the write is cosmetic and would use the rate limit's reserve."""
        try:
            with can_wait(is_cosmetic(write, self._rules)):
                yield
        except Deferred as deferred:
            kind = write_kind(write)
            log.info("putting off a write", kind=kind, seconds=round(deferred.seconds))
            metrics.DEFERRED.labels(kind).inc()
            self._waits.append(deferred.seconds)

    def again_in(self, planned: float | None) -> float | None:
        """Return the seconds until the next reconcile: `planned`, or sooner for a write put off."""
        return min([*self._waits, *([] if planned is None else [planned])], default=None)
