"""Translates the settings of actions/stale and of Probot's `.github/stale.yml`."""

import re
from collections.abc import Mapping

from bot.config.adopt.reading import Settings, Untranslatable, flag, pairs, text, texts
from bot.config.loader.document import Node

# These change nothing about which pull requests go stale, or when.
_HARMLESS = re.compile(
    r".*issue.*|repo-token|operations-per-run|ascending|enable-statistics|sort-by|limitPerRun"
)
_LEFT_OUT = ("close-pr-message", "close-pr-label", "delete-branch", "closeComment", "unmarkComment")


class _Options:
    """A tool's options. It remembers which were read, so that none is lost unseen."""

    def __init__(self, given: Mapping[str, Node]) -> None:
        self._given, self._read = given, set[str]()

    def get(self, *names: str) -> Node | None:
        """Return the first of these options that has a value."""
        self._read.update(names)
        found = next((one for name in names if (one := self._given.get(name)) and one.value), None)
        if found and "${{" in str(found.value):
            raise Untranslatable(found, "a setting is worked out as it runs")
        return found

    def days(self, default: int, *names: str) -> str | None:
        """Return a number of days as a duration, or None for never."""
        word = text(node := self.get(*names), str(default))
        if node and not re.fullmatch(r"-?\d{1,5}|false", word):
            raise Untranslatable(node, f"`{word}` is not a whole number of days")
        return None if word.startswith(("-", "false")) else f"{word}d"

    def differences(self) -> list[str]:
        unread = {name: node for name, node in self._given.items() if name not in self._read}
        for name, node in unread.items():
            if not (_HARMLESS.fullmatch(name) or name in _LEFT_OUT or node.value in ("false", "", None)):
                raise Untranslatable(node, f"without `{name}`, the wrong pull requests might be closed")
        return [f"`{name}` is left out" for name in unread if name in _LEFT_OUT]


def _settings(
    days: tuple[str | None, str | None], label: str, message: str, exempt: list[str], only: list[Settings]
) -> Settings:
    when = only + ([{"not": {"labels": exempt}}] if exempt else [])
    # Empty keys are written too, since they replace a preset's.
    settings: Settings = {"after": days[0], "close_after": days[1], "label": label}
    settings |= {"text": message.strip()} if message.strip() else {}
    return settings | {"when": {"all": when} if when[1:] else next(iter(when), None)}


def from_action(step: Node) -> tuple[Settings, list[str]]:
    """Return the `stale` section for a step that uses actions/stale, and how it differs."""
    options = _Options(pairs(step.child("with")))

    def labels(*names: str) -> list[str]:
        return [label.strip() for label in text(options.get(*names)).split(",") if label.strip()]

    if not (after := options.days(60, "days-before-pr-stale", "days-before-stale")):
        raise Untranslatable(step, "it marks no pull request")
    if not flag(options.get("remove-pr-stale-when-updated", "remove-stale-when-updated"), True):
        raise Untranslatable(step, "it closes pull requests even after a reply")
    only: list[Settings] = [{"labels": [label]} for label in labels("only-pr-labels", "only-labels")]
    only += [{"labels": any_of}] if (any_of := labels("any-of-pr-labels", "any-of-labels")) else []
    only += [{"draft": False}] if flag(options.get("exempt-draft-pr"), False) else []
    days = (after, options.days(7, "days-before-pr-close", "days-before-close"))
    label, message = text(options.get("stale-pr-label"), "Stale"), text(options.get("stale-pr-message"))
    return _settings(days, label, message, labels("exempt-pr-labels"), only), options.differences()


def from_probot(root: Node) -> tuple[Settings, list[str]]:
    """Return the `stale` section for `.github/stale.yml`, and how it differs."""
    options = _Options({**pairs(root), **pairs(root.child("pulls"))})
    options.get("pulls")
    after = options.days(60, "daysUntilStale")
    if not after or text(options.get("only")) == "issues":
        raise Untranslatable(root, "it marks no pull request")
    only: list[Settings] = [{"labels": [label]} for label in texts(options.get("onlyLabels"))]
    defaults = [] if root.child("exemptLabels") else ["pinned", "security"]
    exempt = texts(options.get("exemptLabels")) or defaults
    label, message = text(options.get("staleLabel"), "wontfix"), text(options.get("markComment"))
    days = (after, options.days(7, "daysUntilClose"))
    return _settings(days, label, message.removeprefix("false"), exempt, only), options.differences()
