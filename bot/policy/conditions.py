"""Evaluates a rule's `when` condition to True, False, or None for not known."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from bot.config.loader.patterns import matches, name_matches, search
from bot.config.rules.conditions import Condition
from bot.model.pulls import Pull, ReportedCheck
from bot.policy.inquiry import all_of, any_of, negated
from bot.policy.ledger import Ledger
from bot.text.escape import code
from bot.text.phrases import codes, span

# An outside check's result does not mark a pull request as updated, so the sweep cannot notice it.
OUTSIDE_CHECK_POLL = timedelta(minutes=15)
PASSING = ("success", "neutral", "skipped")
# A check that ends in one of these ways has not judged the change.
NOT_RUN = ("cancelled", "stale", "action_required", "startup_failure")


def outside_checks(pull: Pull, name: str, app: str | None = None) -> list[ReportedCheck]:
    """Return other Apps' checks and statuses with this name, in which * matches any text."""
    return named_checks(pull.checks, name, app)


def named_checks(reported: Iterable[ReportedCheck], name: str, app: str | None) -> list[ReportedCheck]:
    slug = app and app.lower().removesuffix("[bot]")
    return [
        check
        for check in reported
        if name_matches([name], check.name) and not check.ours and slug in (None, check.app)
    ]


@dataclass
class Facts:
    """The facts that conditions are evaluated against.

    `labels` are in lower case, and are as the plan so far would leave them.
    """

    ledger: Ledger
    lines: int | None
    labels: frozenset[str]
    wake_times: list[datetime] = field(default_factory=list)
    for_show: bool = False
    """True when deciding a label, for which an unfinished check counts as not passed.

    For a job or a gate, its result counts as not known yet.
    """
    _undecided: dict[str, bool] = field(default_factory=dict, init=False)

    def evaluate(self, when: Condition) -> bool | None:
        return all_of(self._parts(when))

    def _changed_paths(self, when: Condition) -> list[str] | None:
        files = self.ledger.pull.files
        if files is None:
            return None
        return [name for file in files for name in file.names if not matches(when.exclude_paths, name)]

    def _parts(self, when: Condition) -> Iterator[bool | None]:
        """Yield the value of each part of a condition, cheapest first, to avoid needless questions."""
        yield from self._plain_parts(when)
        if when.labels is not None:
            yield self._has_label([name.lower() for name in when.labels])
        yield from map(self._has_passed, when.checks or ())
        if when.paths is not None or when.only_paths is not None:
            paths = self._changed_paths(when)
            if when.paths is not None:
                yield None if paths is None else any(matches(when.paths, path) for path in paths)
            if when.only_paths is not None:
                yield (
                    None if paths is None else bool(paths) and all(matches(when.only_paths, p) for p in paths)
                )
        if size := when.size:
            lines = self.lines
            yield None if lines is None else size.min <= lines and (size.max is None or lines <= size.max)
        if when.age is not None:
            self.wake_times.append(due := self.ledger.pull.created_at + when.age)
            yield self.ledger.snapshot.now >= due
        yield from map(self.evaluate, when.all)
        if when.any is not None:
            yield any_of(map(self.evaluate, when.any))
        if when.not_:
            yield negated(self.evaluate(when.not_))
        if when.team is not None:
            author, ask = self.ledger.pull.author, self.ledger.ask
            yield author is not None and any_of(ask.in_team(author, team, fresh=False) for team in when.team)

    def _plain_parts(self, when: Condition) -> Iterator[bool]:
        pull = self.ledger.pull
        is_new = pull.newcomer and pull.author is not None and not pull.author.is_app
        for wanted, fact in (
            (when.draft, pull.draft),
            (when.fork, pull.from_fork),
            (when.first_time, is_new),
        ):
            if wanted is not None:
                yield fact == wanted
        if when.author is not None:
            yield pull.author is not None and pull.author.login.lower() in map(str.lower, when.author)
        for wildcards, branch in ((when.base, pull.base), (when.head, pull.head_branch)):
            if wildcards is not None:
                yield name_matches(wildcards, branch)
        for pattern, text in ((when.title, pull.title), (when.body, pull.body)):
            if pattern is not None:
                yield search(pattern, text)

    def _is_undecided(self, name: str) -> bool:
        if name not in self._undecided:
            when = self.ledger.rules.labels[name].when
            self._undecided[name] = not self.for_show and when is not None and self.evaluate(when) is None
        return self._undecided[name]

    def _has_label(self, patterns: list[str]) -> bool | None:
        """Tell whether a label matches one of the patterns, or return None if that is not known.

        A label whose own condition is not known may be left over, or still to come.
        """
        ruled = [name for name in self.ledger.rules.labels if name_matches(patterns, name.lower())]
        undecided = {name.lower() for name in ruled if self._is_undecided(name)}
        if any(name_matches(patterns, label) for label in self.labels - undecided):
            return True
        return None if undecided else False

    def _has_passed(self, name: str) -> bool | None:
        reports = outside_checks(self.ledger.pull, name)
        passed = all_of(None if one.conclusion is None else one.conclusion in PASSING for one in reports)
        if reports and passed is not None:
            return passed
        snapshot = self.ledger.snapshot
        if snapshot.now - snapshot.head_moved_at < timedelta(days=1):
            self.wake_times.append(snapshot.now + OUTSIDE_CHECK_POLL)
        return False if self.for_show else None


def describe(when: Condition) -> str:
    """Describe a condition in words, as Markdown."""
    lists = {
        "a changed file matches": when.paths,
        "all changed files match": when.only_paths,
        "overlooking": when.exclude_paths or None,
        "the author is": when.author,
        "the author is in": when.team,
        "it has the label": when.labels,
        "the base is": when.base,
        "the branch is": when.head,
    }
    parts = [f"{words} {codes(names, 'or')}" for words, names in lists.items() if names is not None]
    texts = {"title": when.title, "description": when.body}
    parts += [f"the {what} matches {code(pattern)}" for what, pattern in texts.items() if pattern is not None]
    if size := when.size:
        parts.append(f"{size.min} {'or more' if size.max is None else f'to {size.max}'} lines change")
    flags = {"a draft": when.draft, "from a fork": when.fork, "a first contribution": when.first_time}
    parts += [f"it is {'' if flag else 'not '}{what}" for what, flag in flags.items() if flag is not None]
    if when.checks:
        parts.append(f"{codes(when.checks)} passed")
    if when.age is not None:
        parts.append(f"it is {span(when.age)} old")
    parts += map(describe, when.all)
    if when.any is not None:
        parts.append(f"({' or '.join(map(describe, when.any))})")
    if when.not_:
        parts.append(f"not ({describe(when.not_)})")
    return ", ".join(parts) or "always"
