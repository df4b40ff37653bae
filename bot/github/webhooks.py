"""Checks a webhook's signature, and picks out the few fields that say what to read again."""

import hmac
import re
from collections.abc import Iterable
from datetime import datetime
from functools import reduce
from typing import Any, TypedDict
from urllib.parse import parse_qs

import msgspec

from bot.github import announcements
from bot.github.characters import storable
from bot.model.deliveries import Delivery

MAX_BODY_BYTES = 25 * 1024 * 1024
_SIGNATURE = re.compile("sha256=[0-9a-f]{64}")
_QUEUE_BRANCH = re.compile(r"gh-readonly-queue/.+/pr-(\d{1,9})-[0-9a-f]+$")
_EXTERNAL_ID = re.compile(r"(\d{1,9}):")
_COMMIT_PATHS = (
    "pull_request.head.sha", "check_run.head_sha", "check_suite.head_sha", "merge_group.head_sha", "sha"
)  # fmt: skip
_ACCOUNT_PATHS = ("installation.account.id", "repository.owner.id", "organization.id", "account.id")
_PATHS = (
    *_COMMIT_PATHS, "action", "ref", "installation.id", "repository.id", "repository.full_name", "sender.id",
    "sender.login", "pull_request.number", "issue.number", "issue.pull_request", "merge_group.head_ref",
    "check_run.name", "check_run.external_id", "check_run.app.id", "check_suite.app.id", *_ACCOUNT_PATHS,
    *announcements.PATHS,
    "pull_request.updated_at",
)  # fmt: skip

Fields = dict[str, Any]
_Tree = dict[str, "_Tree | str"]


class BadPayload(Exception):
    pass


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    """Tell whether the body's signature is valid. Only SHA-256 with a secret is accepted."""
    if not secret or not _SIGNATURE.fullmatch(signature):
        return False
    return hmac.compare_digest(hmac.digest(secret.encode(), body, "sha256").hex(), signature[-64:])


def _tree(paths: Iterable[str]) -> _Tree:
    """Nest dotted paths by their keys. Each leaf is its own path."""
    root: dict[str, Any] = {}
    for path in paths:
        *parents, last = path.split(".")
        reduce(lambda node, key: node.setdefault(key, {}), parents, root)[last] = path
    return root


def _shape(tree: _Tree) -> Any:
    """Build a type with which msgspec decodes only these fields, which takes a quarter of the time."""
    keys = {key: Any if isinstance(node, str) else _shape(node) for key, node in tree.items()}
    return TypedDict("Shape", keys, total=False)  # type: ignore[operator]


_TREE = _tree(_PATHS)
_WANTED = msgspec.json.Decoder(_shape(_TREE))


def _collect(payload: Fields, tree: _Tree, found: Fields) -> Fields:
    for key, value in payload.items():
        if isinstance(node := tree.get(key), str):
            found[node] = value
        elif node and isinstance(value, dict):
            _collect(value, node, found)
    return found


def _fields(body: bytes) -> Fields:
    """Return the payload's fields by dotted path.

    A field of an unexpected type counts as absent, since GitHub adds events freely.
    """
    if not body.isascii():
        body.decode()  # What the decoder skips, it does not check.
    body = storable(body)
    try:
        payload = _WANTED.decode(body)
    except msgspec.ValidationError:
        payload = msgspec.json.decode(body)
    if not isinstance(payload, dict):
        raise BadPayload("the body is not a JSON object")
    return _collect(payload, _TREE, {})


def _number(fields: Fields, *paths: str, below: int = 2**63) -> int | None:
    for path in paths:
        if type(value := fields.get(path)) is int and 0 < value < below:
            return value
    return None


def _text(fields: Fields, *paths: str) -> str | None:
    for path in paths:
        if isinstance(value := fields.get(path), str):
            return value[:255].replace("\0", "")
    return None


def _pull_number(event: str, payload: Fields) -> int | None:
    if event == "merge_group":
        match = _QUEUE_BRANCH.search(_text(payload, "merge_group.head_ref") or "")
    elif event == "check_run" and payload.get("action") == "rerequested":
        # For a fork, GitHub lists no pull requests with a check run, so ours carry the number themselves.
        match = _EXTERNAL_ID.match(_text(payload, "check_run.external_id") or "")
    else:
        on_pull = payload.get("issue.pull_request")
        return _number(payload, "issue.number" if on_pull else "pull_request.number", below=2**31)
    return int(match[1]) if match else None


def _received_at(payload: Fields, now: datetime) -> datetime:
    """Return the time to record for a delivery: ours, unless GitHub's date shows that our clock is behind.

    `trust.settle` runs from a push's delivery, so that must never be dated before the push.
    """
    try:
        return max(now, datetime.fromisoformat(payload["pull_request.updated_at"]))
    except (KeyError, TypeError, ValueError):
        return now


def read_delivery(id: str, event: str, body: bytes, is_form: bool, now: datetime) -> Delivery:
    try:
        # `curl -d` labels JSON as a form, so the label alone does not decide.
        if is_form and not body.lstrip().startswith(b"{"):
            body = parse_qs(body.decode()).get("payload", [""])[0].encode()
        payload = _fields(body)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise BadPayload(f"the body is not valid JSON: {error}") from None
    pull, commit = _pull_number(event, payload), _text(payload, *_COMMIT_PATHS)
    return Delivery(
        id=id,
        event=event,
        received_at=_received_at(payload, now),
        action=_text(payload, "action"),
        installation=_number(payload, "installation.id"),
        repo_id=_number(payload, "repository.id"),
        repo=_text(payload, "repository.full_name"),
        pull=pull,
        commit=commit,
        sender_id=_number(payload, "sender.id"),
        sender=_text(payload, "sender.login"),
        subject=_text(payload, "check_run.name", "ref", "comment.node_id", "review.node_id"),
        app_id=_number(payload, "check_run.app.id", "check_suite.app.id"),
        account_id=_number(payload, *_ACCOUNT_PATHS),
        announced=announcements.announced_by(event, payload, pull, commit),
    )
