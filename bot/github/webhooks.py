"""Checking a webhook's signature, and picking out the few fields that say where to look."""

import re
from datetime import datetime
from typing import Any
from urllib.parse import parse_qs

import msgspec
from gidgethub import ValidationFailure, sansio

from bot.model.deliveries import Delivery

MAX_BODY_BYTES = 25 * 1024 * 1024
_SIGNATURE = re.compile("sha256=[0-9a-f]{64}")
_QUEUE_BRANCH = re.compile(r"gh-readonly-queue/.+/pr-(\d{1,9})-[0-9a-f]+$")
_EXTERNAL_ID = re.compile(r"(\d{1,9}):")


class BadPayload(Exception):
    pass


def is_signed(body: bytes, signature: str, secret: str) -> bool:
    """Only SHA-256 under a secret will do, though gidgethub alone would take less."""
    if not secret or not _SIGNATURE.fullmatch(signature):
        return False
    try:
        sansio.validate_event(body, signature=signature, secret=secret)
    except ValidationFailure:
        return False
    return True


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _number(payload: Any, *paths: str, below: int = 2**63) -> int | None:
    """A field of another type than expected counts as absent: GitHub adds events and fields freely."""
    values = (_at(payload, path) for path in paths)
    return next((value for value in values if type(value) is int and 0 < value < below), None)


def _text(payload: Any, *paths: str) -> str | None:
    values = (_at(payload, path) for path in paths)
    return next((value[:255].replace("\0", "") for value in values if isinstance(value, str)), None)


def _pull_number(event: str, payload: Any) -> int | None:
    if event == "merge_group":
        match = _QUEUE_BRANCH.search(_text(payload, "merge_group.head_ref") or "")
    elif event == "check_run" and payload.get("action") == "rerequested":
        # For a fork, GitHub lists no pull requests with a check run, so ours carry the number themselves.
        match = _EXTERNAL_ID.match(_text(payload, "check_run.external_id") or "")
    else:
        on_pull = _at(payload, "issue.pull_request")
        return _number(payload, "issue.number" if on_pull else "pull_request.number", below=2**31)
    return int(match[1]) if match else None


def read_delivery(id: str, event: str, body: bytes, is_form: bool, now: datetime) -> Delivery:
    try:
        # `curl -d` labels JSON as a form, so the label alone does not decide.
        if is_form and not body.lstrip().startswith(b"{"):
            body = parse_qs(body.decode()).get("payload", [""])[0].encode()
        payload = msgspec.json.decode(body)
    except (ValueError, msgspec.DecodeError, RecursionError) as error:
        raise BadPayload(f"the body is not valid JSON: {error}") from None
    if not isinstance(payload, dict):
        raise BadPayload("the body is not a JSON object")
    return Delivery(
        id=id,
        event=event,
        received_at=now,
        action=_text(payload, "action"),
        installation=_number(payload, "installation.id"),
        repo_id=_number(payload, "repository.id"),
        repo=_text(payload, "repository.full_name"),
        pull=_pull_number(event, payload),
        commit=_text(
            payload,
            "pull_request.head.sha",
            "check_run.head_sha",
            "check_suite.head_sha",
            "merge_group.head_sha",
            "sha",
        ),
        sender_id=_number(payload, "sender.id"),
        sender=_text(payload, "sender.login"),
        subject=_text(payload, "check_run.name", "ref"),
        app_id=_number(payload, "check_run.app.id", "check_suite.app.id"),
    )
