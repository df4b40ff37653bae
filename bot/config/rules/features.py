"""The table of features: what each one needs, and which commands, checks, labels and grants are its own.

To add a feature, put its name in `bot.model.modes.Feature` and declare it here.
"""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from bot.config.rules.schema import FEEDBACK_CHECK, IMPORT_CHECK, RULES_CHECK, Rules
from bot.model.modes import FEATURES, Feature
from bot.model.people import GrantKind

OWNERS_GATE = "code owners"
PARENT_GATE = "parent"


@dataclass(frozen=True)
class FeatureSpec:
    summary: str
    """One line for the operator who chooses modes."""
    needs: tuple[Feature, ...] = ()
    """The features that must be live for this one to be, including those that they need in turn."""
    commands: tuple[str, ...] = ()
    grants: tuple[GrantKind, ...] = ()
    """An `override` is not listed: it belongs to the feature of the check that it overrides."""
    checks: Callable[[Rules], Collection[str | None]] | None = None
    """Gives the names of the checks that it writes."""
    gates: Callable[[Rules], Collection[str]] | None = None
    """Gives the names that `/override` takes for its gates that have no check of the bot's."""
    closes_retired_checks: bool = False
    """Whether it closes the bot's checks that the rules no longer name. Exactly one feature does."""
    label_sections: tuple[str, ...] = ()
    """The sections of the rule file that name its labels."""
    label_prefixes: tuple[str, ...] = ()
    """It also removes labels that begin with one of these and that no rule names."""


# If two features name the same check, it belongs to the first.
SPECS: Mapping[Feature, FeatureSpec] = {
    "jobs": FeatureSpec(
        "Test jobs and their checks, also after landing and on a schedule",
        needs=("commands",),
        commands=("ok-to-test", "test", "try", "retest", "cancel"),
        grants=("test", "try"),
        checks=lambda rules: rules.all_jobs,
        closes_retired_checks=True,
        label_sections=("trust",),
    ),
    "review": FeatureSpec(
        "Approvals, code owners and holds, with their labels",
        needs=("commands",),
        commands=("lgtm", "approve", "hold", "unhold"),
        grants=("approve",),
        gates=lambda rules: [OWNERS_GATE],
        label_sections=("review",),
    ),
    "cla": FeatureSpec(
        "The contributor agreement's check and labels",
        needs=("commands",),
        commands=("cla",),
        checks=lambda rules: [rules.cla.check],
        label_sections=("cla",),
    ),
    "landing": FeatureSpec(
        "The ready label, the overall check, merging or importing, reverts, backports and rebases",
        needs=("commands", "cla", "review", "jobs"),
        commands=("sync", "prioritise", "merge", "revert", "cherry-pick", "rebase"),
        grants=("land",),
        checks=lambda rules: [rules.land.check, IMPORT_CHECK],
        gates=lambda rules: [PARENT_GATE, *(check.name for check in rules.land.checks)],
        label_sections=("land",),
    ),
    "commands": FeatureSpec(
        "Slash commands, with their reactions and replies",
        commands=(
            "help",
            "why",
            "label",
            "remove-label",
            "assign",
            "unassign",
            "cc",
            "override",
            "retitle",
            "close",
            "reopen",
        ),
    ),
    "size": FeatureSpec("The size label", label_sections=("size",), label_prefixes=("size:", "size/")),
    "labels": FeatureSpec("Labels that follow conditions", label_sections=("labels",)),
    "people": FeatureSpec("Choosing assignees and reviewers"),
    "comments": FeatureSpec("One-time comments"),
    "mirror": FeatureSpec("The sync with an internal repository", checks=lambda rules: [FEEDBACK_CHECK]),
    "stale": FeatureSpec("Reminding and closing", label_sections=("stale",)),
    "board": FeatureSpec("The Projects board"),
    "status": FeatureSpec(
        "The status comment, and the check on the rule file", checks=lambda rules: [RULES_CHECK]
    ),
}
SUMMARIES = {feature: SPECS[feature].summary for feature in FEATURES}
WITH_CHECKS = tuple(feature for feature in FEATURES if SPECS[feature].checks)


def with_needs(features: Iterable[Feature]) -> tuple[Feature, ...]:
    """These features, and all that they need."""
    chosen = {one for feature in features for one in (feature, *SPECS[feature].needs)}
    return tuple(feature for feature in FEATURES if feature in chosen)
