"""The wording for candidates that outside systems test, and for GitHub's own merge queue."""

from collections.abc import Sequence
from datetime import timedelta

from bot.model.queue.candidate_branches import PREFIX
from bot.text.escape import one_line
from bot.text.gates import Words
from bot.text.phrases import count, joined, sentence, who

_NO_RESULT = "Outside tests give no result"
_BRANCHES = f"{PREFIX}**"


def commit_message(base: str, numbers: Sequence[int], attempt: str) -> str:
    # With a `#`, each attempt would add a line to the pull requests' timelines.
    merged = f"with {joined([f'PR {number}' for number in numbers])}" if numbers else "alone"
    return f"Merge queue: {base} {merged}\n\nAttempt {attempt}."


def push_refused(said: str) -> str:
    remedy = (
        "The App needs the permission Workflows: write"
        if "workflow" in said
        else f"The App must be allowed to create and delete the branches {_BRANCHES}"
    )
    return f"{_NO_RESULT}: GitHub refused the candidate's branch ({one_line(said, 200)}). {remedy}"


def never_reported(check: str) -> str:
    return f"{_NO_RESULT}: {one_line(check, 100)} has not reported. It must run on pushes to {_BRANCHES}"


def too_slow(check: str, limit: timedelta) -> str:
    minutes = count(max(1, round(limit.total_seconds() / 60)), "minute")
    return f"{_NO_RESULT}: {one_line(check, 100)} did not end within {minutes}, the `land.queue.timeout`"


def not_judged(check: str, conclusion: str) -> str:
    return f"{_NO_RESULT}: {one_line(check, 100)} ended as {conclusion}"


IN_GITHUBS_QUEUE: Words = ("In GitHub's merge queue", "")
DEQUEUED = "it has left GitHub's merge queue; the timeline says why"
TAKEN_OUT_NOT_LIVE = "from GitHub's merge queue, as landing is no longer live"
GROUP_GONE = "GitHub's merge queue no longer needs this run"
GROUP_UNKNOWN: Words = ("Waiting to learn what this group contains", "The bot asks GitHub again by itself.")
GROUP_UNDER_WAY: Words = ("The required jobs run on this group", "")
GROUP_PASSED: Words = ("Ready to land", "Every gate has passed, and the required jobs passed on this group.")
NOT_NEEDED_FOR_GROUP: Words = ("Not required for this group", "No pull request in it has to pass this job.")


def group_needs_grant(numbers: Sequence[int], may_test: Sequence[str]) -> Words:
    pulls = joined([f"#{number}" for number in numbers])
    return f"Waiting for permission to test {pulls}", f"{sentence(who(may_test))} comments `/test` there."


def group_failed(jobs: Sequence[str]) -> Words:
    names = joined([one_line(name, 60) for name in jobs], most=3)
    return f"{names} did not pass on this group", "GitHub takes the pull request out of its queue."


def not_required(checks: Sequence[str]) -> str:
    names = joined([one_line(name, 60) for name in checks], most=5)
    return f"GitHub's merge queue would merge without waiting for {names}, which the branch must require"


def taken_out(for_pause: bool) -> str:
    return f"from GitHub's merge queue, as {'landing is paused' if for_pause else 'a gate is open again'}"
