"""The wording of `/try`, and of the note that a pull request changes a job."""

from collections.abc import Sequence

from bot.text.escape import code
from bot.text.phrases import codes, who

MAX_LISTED = 5
RULES_INVALID = "this pull request's rule file has errors, so it has no job to try. Its check lists them."
FILES_UNKNOWN = "GitHub has not listed the changed files, so it is not known which rules to try."


def _command(job: str, head: str) -> str:
    return code(f"/try {job} {head}", 200)


def needs_commit(job: str, head: str) -> str:
    return (
        "`/try` runs a definition that nobody has approved, so it takes a job and the id of the commit that "
        f"you have read: {_command(job, head)}."
    )


def name_is_taken(check: str) -> str:
    return f"the trial would report as {code(check)}, which is the name of a job."


def runs_elsewhere(job: str) -> str:
    return (
        f"{code(job)} runs in an outside system, which has secrets of its own. It can be tried only if the "
        "default branch runs it for pull requests, with the same workflow or endpoint and the same inputs."
    )


def goes_without(job: str, names: Sequence[str]) -> str:
    return f"{code(job)} is tried without {codes(names)}, which the default branch's job does not have."


def changed(jobs: Sequence[str], ran_as_before: Sequence[str], entries: Sequence[str], head: str) -> str:
    """Say that the pull request's definitions of these jobs are not in force, and how to try them."""
    listed = jobs[:MAX_LISTED]
    others = f", and {len(jobs) - len(listed):,} more" if jobs[MAX_LISTED:] else ""
    said = f"This pull request adds or changes {codes(listed)}{others}, which takes effect once it lands."
    if old := ran_as_before[:MAX_LISTED]:
        said += f" **Here, the default branch's definition is what runs for {codes(old)}.**"
    lines = [f"- {_command(job, head)}" for job in listed]
    return "\n".join([f"{said} To run the new definition first, {who(entries)} can comment:", "", *lines])
