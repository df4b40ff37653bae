"""Checks a rule file as a whole, for rules that conflict, form a cycle or give away a permission."""

from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter

from bot.config.loader.document import Steps
from bot.config.loader.patterns import name_matches
from bot.config.loader.validation import did_you_mean
from bot.config.rules import job_checks, quarantine
from bot.config.rules.commands import ALIASES, COMMANDS
from bot.config.rules.conditions import Condition
from bot.config.rules.schema import FEEDBACK_CHECK, IMPORT_CHECK, RULES_CHECK, Rules

MAX_LABEL_CHAIN = 8
Findings = Iterator[tuple[Steps, str]]


def label_owners(rules: Rules) -> Iterator[tuple[str, Steps]]:
    """Yield every label that a rule adds or removes, with that rule's path."""
    for name in rules.size.labels:
        yield name, ("size", "labels", name)
    special = {
        ("trust", "force_run_label"): rules.trust.force_run_label,
        ("trust", "run_label"): rules.trust.run_label,
        ("trust", "needs_grant_label"): rules.trust.needs_grant_label,
        ("review", "awaiting_label"): rules.review.awaiting_label,
        ("review", "hold_label"): rules.review.hold_label,
        ("review", "conflict_label"): rules.review.conflict_label,
        ("land", "label"): rules.land.label,
        ("cla", "signed_label"): rules.cla.signed_label if rules.cla.is_on else None,
        ("cla", "unsigned_label"): rules.cla.unsigned_label if rules.cla.is_on else None,
        ("stale", "label"): rules.stale.label if rules.stale.after is not None else None,
    }
    yield from ((label, steps) for steps, label in special.items() if label)
    for name, rule in rules.labels.items():
        if rule.when:
            yield name, ("labels", name, "when")
        if rule.remove_when:
            yield name, ("labels", name, "remove_when")
        elif rule.awaits_author:
            yield name, ("labels", name, "awaits_author")


def _label_patterns(*conditions: Condition | None) -> set[str]:
    parts = (part for condition in conditions if condition for _, part in condition.walk())
    return {pattern.lower() for part in parts for pattern in part.labels or ()}


def _gating_patterns(rules: Rules) -> set[str]:
    waiver = {rules.land.one_commit_unless.lower()} if rules.land.one_commit_unless else set()
    return waiver | _label_patterns(rules.land.when, *(job.when for job in rules.jobs.values()))


def _label_inputs(rules: Rules) -> dict[str, set[str]]:
    """For each label that a rule sets, the patterns of the labels that it depends on."""
    inputs: dict[str, set[str]] = {}
    for name, rule in rules.labels.items():
        inputs.setdefault(name.lower(), set()).update(_label_patterns(rule.when, rule.remove_when))
    if rules.trust.needs_grant_label:
        inputs[rules.trust.needs_grant_label.lower()] = _label_patterns(
            *(j.when for j in rules.jobs.values())
        )
    if rules.land.label:
        inputs[rules.land.label.lower()] = _gating_patterns(rules)
    if rules.stale.after is not None:
        inputs[rules.stale.label.lower()] = _label_patterns(rules.stale.when)
    return inputs


def steers_gates(rules: Rules, label: str) -> bool:
    """Whether a label decides, directly or through other labels, what is tested or landed."""
    patterns, inputs = _gating_patterns(rules), _label_inputs(rules)
    while reached := [name for name in inputs if name_matches(sorted(patterns), name)]:
        patterns.update(*(inputs.pop(name) for name in reached))
    return name_matches(sorted(patterns), label.lower())


def _contradictions(rules: Rules) -> Findings:
    first: dict[str, Steps] = {}
    for name, steps in label_owners(rules):
        if (other := first.setdefault(name.lower(), steps)) != steps:
            both = " and ".join(f"`{'.'.join(map(str, path))}`" for path in (other, steps))
            yield steps, f"{both} would add and remove the label `{name}` in turn; keep one of them"


