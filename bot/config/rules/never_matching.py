"""Finds rules that are well formed, but can never match what their writer meant.

Such a rule would fail silently: a blocking label blocks nothing, or a required job is always skipped.
"""

from collections.abc import Callable, Iterator, Mapping

from bot.config.loader import name_mistakes, path_lists
from bot.config.loader.document import Node, Steps
from bot.config.loader.patterns import name_matches
from bot.config.loader.validation import did_you_mean
from bot.config.rules.conditions import Condition
from bot.config.rules.consistency import Findings, conditions, label_owners
from bot.config.rules.contradictions import why_never
from bot.config.rules.job_checks import check_names
from bot.config.rules.matrix import has_placeholder
from bot.config.rules.schema import Rules
from bot.model.problems import Problem

_LISTS = ("paths", "only_paths", "author", "team", "labels", "base", "head", "any")
# The keys that weaken a gate when they are absent. `*` stands for any one name or list index.
_GATE_KEYS = (
    "extends", "cla.agreement", "cla.outside", "commands.*", "jobs.*", "labels.*.when",
    "review.approvals", "review.code_owners", "review.hold_label",
    "land.auto", "land.check", "land.checks", "land.checks.*.app", "land.one_commit", "land.when",
)  # fmt: skip
# Takes a text and whether it was written in place of a list. Returns the mistake, if any.
Test = Callable[[str, bool], str | None]


def _written(rules: Rules, steps: Steps) -> list[tuple[Steps, str]]:
    """Return the strings under a key as they were written, each with its path."""
    node = rules.node(steps)
    if node is None or not isinstance(node.value, tuple):
        return [(steps, node.value.strip())] if node and isinstance(node.value, str) else []
    items = ((index, item.child("name") or item) for index, item in enumerate(node.value))
    return [((*steps, index), item.value.strip()) for index, item in items if isinstance(item.value, str)]


def _finding(steps: Steps, text: str, mistake: str) -> tuple[Steps, str]:
    shown = text[:80].replace("\n", "\\n").replace("\b", "\\b")
    return steps, f"`{shown}` {mistake}"


def _each(rules: Rules, steps: Steps, test: Test) -> Findings:
    written = _written(rules, steps)
    for index, (path, text) in enumerate(written):
        cut = name_mistakes.cut_at_comma(text, [other for _, other in written[index + 1 : index + 9]])
        if mistake := name_mistakes.too_long(text) or cut or test(text, path == steps):
            yield _finding(path, text, mistake)


def _paths(rules: Rules, steps: Steps, all_but: bool = False) -> Findings:
    yield from _each(
        rules, steps, lambda glob, _: None if has_placeholder(glob) else path_lists.mistake(glob)
    )
    written = _written(rules, steps)
    for index, mistake in path_lists.order_mistakes([glob for _, glob in written], all_but):
        yield _finding(*written[index], mistake)


class _Labels:
    """Finds mistaken label names. A label that the file defines is accepted, however odd it looks."""

    def __init__(self, rules: Rules) -> None:
        self._sizes = [name.lower() for name in rules.size.labels]
        self._defined = {*self._sizes, *map(str.lower, rules.labels)}

    def _unless_defined(self, text: str, mistake: str | None) -> str | None:
        if mistake is None or text.lower() in self._defined:
            return None
        return f"{mistake}. If a label has this very name, add it under `labels`"

    def pattern(self, text: str, bare: bool) -> str | None:
        if mistake := name_mistakes.label(text, bare):
            return self._unless_defined(text, mistake)
        if bare and text.lower() not in self._defined and (mistake := name_mistakes.operators(text)):
            return mistake
        is_size = self._sizes and text.lower().startswith(("size:", "size/"))
        if is_size and not any(name_matches([text.lower()], name) for name in self._defined):
            return f"is none of `size.labels`, so the bot takes it off; {did_you_mean(text, self._sizes)}"
        return None

    def single(self, text: str, _bare: bool) -> str | None:
        several = "*" in text or name_mistakes.label(text, bare=True)
        return self._unless_defined(text, "is read as one label's exact name; give one" if several else None)


def _in_condition(rules: Rules, labels: _Labels, steps: Steps, when: Condition) -> Findings:
    for key in _LISTS:
        if (node := rules.node((*steps, key))) and node.value == ():
            yield (
                (*steps, key),
                f"`{key}` is empty, so nothing can match; fill it, or remove the rule",
            )
    for key in ("paths", "only_paths", "exclude_paths"):
        if getattr(when, key):
            yield from _paths(rules, (*steps, key), all_but=key != "exclude_paths")
    tests: dict[str, Test] = {
        "labels": labels.pattern,
        "checks": name_mistakes.check,
        "author": lambda text, _: name_mistakes.login(text),
        "base": _branch,
        "head": _branch,
    }
    for key, test in tests.items():
        yield from _each(rules, (*steps, key), test)
    for key, pattern in (("title", when.title), ("body", when.body)):
        if pattern and (mistake := name_mistakes.expression(pattern[:1000], one_line=key == "title")):
            yield _finding((*steps, key), pattern, mistake)


