"""The wording of the merge queue. A reason is plain text, and all else is Markdown."""

from collections.abc import Iterable, Sequence
from datetime import datetime

from bot.model.queue.decision import BaseChange, BaseState, QueuePosition, Removal
from bot.model.queue.records import QueueRecord
from bot.model.records import Landing
from bot.model.turns import Cause
from bot.text.escape import code, one_line
from bot.text.gates import RESUMES, Words
from bot.text.pauses import is_pause
from bot.text.phrases import codes, joined, moment, sentence, short, who

MAX_TESTS = 10
NOT_LIVE = "The operator has stopped landing for this repository"
NO_LONGER_NEEDED = "The merge queue no longer needs this candidate"
NO_QUEUE = "the bot does not land pull requests here, so there is no merge queue."
BRANCH_GONE = "The base branch no longer exists"
AWAITS_EXPORT = "It waits until the mirror has exported the earlier imports"
MERGED_BY_HAND = "It was merged while it waited in the merge queue"
STALLED = "Its runs keep ending without a result, so others go first for a while"
_TRIES_AGAIN = "The queue tries again by itself."
NEXT_STEPS = {
    Cause.QUEUE_BASE_RED: "A maintainer lands a fix or a revert, which the queue lets through.",
    Cause.QUEUE_OUTSIDE_TROUBLE: f"A maintainer mends that. {_TRIES_AGAIN}",
    Cause.QUEUE_JOB_NOT_PROVIDED_FOR: (
        f"The operator provides what the job lacks, or a maintainer changes the job. {_TRIES_AGAIN}"
    ),
    Cause.QUEUE_JOB_MISCONFIGURED: f"A maintainer mends the job. {_TRIES_AGAIN}",
    Cause.QUEUE_STALLED: f"The operator looks into the pool and its budgets. {_TRIES_AGAIN}",
}
"""The advice for each wait that only the queue has."""


def _numbers(numbers: Iterable[int]) -> str:
    return joined([f"#{number}" for number in numbers])


def _names(names: Sequence[str]) -> str:
    return joined([one_line(name, 100) for name in names], most=3)


def member_left(numbers: Sequence[int]) -> str:
    return f"{_numbers(numbers)} left the merge queue"


def cut_short(landed: Sequence[int], left: Sequence[int]) -> str:
    return f"{_numbers(landed)} landed without {_numbers(left)}, though they were tested together"


def other_tree(landed: Sequence[int]) -> str:
    return f"After {_numbers(landed)} landed, the branch did not have the tree that was tested"


def merged_by_hand(number: int, jobs: Sequence[str]) -> str:
    return f"#{number} was merged past the merge queue, which had yet to pass {_names(jobs)} for it"


def red_base(state: BaseState, tip: str) -> str:
    tests = f" Failed: {_names(state.tests)}." if state.tests else ""
    return f"{_names(state.jobs)} fails on commit {tip[:12]}.{tests} Only a fix can land."


def trouble(record: QueueRecord) -> str:
    """Say what the operator must know of a queue's branch, or nothing if all is well."""
    untested = record.untested and f"{record.untested}. The tip is being tested."
    stuck = record.outside_trouble or record.unrunnable
    return record.red or untested or (stuck and f"{stuck}.")


def base_is_red(base: BaseState, branch: str) -> str:
    return f"The base branch is red: {_names(base.jobs)} fails on {one_line(branch, 100)} itself"


def base_run_cancelled(branch: str, resumes_at: datetime) -> str:
    return (
        f"The operator cancelled a run of {one_line(branch, 100)} alone, which the queue needs. "
        f"It starts again at {moment(resumes_at)}, or when that branch moves"
    )


def cannot_run(job: str, why: str) -> str:
    return f"{one_line(job, 100)} cannot run: {one_line(why, 400).rstrip('.')}"


def behind_others(position: QueuePosition) -> str:
    """Say how those ahead keep a member from being tested, if they do."""
    ahead = _numbers(position.blocked_by)
    return {
        "conflicts": f"It conflicts with {ahead} in {_names(position.files)}, and waits to see if that lands",
        "duplicate": f"The same change is ahead of it, in {ahead}",
    }.get(position.state, "")


def waiting(record: Landing, cause: Cause) -> Words:
    """The words of a member's gate."""
    reason = record.reason
    summary = f"In the merge queue for {code(record.base)}" + (f". {code(reason, 600)}" if reason else "")
    if cause is Cause.LANDING_DELAYED:
        return summary, RESUMES if is_pause(reason) else f"The operator looks into it. {_TRIES_AGAIN}"
    return summary, NEXT_STEPS.get(cause, "")