def _cycles(rules: Rules) -> Findings:
    inputs = _label_inputs(rules)
    graph = {
        name: [other for other in inputs if name_matches(sorted(patterns), other)]
        for name, patterns in inputs.items()
        if patterns
    }
    try:
        order = list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        cycle = error.args[1]
        steps = next(steps for name, steps in label_owners(rules) if name.lower() in cycle)
        yield steps, f"labels depend on each other in a cycle: {' -> '.join(cycle)}; drop one condition"
        return
    depths: dict[str, int] = {}
    for label in order:
        depths[label] = 1 + max((depths[other] for other in graph.get(label, ())), default=0)
    if max(depths.values(), default=0) > MAX_LABEL_CHAIN:
        yield ("labels",), f"labels depend on each other more than {MAX_LABEL_CHAIN} deep; shorten the chain"


def _rights(rules: Rules) -> Findings:
    for name, who in rules.commands.items():
        if name not in COMMANDS:
            hint = f"did you mean `{ALIASES[name]}`?" if name in ALIASES else did_you_mean(name, COMMANDS)
            yield ("commands", name), f"unknown command `{name}`; {hint}"
        elif COMMANDS[name].grants and (open_to := {"anyone", "author"}.intersection(who)):
            message = f"`/{name}` grants a permission, so it cannot be open to `{min(open_to)}`"
            yield ("commands", name), f"{message}; name a role or a team"
    approvers = [*rules.who_may("approve"), *rules.who_may("lgtm"), *rules.trust.apps]
    if rules.wants_review and not approvers:
        yield ("commands",), "the rules ask for approvals, and nobody may give one; give `approve` a role"
    for app in rules.trust.apps:
        if not app.endswith("[bot]"):
            yield ("trust", "apps", app), f'an App\'s login ends in [bot]; write "{app}[bot]"'


def conditions(rules: Rules) -> Iterator[tuple[Steps, Condition]]:
    """Yield every condition in the rules with its path, outer ones first."""
    for section in ("labels", "assign", "reviewers", "comments", "jobs"):
        for name, rule in getattr(rules, section).items():
            for key in ("when", "remove_when"):
                if condition := getattr(rule, key, None):
                    yield from condition.walk((section, name, key))
    for section, condition in (("land", rules.land.when), ("stale", rules.stale.when)):
        if condition:
            yield from condition.walk((section, "when"))


def _never_true(rules: Rules) -> Findings:
    for steps, condition in conditions(rules):
        if (size := condition.size) and size.max is not None and size.min > size.max:
            yield (*steps, "size"), "`min` is above `max`, so no pull request can match; swap them"
        if condition.exclude_paths and condition.paths is None and condition.only_paths is None:
            yield (*steps, "exclude_paths"), '`exclude_paths` does nothing alone; add `paths: ["*"]`'
    if rules.size.labels and min(rules.size.labels.values()) > 0:
        yield ("size", "labels"), "the smallest changes would get no label; start one label at 0"
    for section in ("assign", "reviewers"):
        for name, rule in getattr(rules, section).items():
            if not rule.users and not getattr(rule, "teams", ()):
                yield (section, name), f"`{name}` names nobody; add `users`"
    if rules.stale.close_after is not None and rules.stale.after is None:
        yield ("stale", "close_after"), "nothing is closed without a reminder first; add `after`"


def _check_names(rules: Rules) -> Findings:
    """Find checks of the bot's that share a name, or that are also listed as outside checks."""
    named: list[tuple[str | None, Steps]] = [(RULES_CHECK, ()), (IMPORT_CHECK, ()), (FEEDBACK_CHECK, ())]
    named += [(rules.cla.check, ("cla", "check")), (rules.land.check, ("land", "check"))]
    named += [(name, ("jobs", name)) for name in rules.jobs]
    ours: set[str] = set()
    for name, steps in named:
        if name in ours:
            yield steps, f"Pullwright already has a check called `{name}`; choose another name"
        ours.update([name] if name else [])
    outside: list[tuple[str, Steps]] = [
        (check.name, ("land", "checks", index)) for index, check in enumerate(rules.land.checks)
    ]
    outside += [(name, (*steps, "checks")) for steps, part in conditions(rules) for name in part.checks or ()]
    for name, steps in outside:
        if name in ours:
            yield steps, f"`{name}` is Pullwright's own check, and this takes outside ones; remove it"


def cross_check(rules: Rules) -> Findings:
    for check in (_contradictions, _cycles, _rights, _never_true, _check_names):
        yield from check(rules)
    yield from job_checks.cross_check(rules.jobs)
    yield from quarantine.cross_check(rules.quarantine, rules.jobs)
