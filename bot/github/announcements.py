"""Reads from a webhook which change it announces. A field that is missing or odd announces nothing."""

from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from typing import Any

from bot.model.announcements import Announcement, fingerprint

PATHS = (
    "comment.node_id", "comment.body", "comment.updated_at", "review.node_id", "review.body", "review.state",
    "review.submitted_at", "pull_request.updated_at", "pull_request.title", "pull_request.body",
    "pull_request.base.ref", "changes.title", "changes.body", "changes.base", "label.name", "assignee.login",
    "requested_reviewer.login", "check_run.id", "check_run.conclusion", "check_run.completed_at", "context",
    "state", "updated_at", "before", "after",
)  # fmt: skip
_FIELDS = {
    "closed": ("open", "no"),
    "reopened": ("open", "yes"),
    "converted_to_draft": ("draft", "yes"),
    "ready_for_review": ("draft", "no"),
}
_PEOPLE = {
    "assigned": ("assignee", "yes"),
    "unassigned": ("assignee", "no"),
    "review_requested": ("requested_reviewer", "yes"),
    "review_request_removed": ("requested_reviewer", "no"),
}


class _Payload:
    def __init__(self, fields: Mapping[str, Any], pull: int | None, commit: str | None) -> None:
        self.fields = fields
        self.action = self.name("action")
        self.pull = str(pull or "")
        self.commit = commit or ""

    def text(self, path: str) -> str:
        return value if isinstance(value := self.fields.get(path), str) else ""

    def name(self, path: str) -> str:
        return self.text(path)[:1000].replace("\0", "")

    def time(self, path: str) -> datetime | None:
        try:
            at = datetime.fromisoformat(self.text(path))
        except ValueError:
            return None
        return at.replace(microsecond=0) if at.tzinfo else None

    def changed(self, field: str) -> bool:
        return self.fields.get(f"changes.{field}") is not None


def _comment(payload: _Payload) -> Iterator[Announcement]:
    id, at = payload.name("comment.node_id"), payload.time("comment.updated_at")
    if payload.action == "created":
        yield Announcement(payload.pull, "entry", id)
    elif payload.action == "edited" and payload.changed("body"):
        yield Announcement(payload.pull, "edit", id, fingerprint(payload.text("comment.body")), at)
    elif payload.action == "deleted":
        yield Announcement(payload.pull, "deletion", id)


def _diff_comment(payload: _Payload) -> Iterator[Announcement]:
    if payload.action == "created":
        id, at = payload.name("comment.node_id"), payload.time("comment.updated_at")
        yield Announcement(payload.pull, "diff_entry", id, at=at)
    else:
        yield from _comment(payload)


def _review(payload: _Payload) -> Iterator[Announcement]:
    id, body = payload.name("review.node_id"), payload.text("review.body")
    if payload.action == "submitted":
        # A reply in a thread on the diff is a review too, and the timeline may leave it out.
        on_diff = not body and payload.name("review.state").lower() == "commented"
        at = payload.time("review.submitted_at")
        yield Announcement(payload.pull, "diff_entry" if on_diff else "entry", id, at=at)
    elif payload.action == "edited" and payload.changed("body"):
        yield Announcement(
            payload.pull, "edit", id, fingerprint(body), payload.time("pull_request.updated_at")
        )
    elif payload.action == "dismissed":
        yield Announcement(payload.pull, "dismissal", id)


def _changed_fields(payload: _Payload) -> Iterator[tuple[str, str]]:
    action = payload.action
    if action in _FIELDS:
        yield _FIELDS[action]
    elif action == "synchronize":
        yield "head", payload.commit
    elif action in _PEOPLE and (login := payload.name(f"{_PEOPLE[action][0]}.login")):
        yield f"{_PEOPLE[action][0]} {login.lower()}", _PEOPLE[action][1]
    elif action == "edited":
        for field, path in (("title", "title"), ("body", "body"), ("base", "base.ref")):
            if payload.changed(field):
                yield field, fingerprint(payload.text(f"pull_request.{path}"))
    else:
        yield "exists", "yes"


def _pull(payload: _Payload) -> Iterator[Announcement]:
    if not (at := payload.time("pull_request.updated_at")):
        return
    if payload.action in ("labeled", "unlabeled"):
        yield Announcement(payload.pull, "label", payload.name("label.name").lower(), payload.action, at)
    else:
        yield from (Announcement(payload.pull, "field", *change, at) for change in _changed_fields(payload))


def _check_run(payload: _Payload) -> Iterator[Announcement]:
    if payload.action in ("created", "completed") and type(id := payload.fields.get("check_run.id")) is int:
        subject, at = f"{id} {payload.name('check_run.name')}", payload.time("check_run.completed_at")
        yield Announcement(payload.commit, "check", subject, payload.name("check_run.conclusion"), at)


def _status(payload: _Payload) -> Iterator[Announcement]:
    context, at = payload.name("context").lower(), payload.time("updated_at")
    yield Announcement(payload.commit, "status", context, payload.name("state"), at)


def _push(payload: _Payload) -> Iterator[Announcement]:
    if (ref := payload.name("ref")).startswith("refs/heads/"):
        tips = f"{payload.name('before')} {payload.name('after')}"
        yield Announcement(ref, "push", ref.removeprefix("refs/heads/"), tips)


_READERS: Mapping[str, Callable[[_Payload], Iterator[Announcement]]] = {
    "issue_comment": _comment,
    "pull_request_review_comment": _diff_comment,
    "pull_request_review": _review,
    "pull_request": _pull,
    "check_run": _check_run,
    "status": _status,
    "push": _push,
}


def announced_by(
    event: str, fields: Mapping[str, Any], pull: int | None, commit: str | None
) -> tuple[Announcement, ...]:
    """Return the changes that a webhook announces. `fields` has the payload's values by dotted path."""
    found = _READERS[event](_Payload(fields, pull, commit)) if event in _READERS else ()
    return tuple(one for one in found if one.about and one.subject)
