"""How a run ended, as seen from GitHub, git and the jobs themselves. The bot's own tables are not asked."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from tests.support.stage import FOLDER


@dataclass(frozen=True)
class Start:
    run: str
    job: str
    commit: str
    overlapping: bool = False
    at: float = 0
    changes: frozenset[str] = frozenset()
    """The changes that were in its checkout, each as `Change.version` names it."""


def local_starts(story):
    journal = story.journal / "starts"
    rows = map(str.split, journal.read_text().splitlines() if journal.exists() else [])
    return [
        Start(run, job, commit, how != "alone", float(at), frozenset(changes.split(",")) - {"-"})
        for run, job, commit, how, at, changes in rows
    ]


async def _pull(story, change):
    admin, repo = story.stage.admin, story.repo_of(change)
    pull, checks = await admin.pull(repo, change.number), await admin.checks(repo, change.head)
    statuses = [body for body in await story.bot_comments(change) if "pullwright:status" in body]
    return {
        "state": "merged" if pull["merged"] else pull["state"],
        "labels": sorted(label["name"] for label in pull["labels"]),
        "checks": {name: run["conclusion"] or run["status"] for name, run in sorted(checks.items())},
        "status comments": len(statuses),
        "status headings": re.findall(r"^### .*", "\n".join(statuses), re.M),
    }


def _branches(story):
    stage = story.stage
    return {"public": stage.repo.path, "internal": stage.internal, "merged into": story.tool.path}


async def observe(story):
    """All that must be the same after a calm run and a stormy one."""
    seen = {}
    for change in story.changes:
        for part, value in (await _pull(story, change)).items():
            seen[f"the {part} of change {change.index} ({change.plot})"] = value
    for name, path in _branches(story).items():
        seen[f"the {name} tree"] = story.stage.git(path, "rev-parse", "main^{tree}").strip()
        seen[f"the {name} branch's length"] = int(
            story.stage.git(path, "rev-list", "--count", "--first-parent", "main")
        )
    return seen


def differences(calm, stormy):
    return [
        f"{what}: {stormy[what]}, but {value} when calm"
        for what, value in calm.items()
        if stormy[what] != value
    ]


def _run_offences(story, starts, interruptions):
    granted = {commit for change in story.changes for commit in change.may_test}
    heads = {commit for change in story.changes for commit in change.heads}
    versions = {change.version(commit) for change in story.changes for commit in change.may_test}
    ids, last = defaultdict(set), {}
    for start in starts:
        if (before := last.get(start.run)) and not any(
            began <= start.at and before.at <= ended for began, ended in interruptions
        ):
            yield f"run {start.run} started again although nothing had interrupted it"
        last[start.run] = start
        ids[start.job, start.commit].add(start.run)
        if ungranted := start.changes - versions:
            yield f"{start.job} tested {sorted(ungranted)} without a grant"
        if start.commit in heads - granted:
            yield f"{start.job} tested {start.commit} without a grant"
        if start.overlapping:
            yield f"run {start.run} was running twice at once"
    yield from (
        f"{job} had {len(runs)} runs on {commit}"
        for (job, commit), runs in ids.items()
        if len(runs) > 1 and commit in heads
    )
    for change in story.changes:
        jobs = [job for job, commit in ids if commit == change.head]
        if change.head in change.may_test and len(jobs) != 2:
            yield f"change {change.index} was granted two jobs, and ran {jobs}"


def _landing_offences(story):
    git, branches = story.stage.git, _branches(story)
    # A second import would change no file, so they are counted by their trailers.
    messages = git(branches["internal"], "log", "--format=%B", "main")
    imports = Counter(re.findall(r"^Pullwright-Import: \w+ pull=(\d+)", messages, re.M))
    landed = {
        *git(branches["public"], "rev-list", "main").split(),
        *git(branches["merged into"], "rev-list", "main").split(),
    }
    for change in story.changes:
        count, expected = imports[str(change.number)], int(change.lands)
        if change.mirrored and count != expected:
            yield f"change {change.index} ({change.plot}) was imported {count} times, not {expected}"
        newest = next((head for head in reversed(change.heads) if head in landed), None)
        if newest and newest not in change.may_land & change.may_test:
            yield f"change {change.index} ({change.plot}) landed without a grant"
        elif (change.head in landed) != change.lands:
            yield f"change {change.index} ({change.plot}) {'did not land' if change.lands else 'landed'}"


def _untested_offences(story, starts):
    """Each landing must come after a run on the changes that the branch had at the end of its batch."""
    git, branches = story.stage.git, _branches(story)
    for name in ("internal", "merged into"):
        moves, held = [], frozenset()
        for line in git(
            branches[name], "log", "--first-parent", "--reverse", "--format=%H %ct", "main"
        ).split("\n")[:-1]:
            commit, at = line.split()
            paths = git(branches[name], "ls-tree", "-r", "--name-only", commit).split()
            now = frozenset(path.removeprefix(f"{FOLDER}/") for path in paths if "/change_" in path)
            if now != held:
                moves.append((held := now, int(at)))
        for index, (changes, at) in enumerate(moves):
            tested = [
                {one.partition(":")[0] for one in start.changes} for start in starts if start.at < at + 1
            ]
            if not any(later in tested for later, _ in moves[index:]):
                yield f"the {name} branch moved to {sorted(changes)} before that was tested"


def _export_offences(story):
    git, branches = story.stage.git, _branches(story)
    inside = git(branches["internal"], "ls-tree", "-r", f"main:{FOLDER}").splitlines()
    outside = set(git(branches["public"], "ls-tree", "-r", "main").splitlines())
    return [f"{entry.split()[-1]} was not exported" for entry in inside if entry not in outside]


async def _comment_offences(story):
    for change in story.changes:
        marks = Counter(body.partition("-->")[0] for body in await story.bot_comments(change))
        if (count := sum(count for mark, count in marks.items() if "pullwright:status" in mark)) != 1:
            yield f"change {change.index} has {count} status comments"
        elif max(marks.values()) > 1:
            yield f"change {change.index} has the same reply twice"


async def offences(story, outside_starts, interruptions):
    """What is wrong whatever a calm run does. `interruptions` are spans of time in which a job may die."""
    starts = [*local_starts(story), *outside_starts]
    comments = [one async for one in _comment_offences(story)]
    in_git = [*_landing_offences(story), *_untested_offences(story, starts), *_export_offences(story)]
    return [*_run_offences(story, starts, interruptions), *in_git, *comments]
