"""Decides which branches and tags the jobs watch, which of them have moved, and which the rules trust."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime

from bot.config.loader.patterns import name_matches
from bot.config.rules.jobs import JobRule, with_needs
from bot.model.pulls import Repo
from bot.model.refs import HEADS, TAGS, Ref, SeenRefs

# `git push --tags` can bring a project's whole past at once, and each of those would be a release.
MAX_MOVED = 20
# Code on these has not landed, so not even `branches: ["*"]` covers them.
_UNLANDED = ("pullwright/", "gh-readonly-queue/")
_LIMIT_PUSHES = frozenset({"update", "pull_request", "merge_queue"})


def default_tip(repo: Repo) -> Ref:
    return Ref(HEADS + repo.default_branch, repo.default_commit, on_mainline=True)


def is_named(patterns: Sequence[str], branch: str) -> bool:
    """Tell whether patterns from a job's `branches` cover this branch."""
    return bool(branch) and name_matches(patterns, branch) and not branch.startswith(_UNLANDED)


def covers(rule: JobRule, repo: Repo, ref: Ref) -> bool:
    """Tell whether a job that has the fitting trigger runs on this branch or tag."""
    if ref.tag:
        return not rule.tags or name_matches(rule.tags, ref.tag)
    return is_named(rule.branches, ref.branch) if rule.branches else ref.branch == repo.default_branch


def is_trusted(rule: JobRule, ref: Ref) -> bool:
    """Tell whether the job gets its secrets, identity and caches on this ref.

    That GitHub has a commit proves nothing: it serves every fork's commits under the parent's name. Nor
    does a tag's name: anyone with write access can put one on any commit.
    """
    is_on_line = any(pattern in rule.branches for pattern in ref.on_lines)
    return ref.on_mainline or is_on_line or (is_named(rule.branches, ref.branch) and not ref.is_open)


def secret_patterns(jobs: Mapping[str, JobRule], names: Iterable[str]) -> list[str]:
    """Return the `branches` of those among the named jobs that have credentials, or need a job that has."""
    return [
        pattern
        for name in names
        if jobs[name].branches and any(jobs[one].has_credentials for one in with_needs(jobs, [name]))
        for pattern in jobs[name].branches
    ]


def is_closed(rule_types: Collection[str]) -> bool:
    """Tell whether a branch's rulesets keep a person with write access from choosing its code.

    Classic protection does not count: what it restricts cannot be read without Administration.
    """
    return "creation" in rule_types and not _LIMIT_PUSHES.isdisjoint(rule_types)


def watched(jobs: Iterable[JobRule], repo: Repo) -> tuple[str, ...]:
    """Return patterns for the refs, besides the default branch, on which jobs run unasked."""
    patterns = set[str]()
    for rule in jobs:
        if rule.runs_on("landed") or rule.runs_on("schedule"):
            patterns.update(HEADS + pattern for pattern in rule.branches)
        if rule.runs_on("tag"):
            patterns.update(TAGS + pattern for pattern in rule.tags or ["*"])
    return tuple(sorted(patterns - {HEADS + repo.default_branch}))


def moved(before: SeenRefs, now: SeenRefs) -> list[str]:
    """Return the refs that are new or have moved. What was there when the watch began is neither."""
    patterns = before.patterns if before.live_since == now.live_since else ()
    return [
        ref
        for ref, target in sorted(now.targets.items())
        if before.targets.get(ref) != target and name_matches(patterns, ref)
    ]


def newly_watched(before: SeenRefs, now: SeenRefs) -> list[str]:
    """Return the refs that a change to the repository's own rule file has just brought under watch.

    One that is on the default branch's tip is no older than that change, and so counts as pushed with it.
    """
    if before.live_since != now.live_since or before.rule_file in ("", now.rule_file):
        return []
    return [ref for ref in sorted(now.targets) if not name_matches(before.patterns, ref)]


def seen_now(
    before: SeenRefs,
    patterns: tuple[str, ...],
    listed: Mapping[str, str],
    live_since: datetime | None,
    rule_file: str = "",
) -> SeenRefs:
    """Build the record of what GitHub has just listed.

    A missing tag stays in it, so that one list with a gap cannot publish an old release again.
    """
    targets = {ref: target for ref, target in before.targets.items() if ref.startswith(TAGS)} | dict(listed)
    targets = {ref: to for ref, to in targets.items() if name_matches(patterns, ref)}
    return SeenRefs(patterns, targets, live_since, rule_file)