def _branch(text: str, _bare: bool) -> str | None:
    return name_mistakes.branch(text.removeprefix("refs/heads/"))


def _axis_value(text: str, bare: bool) -> str | None:
    found = name_mistakes.list_in_text(text, commas=True) if bare else None
    return found and f"{found}; if it is one value, put it in a list of its own"


def _in_jobs(rules: Rules) -> Findings:
    for name, job in rules.jobs.items():
        for key in ("artifacts", "reports"):
            yield from _paths(rules, ("jobs", name, key)) if getattr(job, key) else ()
        for axis, values in ((job.matrix and job.matrix.model_extra) or {}).items():
            steps = ("jobs", name, "matrix", axis)
            yield from _each(rules, steps, _axis_value)
            if not values:
                yield steps, f"`{axis}` has no values, so only `include` makes checks; fill it, or remove it"


def _app(text: str, _bare: bool) -> str | None:
    slug = text.removeprefix("@").removesuffix("[bot]")
    if slug.isdigit() or not slug.replace("-", "").replace("_", "").isalnum():
        return "is not an App's slug, which ends the address of its page; write it like `github-actions`"
    return None


def _outside_checks(rules: Rules) -> Findings:
    """Find mistakes in the names of outside checks, and matrix checks that are named as outside ones.

    `consistency` does the latter for jobs with no matrix.
    """
    cells = {check for name, job in rules.jobs.items() for check in check_names(name, job) if check != name}

    def own(text: str, _bare: bool) -> str | None:
        return "is Pullwright's own check, and this takes outside ones; remove it" if text in cells else None

    for steps in [("land",), *(steps for steps, when in conditions(rules) if when.checks)]:
        yield from _each(rules, (*steps, "checks"), own)
    yield from _each(rules, ("land", "checks"), name_mistakes.check)
    for index in range(len(rules.land.checks)):
        yield from _each(rules, ("land", "checks", index, "app"), _app)
    yield from _each(rules, ("cla", "outside", "name"), name_mistakes.check)
    yield from _each(rules, ("cla", "outside", "app"), _app) if rules.cla.outside else ()


def mistakes(rules: Rules) -> Findings:
    """Find names and patterns that can match nothing, and empty lists."""
    labels = _Labels(rules)
    for steps, when in conditions(rules):
        yield from _in_condition(rules, labels, steps, when)
    singles = [steps for _, steps in label_owners(rules) if steps[0] not in ("size", "labels")]
    for steps in (*singles, ("land", "one_commit_unless")):
        yield from _each(rules, steps, labels.single)
    yield from _paths(rules, ("size", "exclude")) if rules.size.exclude else ()
    yield from _each(rules, ("cla", "exempt"), lambda text, _: name_mistakes.exemption(text))
    yield from _in_jobs(rules)
    yield from _outside_checks(rules)


def contradictions(rules: Rules) -> Findings:
    """Find conditions that can never be true.

    Call it only on rules with no other error, since validation drops the keys that are invalid.
    """
    blamed: list[Steps] = []
    # Inner conditions come first, so that the error is at the line that causes it.
    for steps, when in reversed(list(conditions(rules))):
        if any(inner[: len(steps)] == steps for inner in blamed[-1:]):
            continue
        skips_drafts = steps == ("land", "when") or (steps[0] in ("assign", "reviewers") and len(steps) == 3)
        if reason := why_never(when, drafts=not skips_drafts):
            blamed.append(steps)
            yield steps, f"no pull request can match this condition: {reason}"


def _at(node: Node, inherited: Node | None, pattern: list[str]) -> Iterator[tuple[str, Node, Node | None]]:
    """Yield each key that matches the pattern, with its value and the inherited value that it overrides."""
    listed = enumerate(node.value) if isinstance(node.value, tuple) else ()
    children: dict[str | int, Node] = dict(node.value.items() if isinstance(node.value, Mapping) else listed)
    for key, child in children.items():
        if pattern[0] in ("*", key):
            below = inherited.child(key) if inherited and isinstance(key, str) else None
            yield from _at(child, below, pattern[1:]) if pattern[1:] else [(str(key), child, below)]


def blank_gates(file: Node, inherited: Node) -> Iterator[Problem]:
    """Find gate keys that are left blank. A blank that removes an inherited value is deliberate."""
    for pattern in _GATE_KEYS:
        for key, node, below in _at(file, inherited, pattern.split(".")):
            if node.blank and (below is None or below.value is None):
                message = f"`{key}` has no value, so it does nothing; give it one, or remove it"
                yield Problem(node.key or node.place, message)
