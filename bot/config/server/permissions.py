"""The App permissions that each feature needs. Set-up, `doctor` and the docs all read this table."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from bot.config.rules.schema import Rules
from bot.model.modes import Feature, Mode

LEVELS = ("none", "read", "write", "admin")
# The names that GitHub's settings page uses.
TITLES = {
    "actions": "Actions",
    "checks": "Checks",
    "contents": "Contents",
    "issues": "Issues",
    "members": "Members (organisation)",
    "merge_queues": "Merge queues",
    "metadata": "Metadata",
    "organization_projects": "Projects (organisation)",
    "pull_requests": "Pull requests",
    "statuses": "Commit statuses",
    "workflows": "Workflows",
}


@dataclass(frozen=True)
class Need:
    reads: tuple[str, ...] = ()
    writes: tuple[str, ...] = ()
    """Needed only when the feature is live."""
    events: tuple[str, ...] = ()


@dataclass(frozen=True)
class Extra:
    """A permission that only some configurations need."""

    summary: str
    need: Need
    feature: Feature | None = None


ALWAYS = "always"
_THREAD = ("pull_requests",)
# Pull requests: write adds a label, but GitHub is reported to want Issues: write for creating one.
_LABELS = ("issues", "pull_requests")
_CHECKS = ("checks", "pull_requests")
_RERUNS = ("check_run", "check_suite")
ACCESS_EVENTS = ("member", "membership", "organization", "team")
DIFF_COMMENT_EVENT = "pull_request_review_comment"
EXTRAS: Mapping[str, Extra] = {
    "teams": Extra(
        "Teams in rules and CODEOWNERS, members-only pages, and news of lost access",
        Need(reads=("members",), events=ACCESS_EVENTS),
    ),
    "merge queue": Extra(
        "Checks in GitHub's merge queue", Need(reads=("merge_queues",), events=("merge_group",))
    ),
    "workflow jobs": Extra("Jobs that are GitHub Actions workflows", Need(writes=("actions",)), "jobs"),
    "workflow results": Extra(
        "Letting a workflow's newer run replace its older result, in private repositories",
        Need(reads=("actions",)),
    ),
    "workflow changes": Extra(
        "Merging and queueing changes to .github/workflows/", Need(writes=("workflows",)), "landing"
    ),
    "issue notifications": Extra("Notifications as comments on an issue", Need(writes=("issues",))),
}
NEEDS: Mapping[str, Need] = {
    # Every reconcile reads the rules, the pull request, its reviews and its checks.
    ALWAYS: Need(
        reads=("metadata", "contents", "pull_requests", "checks", "statuses"),
        events=("pull_request", "pull_request_review", "push", "repository"),
    ),
    "size": Need(writes=_LABELS),
    "labels": Need(writes=_LABELS),
    "people": Need(writes=_THREAD),
    "comments": Need(writes=_THREAD),
    # GitHub files the comments of a pull request, and the reactions to them, under issues.
    "commands": Need(("issues",), ("issues", "pull_requests"), ("issue_comment", DIFF_COMMENT_EVENT)),
    "cla": Need(writes=("checks", *_LABELS), events=_RERUNS),
    "review": Need(writes=_LABELS),
    "jobs": Need(writes=("checks", *_LABELS), events=_RERUNS),
    "landing": Need(writes=("contents", "checks", *_LABELS), events=(*_RERUNS, "status")),
    "mirror": Need(writes=("contents", "workflows", *_CHECKS)),
    "stale": Need(("issues",), _LABELS, ("issue_comment",)),
    "board": Need(writes=("organization_projects",)),
    "status": Need(writes=_CHECKS),
    **{name: extra.need for name, extra in EXTRAS.items()},
}


@dataclass(frozen=True)
class WantedPermissions:
    """The permissions and events that the App needs, each with the table rows that ask for it."""

    permissions: dict[tuple[str, str], list[str]]
    events: dict[str, list[str]]

    @property
    def levels(self) -> dict[str, str]:
        # In this order, `write` replaces `read`.
        return dict(sorted(self.permissions))

    def add(self, more: "WantedPermissions") -> None:
        for key, rows in more.permissions.items():
            self.permissions[key] = list(dict.fromkeys([*self.permissions.get(key, ()), *rows]))
        for event, rows in more.events.items():
            self.events[event] = list(dict.fromkeys([*self.events.get(event, ()), *rows]))


def wanted(modes: Mapping[str, Mode]) -> WantedPermissions:
    """Work out what the App needs, given the mode of each feature and extra that is in use."""
    found = WantedPermissions({}, {})
    used = {name: mode for name, mode in modes.items() if mode != "off"}
    for name, mode in ({ALWAYS: "shadow"} | used).items() if used else ():
        need = NEEDS[name]
        for level, permissions in (("read", need.reads), ("write", need.writes if mode == "live" else ())):
            for permission in permissions:
                found.permissions.setdefault((permission, level), []).append(name)
        for event in need.events:
            found.events.setdefault(event, []).append(name)
    return found


def allows(granted: Mapping[str, str], permission: str, level: str) -> bool:
    return granted.get(permission) in LEVELS[LEVELS.index(level) :]


def features_used(rules: Rules) -> list[Feature]:
    """List the features that a rule file uses. `mirror` is never listed: the server file turns it on."""
    used: dict[Feature, object] = {
        "size": rules.size.labels,
        "labels": rules.labels,
        "people": rules.assign or rules.reviewers,
        "comments": rules.comments,
        "commands": True,
        "cla": rules.cla.is_on,
        "review": rules.wants_review or rules.review.hold_label or rules.review.request_owners,
        "jobs": rules.jobs,
        "landing": rules.wants_landing,
        "stale": rules.stale.after,
        "board": rules.board.project,
        "status": True,
    }
    return [feature for feature, setting in used.items() if setting]


def _names_team(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_names_team, value))
    if isinstance(value, dict):
        return any(
            (key in ("team", "teams") and item and isinstance(item, list | tuple)) or _names_team(item)
            for key, item in value.items()
        )
    return False


def extras_used(rules: Rules, private: bool = False) -> Iterator[str]:
    """Yield the names of the extras that a rule file needs."""
    by_team = any("/" in who for allowed in rules.commands.values() for who in allowed)
    if by_team or _names_team(rules.model_dump(warnings=False)):
        yield "teams"
    if any(job.workflow for job in rules.jobs.values()):
        yield "workflow jobs"
    if private and (rules.land.checks or rules.land.queue.checks):
        yield "workflow results"
    if rules.land.via in ("merge", "squash", "rebase"):
        yield "workflow changes"


def owners_name_team(codeowners: bytes) -> bool:
    return any(re.search(rb"\s@[\w-]+/", line.partition(b"#")[0]) for line in codeowners.splitlines())


def with_extras(features: Mapping[Feature, Mode], extras: Collection[str]) -> dict[str, Mode]:
    """Give each extra the mode of its feature or, if it has none, the most active mode in use."""
    order: tuple[Mode, ...] = ("off", "shadow", "live")
    most_active = max(features.values(), key=order.index, default=order[0])
    modes: dict[str, Mode] = {str(name): mode for name, mode in features.items()}
    for name in extras:
        feature = EXTRAS[name].feature
        modes[name] = features.get(feature, "off") if feature else most_active
    return modes


def table() -> str:
    """Render the permissions table of docs/operating/setup.md."""
    rows = ["| For | Read | Write, when live | Events |", "|---|---|---|---|"]
    for name, need in NEEDS.items():
        title = EXTRAS[name].summary if name in EXTRAS else "Everything" if name == ALWAYS else f"`{name}`"
        cells = [", ".join(TITLES[one] for one in names) for names in (need.reads, need.writes)]
        rows.append(f"| {title} | {cells[0]} | {cells[1]} | {', '.join(f'`{e}`' for e in need.events)} |")
    return "\n".join(rows)
