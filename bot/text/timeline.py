"""A pull request's history in words. The words are Markdown, with users' text in code spans."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from bot.model.progress import Happening, Progress, Reasons
from bot.model.queue.decision import QueueRun
from bot.model.records import Grant, Hold, Landing
from bot.model.runs import Run
from bot.text.escape import code
from bot.text.phrases import person, short


@dataclass(frozen=True)
class StageWords:
    name: str
    tone: str
    waits_for: str = ""
    """Whom the stage waits for, if the pull request names nobody."""


STAGES: Mapping[str, StageWords] = {
    "review": StageWords("In review", "accent", "any reviewer"),
    "maintainer": StageWords("With maintainers", "wait", "any maintainer"),
    "author": StageWords("With the author", "bad", "the author"),
    "operator": StageWords("With the operator", "wait", "the operator"),
    "testing": StageWords("Testing", "busy", "tests and checks"),
    "landing": StageWords("Landing", "done", "Pullwright"),
    "clear": StageWords("All clear", "good", "a merge"),
    "held": StageWords("On hold", "muted", "whoever put it on hold"),
    "stacked": StageWords("Stacked", "muted", "the pull request that it builds on"),
    "draft": StageWords("Draft", "muted", "the author"),
    "merged": StageWords("Merged", "done"),
    "closed": StageWords("Closed", "muted"),
}
GRANTS = {
    "test": "Permission to test",
    "try": "Permission to try",
    "approve": "Approval",
    "land": "Go-ahead",
    "override": "Override",
}
SOURCES = {
    "act": "",
    "trust": "the author is trusted",
    "rebase": "carried over a clean rebase",
    "kept": "kept across the author's push",
}
_RUN_STATES = {
    "queued": ("Queued", "wait"),
    "running": ("Running", "busy"),
    "success": ("Passed", "good"),
    "failure": ("Failed", "bad"),
    "timed_out": ("Timed out", "bad"),
    "cancelled": ("Cancelled", "muted"),
}
_EVENTS = {
    "comment": "commented {}",
    "labeled": "added the label {}",
    "unlabeled": "removed the label {}",
    "force_pushed": "force-pushed",
    "base_changed": "changed the base branch",
    "review_requested": "asked for a review",
    "ready": "marked it ready for review",
    "closed": "closed it",
    "merged": "merged it",
    "reopened": "reopened it",
    "rerun": "asked to run {} again",
}
_REVIEWS = {
    "approved": ("approved", "good"),
    "changes_requested": ("asked for changes", "bad"),
    "dismissed": ("gave a review that was dismissed", "muted"),
}
_LANDINGS = {
    "wanted": ("was cleared to land", "done"),
    "started": ("began to land", "done"),
    "waiting": ("waits for GitHub to allow the merge", "muted"),
    "withdrawn": ("was withdrawn from landing", "muted"),
    "enqueued": ("joined GitHub's merge queue", "done"),
    "in_review": ("went into internal review", "done"),
    "imported": ("was imported", "done"),
    "landed": ("landed", "done"),
    "partly_landed": ("landed in part", "wait"),
    "failed": ("failed to land", "bad"),
}


@dataclass(frozen=True)
class TimelineRow:
    at: datetime
    words: str
    tone: str = "muted"
    run: str = ""


def run_state(run: Run | QueueRun) -> tuple[str, str]:
    """Give a run's state in a word, and the tone in which to show it."""
    return _RUN_STATES[run.result.conclusion if run.result else run.state]


def _who(login: str) -> str:
    return code(f"@{login}") if login else "Someone"


def _because(reason: str) -> str:
    return f": {code(reason, 600)}" if reason else ""


def _happened(one: Happening) -> TimelineRow:
    if one.kind == "stage":
        stage = STAGES[one.subject]
        return TimelineRow(one.at, f"**{stage.name}**", stage.tone)
    if one.kind == "head":
        return TimelineRow(one.at, f"The head moved to {short(one.subject)}")
    did, tone = _EVENTS.get(one.kind, "reviewed it"), "muted"
    if one.kind == "review":
        did, tone = _REVIEWS.get(one.subject, (did, tone))
    return TimelineRow(one.at, f"{_who(one.actor)} {did.format(code(one.subject))}", tone)


def _granted(grant: Grant, revoked_at: datetime | None) -> Iterator[TimelineRow]:
    what = GRANTS[grant.kind] + (f" ({code(grant.subject)})" if grant.subject else "")
    how = SOURCES[grant.source] or f"given by {person(grant.account)}"
    tone = "wait" if grant.kind == "override" else "good"
    yield TimelineRow(grant.at, f"{what} for {short(grant.commit)}, {how}{_because(grant.reason)}", tone)
    if revoked_at:
        yield TimelineRow(revoked_at, f"{what} for {short(grant.commit)} was revoked", "wait")


def _ran(run: Run) -> Iterator[TimelineRow]:
    asked = run.request
    yield TimelineRow(
        run.created_at, f"{code(asked.job)} was queued for {short(asked.commit)}", "busy", asked.id
    )
    if run.ended_at:
        state, tone = run_state(run)
        said = "was cancelled" if state == "Cancelled" else state.lower()
        yield TimelineRow(run.ended_at, f"{code(asked.job)} {said}", tone, asked.id)


def timeline(
    line: Progress,
    reasons: Reasons,
    grants: Iterable[tuple[Grant, datetime | None]],
    holds: Iterable[tuple[Hold, datetime | None]],
    runs: Iterable[Run],
    landings: Iterable[Landing],
) -> list[TimelineRow]:
    """List a pull request's history, newest first.

    GitHub's times are whole seconds, so within one second causes are placed before their effects.
    """
    entries = [
        TimelineRow(reasons.created_at, f"{_who(line.author)} opened it"),
        *map(_happened, reasons.events),
    ]
    for grant, revoked_at in grants:
        entries += _granted(grant, revoked_at)
    for hold, lifted_at in holds:
        entries.append(
            TimelineRow(hold.at, f"{person(hold.account)} put it on hold{_because(hold.reason)}", "wait")
        )
        if lifted_at:
            entries.append(TimelineRow(lifted_at, f"The hold by {person(hold.account)} was lifted"))
    for run in runs:
        entries += _ran(run)
    for landing in landings:
        did, tone = _LANDINGS[landing.state]
        entries.append(
            TimelineRow(landing.at, f"{short(landing.commit)} {did}{_because(landing.reason)}", tone)
        )
    entries += map(_happened, reasons.changes)
    return sorted(entries, key=lambda entry: entry.at)[::-1]
