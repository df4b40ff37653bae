"""Measures the size of a change, and chooses its one size label."""

from bot.config.loader.patterns import matches
from bot.config.rules.features import SPECS
from bot.config.rules.schema import Rules
from bot.model.plan import Label, Size
from bot.model.pulls import Pull
from bot.text.phrases import count

_GREEN_TO_RED = ("009900", "77bb00", "eebb00", "ee9900", "ee5500", "ee0000")


def measure(pull: Pull, rules: Rules) -> Size | None:
    if pull.files is None:
        return None
    counted = [
        file for file in pull.files if not file.generated and not matches(rules.size.exclude, file.path)
    ]
    lines = sum(file.lines for file in counted)
    earned = [(bound, name) for name, bound in rules.size.labels.items() if bound <= lines]
    return Size(lines, max(earned)[1] if earned else None)


def size_labels(size: Size | None, pull: Pull, rules: Rules) -> list[Label]:
    """Return the wanted state of the size labels. If the size is unknown, the label stays as it was."""
    if size is None or size.label is None:
        return []
    reason = f"{count(size.lines, 'changed line')} counted"
    labels = [
        Label(
            name,
            name == size.label,
            reason,
            rules.place("size", "labels", name),
            _GREEN_TO_RED[min(rank, len(_GREEN_TO_RED) - 1)],
            f"{count(bound, 'changed line')} or more",
        )
        for rank, (name, bound) in enumerate(sorted(rules.size.labels.items(), key=lambda item: item[1]))
    ]
    # A size label from an earlier set of rules, or from another bot, would make two.
    known = {name.lower() for name in (*rules.size.labels, *rules.labels)}
    strays = [name for name in pull.labels if name.lower().startswith(SPECS["size"].label_prefixes)]
    place = rules.place("size", "labels")
    return labels + [Label(name, False, reason, place) for name in strays if name.lower() not in known]
