"""Decides whether a read of GitHub shows the announced changes, and when to read again if it does not."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from enum import Enum

from bot.model.announcements import Announcement, StoredAnnouncement, fingerprint
from bot.model.pulls import Repo, ReportedCheck
from bot.model.snapshot import Snapshot

# How many seconds to wait for a change. It may never show, if it was undone and that webhook was lost.
LONGEST_WAIT = 300
SHORT_WAIT = 30
DOUBT_WAIT = 2
_FIRST_GAP = 0.25
# GitHub leaves some checks, such as those of a workflow started by hand, off a pull request's list. A comment
# on the diff can be deleted with its review, or belong to one that the bot does not read.
_SHORT_KINDS = ("check", "status", "push", "diff_entry")
# The times that a webhook and the API give for one change can differ this much.
_TIME_SLACK = timedelta(seconds=2)


class _Visibility(Enum):
    SHOWN = "shown"
    MISSING = "missing"
    DOUBTFUL = "doubtful"
    """The read may be from before the change, or from after another change that undid it."""


@dataclass(frozen=True)
class ApiLag:
    """The announced changes that a read lacks and that are still worth waiting for.

    It is falsy if none is.
    """

    unseen: tuple[StoredAnnouncement, ...] = ()
    quiet_for: float = math.inf
    """The seconds since the last change was announced, seen or not."""

    def __bool__(self) -> bool:
        return bool(self.unseen)

    @property
    def makes_read_useless(self) -> bool:
        """Tell whether acting on the read would repeat a write of ours, or work on a replaced head."""
        recent = (one.announcement for one in self.unseen if one.age < SHORT_WAIT)
        return any(one.own or (one.kind, one.subject) == ("field", "head") for one in recent)

    @property
    def again_in(self) -> float | None:
        """Return the seconds until the next read: 0.25 at first, and later as long as the wait so far."""
        age = min((one.age for one in self.unseen), default=None)
        return None if age is None else _FIRST_GAP if age < DOUBT_WAIT else age


def _yes(fact: object) -> str:
    return "yes" if fact else "no"


def _shown_if(fact: object) -> _Visibility:
    return _Visibility.SHOWN if fact else _Visibility.MISSING


def _tip(announced: Sequence[Announcement], tip: str) -> _Visibility:
    """Compare a branch's tip with the announced pushes.

    The tip is behind if the last push that names this commit moved the branch away from it.
    """
    moves = [tips for one in announced if tip in (tips := one.value.split(" "))]
    return _shown_if(not moves or moves[-1][-1] == tip)


def _by_value(announced: Sequence[Announcement], shown: str, overtaken: bool = False) -> _Visibility:
    """Compare a value that GitHub shows with the announced values.

    Changes within one second cannot be put in order, as their webhooks may have overtaken each other.
    """
    if announced[-1].value == shown:
        return _Visibility.SHOWN
    same_second = (one.value for one in announced if one.at == announced[-1].at)
    return _Visibility.DOUBTFUL if overtaken or shown in same_second else _Visibility.MISSING


class _SnapshotView:
    def __init__(self, snapshot: Snapshot, stored: Iterable[StoredAnnouncement]) -> None:
        self._snapshot, self._pull = snapshot, snapshot.pull
        self._entries = {event.id: event for event in (*self._pull.timeline, *self._pull.review_comments)}
        self._deleted = {one.announcement.subject for one in stored if one.announcement.kind == "deletion"}

    def visibility(self, announced: Sequence[Announcement]) -> _Visibility:
        """Tell whether the snapshot shows a change.

        `announced` has its announcements, oldest first.
        """
        last = announced[-1]
        entry = self._entries.get(last.subject)
        match last.kind:
            case "entry":
                return _shown_if(entry or last.subject in self._deleted)
            case "diff_entry":
                as_new = any(last.at and one.at >= last.at for one in self._pull.review_comments)
                return _shown_if(entry or as_new or last.subject in self._deleted)
            case "deletion":
                return _shown_if(entry is None)
            case "dismissal":
                return _shown_if(entry is None or entry.verdict == "dismissed")
            case "edit":
                return self._edit(announced)
            case "own_edit":
                return _shown_if(entry is None or fingerprint(entry.text) != last.value)
            case "label":
                return self._label(announced)
            case "field":
                return self._field(announced)
            case "check" | "own_check":
                return self._check_run(announced)
            case "status":
                return self._status(announced)
            case "push":
                on_base = last.subject == self._pull.base and self._pull.state == "open"
                return _tip(
                    announced, self._pull.base_commit if on_base else self._snapshot.repo.default_commit
                )

    def _edit(self, announced: Sequence[Announcement]) -> _Visibility:
        """Tell whether an edit shows.

        Its time counts too, as a snapshot keeps only the text that is needed.
        """
        last, entry = announced[-1], self._entries.get(announced[-1].subject)
        if entry is None or last.at is None:
            return _Visibility.SHOWN
        if entry.edited_at is None or entry.edited_at < last.at - _TIME_SLACK:
            return _shown_if(fingerprint(entry.text) == last.value)
        only_edit_then = entry.edited_at == last.at and sum(one.at == last.at for one in announced) == 1
        certain = only_edit_then or entry.edited_at > last.at or fingerprint(entry.text) == last.value
        return _Visibility.SHOWN if certain else _Visibility.DOUBTFUL

    def _label(self, announced: Sequence[Announcement]) -> _Visibility:
        """Tell whether a change of label shows.

        Adding a label is an act, and acts are read from the timeline, so the timeline must have it too.
        """
        last, pull = announced[-1], self._pull
        events = (one for one in reversed(pull.timeline) if one.kind in ("labeled", "unlabeled"))
        event = next((one for one in events if one.text.lower() == last.subject), None)
        if event and last.at and event.at > last.at:
            return _Visibility.SHOWN
        present = last.subject in map(str.lower, pull.labels)
        shown = "unlabeled" if not present else event.kind if event else ""
        return _by_value(
            announced, shown, overtaken=bool(last.at and pull.updated_at > last.at + _TIME_SLACK)
        )

    def _field(self, announced: Sequence[Announcement]) -> _Visibility:
        last, pull = announced[-1], self._pull
        if last.at and pull.updated_at < last.at:
            return _Visibility.MISSING
        if last.subject == "head" and any(commit.id == last.value for commit in pull.commits or ()):
            return _Visibility.SHOWN
        # A review takes its author off the list of requested reviewers, with no webhook about that.
        reviews = (one for one in pull.timeline if one.kind == "review" and last.at and one.at >= last.at)
        if any(
            one.actor and last.subject == f"requested_reviewer {one.actor.login.lower()}" for one in reviews
        ):
            return _Visibility.SHOWN
        return _by_value(announced, self._value_of(last.subject), bool(last.at and pull.updated_at > last.at))

    def _value_of(self, field: str) -> str:
        pull, (name, _, login) = self._pull, field.partition(" ")
        if name in ("title", "body", "base"):
            return fingerprint(getattr(pull, name))
        if login:
            return _yes(login in map(str.lower, pull.assignees if name == "assignee" else pull.reviewers))
        return {"head": pull.head, "open": _yes(pull.state == "open"), "draft": _yes(pull.draft)}.get(
            name, "yes"
        )

    def _checks_on(self, commit: str) -> Sequence[ReportedCheck]:
        queued = self._snapshot.queue_entry
        return queued.checks if queued and queued.commit == commit else self._pull.checks

    def _check_run(self, announced: Sequence[Announcement]) -> _Visibility:
        last, (id, _, name) = announced[-1], announced[-1].subject.partition(" ")
        checks = self._checks_on(last.about)
        if (run := next((one for one in checks if one.id == int(id)), None)) is None:
            namesakes = [one.id for one in checks if one.name == name]
            # A first run that has only begun tells a plan nothing, but a re-run takes back a result.
            return _shown_if(max(namesakes) > int(id) if namesakes else not (last.value or last.own))
        if last.kind == "own_check":
            return _shown_if(run.external_id != last.value)
        ended = [one for one in announced if one.value]
        return _by_value(ended, run.conclusion or "") if ended else _Visibility.SHOWN

    def _status(self, announced: Sequence[Announcement]) -> _Visibility:
        checks = self._checks_on(announced[-1].about)
        found = (one for one in checks if not one.id and one.name.lower() == announced[-1].subject)
        status = next(found, None)
        return _by_value(announced, (status.conclusion or "pending") if status else "")


def concerns(snapshot: Snapshot) -> list[str]:
    """Return the keys under which the announcements that affect this snapshot are stored."""
    pull, queued = snapshot.pull, snapshot.queue_entry
    branches = {pull.base, snapshot.repo.default_branch} if pull.state == "open" else ()
    commits = [pull.head, *([queued.commit] if queued else [])]
    return [str(pull.number), *commits, *(f"refs/heads/{branch}" for branch in branches)]


def _wait_limit(announcement: Announcement, visibility: _Visibility) -> float:
    if visibility != _Visibility.MISSING:
        return DOUBT_WAIT if visibility == _Visibility.DOUBTFUL else 0
    # People come and go without a webhook of their own: on losing access, or in place of a team.
    about_people = announcement.kind == "field" and " " in announcement.subject
    return (
        SHORT_WAIT if announcement.own or about_people or announcement.kind in _SHORT_KINDS else LONGEST_WAIT
    )


def of_snapshot(snapshot: Snapshot, stored: Sequence[StoredAnnouncement]) -> ApiLag:
    """Find the announced changes that a snapshot lacks.

    `stored` are the announcements under the keys from `concerns`, in the order of their arrival.
    """
    groups = defaultdict[tuple[str, str, str], list[StoredAnnouncement]](list)
    for one in sorted(stored, key=lambda one: at.timestamp() if (at := one.announcement.at) else 0):
        groups[one.announcement.about, one.announcement.kind, one.announcement.subject].append(one)
    view, unseen = _SnapshotView(snapshot, stored), []
    for group in groups.values():
        last = group[-1]
        if last.age < _wait_limit(last.announcement, view.visibility([one.announcement for one in group])):
            unseen.append(last)
    return ApiLag(tuple(unseen), min((one.age for one in stored), default=math.inf))


def as_of_read(
    snapshot: Snapshot, stored: Sequence[StoredAnnouncement], read_age: float
) -> list[StoredAnnouncement]:
    """Give the pull request's announcements the age that they had when the read began, `read_age` ago.

    A wait may end only because fresh reads keep lacking the change. An old read proves nothing by lacking it.
    """
    number = str(snapshot.pull.number)
    return [
        replace(one, age=max(0, one.age - read_age)) if one.announcement.about == number else one
        for one in stored
    ]


def of_default_branch(repo: Repo, stored: Sequence[StoredAnnouncement]) -> ApiLag:
    """Find which of the default branch's announcements, `stored`, the repository does not show yet."""
    behind = _tip([one.announcement for one in stored], repo.default_commit) == _Visibility.MISSING
    return ApiLag((stored[-1],) if behind and stored[-1].age < SHORT_WAIT else ())


def of_missing_pull(stored: Sequence[StoredAnnouncement]) -> ApiLag:
    """Find which `stored` announcements to wait for when GitHub does not find their pull request."""
    return ApiLag(tuple(one for one in stored if one.age < SHORT_WAIT))