def removal_reason(removal: Removal, branch: str) -> str:
    branch = one_line(branch, 100)
    if removal.reason == "failed":
        return f"{removal.job} fails once it is merged into {branch}"
    if removal.reason == "cancelled":
        return f"its testing was stopped. {removal.why.rstrip('.')}"
    if removal.reason == "empty":
        return f"{branch} already has its change"
    return f"it conflicts with {branch}" if removal.files else f"it shares no history with {branch}"


def way_back(removal: Removal, may_retest: Sequence[str]) -> str:
    if removal.reason == "cancelled":
        return "A comment `/retest` queues it again."
    if removal.reason == "empty":
        return "The author closes the pull request, or pushes what is still to land."
    if removal.reason == "conflict":
        return "The author merges the base branch in or rebases, and pushes."
    return f"The author pushes a fix. To queue it as it is, {who(may_retest)} comments `/retest`."


def removed(record: Landing, removal: Removal, may_retest: Sequence[str]) -> Words:
    """The words of the gate of a pull request that the queue has put out."""
    return f"Out of the merge queue: {code(record.reason, 600)}", way_back(removal, may_retest)


def _change(change: BaseChange) -> str:
    return f"#{change.head[0]}" if change.head else f"commit {change.commit}"


def removal_details(removal: Removal, branch: str) -> list[str]:
    """Explain a removal in paragraphs, for its comment and for the check of the job that failed."""
    base, clashes = code(branch), joined([_change(one) for one in removal.clashes_with], "or")
    if removal.reason == "cancelled":
        return [f"The run that tested {short(removal.commit)} was stopped: {code(removal.why, 600)}"]
    if removal.reason == "empty":
        return [f"Merging {short(removal.commit)} would change nothing: {base} already has its change."]
    if removal.reason == "conflict":
        where = f"conflicts with {base} in {codes(removal.files)}" if removal.files else ""
        cause = f" The other side comes from {clashes}." if clashes else ""
        return [f"{short(removal.commit)} {where or f'shares no history with {base}'}.{cause}"]
    tests = [f"- {code(name, 300)}" for name in removal.tests[:MAX_TESTS]]
    tests += [f"- and {len(removal.tests) - MAX_TESTS:,} more"] if removal.tests[MAX_TESTS:] else []
    doubt = "The fault may be its own, or it may" if removal.never_passed else "It may"
    clash = f"{doubt} clash with {clashes}, now on {base}. Merge {base} in to see the failure."
    return [
        f"{code(removal.job)} passes on {base}, and keeps failing with {short(removal.commit)} merged in.",
        "\n".join(["Failing tests:", *tests]) if tests else "",
        clash if clashes else "",
    ]


def removal_comment(removal: Removal, branch: str, may_retest: Sequence[str], site: str | None) -> str:
    link = f"[See the run]({site}/runs/{removal.run_id})." if site and removal.run_id else ""
    parts = [
        "### Out of the merge queue",
        *removal_details(removal, branch),
        f"[See the checks]({removal.checks_url})." if removal.checks_url else link,
        way_back(removal, may_retest),
    ]
    return "\n\n".join(filter(None, parts))


FAILED_IN_QUEUE = "Failed in the merge queue"
PASSED_IN_QUEUE: Words = ("Passed in the merge queue", "It passed on the base with this commit merged in.")
RUNS_IN_QUEUE: Words = ("Runs in the merge queue", "")


def deferred(rehearsed: bool, may_test: Sequence[str], job: str) -> tuple[str, str]:
    """The title and summary of the check of a job that takes chips only in the queue."""
    title = "Rehearsal passed; the job itself runs in the merge queue" if rehearsed else RUNS_IN_QUEUE[0]
    return title, (
        "**The job has not run on its accelerator yet.** It does in the merge queue, once every other "
        f"gate has passed, and nothing lands there unless it passes. "
        f"{sentence(who(may_test))} can comment {code(f'/test {job}')} to run it now."
    )


def needs_test_command(may_test: Sequence[str], job: str) -> Words:
    return (
        "Runs in the merge queue, which is not in use here",
        f"{sentence(who(may_test))} comments {code(f'/test {job}')}.",
    )


PASSED_AS_IT_IS = "the tree has passed, so the merge queue needs no further run"


def would_run(job: str, branch: str, numbers: Sequence[int]) -> str:
    return f"{job} in the merge queue, on {branch} with {_numbers(numbers)}"


def would_remove(removal: Removal, branch: str) -> str:
    return f"Out of the merge queue: {removal_reason(removal, branch)}"
