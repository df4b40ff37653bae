"""Judges a GraphQL reply that has errors, field by field.

An error spoils only its own field if the reader can tell that the value is unknown. Any other fails the whole
query, since the null that GitHub puts in its place could be mistaken for "there is none".
"""

import re
from typing import Any

from bot.github.errors import GitHubError, Gone, Refused, TimedOut, Unavailable

Json = dict[str, Any]
Path = tuple[str | int, ...]

DELETED: Json = {"__typename": "Deleted"}
"""Stands in for an entry of `nodes(ids: ...)` of which GitHub says that it does not exist."""

_PULL = ("repository", "pullRequest")
_PROJECT = ("organization", "projectV2")
_DENIED = ("FORBIDDEN", "INSUFFICIENT_SCOPES")
# The App may be unable to see these: another owner's private App behind a check or a status, a team (without
# the Members permission), and a workflow (without Actions).
_MAY_BE_HIDDEN = re.compile(r"\.(checkSuite\.(app|workflowRun)|creator|requestedReviewer)(\.|$)")
# A role that is unknown here is read through REST.
_ROLE = re.compile(r"person\d+")
_TOO_COSTLY = ("RESOURCE_LIMITS_EXCEEDED", "MAX_NODE_LIMIT_EXCEEDED", "TIMEOUT")
_TIMEOUT_WORDS = re.compile(r"something went wrong|time ?out|timed ?out|in time", re.IGNORECASE)


def _path(error: Json) -> Path:
    return tuple(error.get("path") or ())


def _is_timeout(error: Json) -> bool:
    # An error with a type can quote a name that a user chose, so its words prove nothing.
    if error.get("type") in (None, "INTERNAL", "SERVICE_UNAVAILABLE"):
        return bool(_TIMEOUT_WORDS.search(str(error.get("message"))))
    return error["type"] in _TOO_COSTLY


def _is_gone(error: Json) -> bool:
    """Tell whether the very thing that was asked for by name is missing, and not some part of it."""
    path = _path(error)
    by_name = len(path) == 1 or path in (_PULL, _PROJECT, (*_PROJECT, "field"))
    return error.get("type") == "NOT_FOUND" and by_name


def _contain(data: Json, error: Json) -> bool:
    """Mark in the data what this error leaves unknown. Return False if it spoils more than its own field."""
    path, kind = _path(error), error.get("type")
    if kind in (*_DENIED, "NOT_FOUND") and _MAY_BE_HIDDEN.search(".".join(map(str, path))):
        return True
    if len(path) > 1 and path[0] == "repository" and _ROLE.fullmatch(str(path[1])) and data.get("repository"):
        data["repository"][path[1]] = None
        return True
    if kind == "NOT_FOUND" and len(path) == 2 and path[0] == "nodes" and data.get("nodes"):
        data["nodes"][path[1]] = DELETED
        return True
    pull = (data.get("repository") or {}).get("pullRequest")
    if pull and path[:3] in ((*_PULL, "files"), (*_PULL, "commits")):
        if listed := pull.get(path[2]):
            listed["nodes"] = None
        return True
    return False


def _failure(errors: list[Json]) -> GitHubError:
    message = str(errors[0].get("message"))
    if all(map(_is_gone, errors)):
        return Gone(message)
    if any(error.get("type") in (*_DENIED, "UNPROCESSABLE") for error in errors):
        return Refused(403, message)
    return Unavailable(f"GitHub's GraphQL API said: {message}")


def usable_data(reply: Json) -> Json:
    """Return the data of a reply that has errors if it is safe to use, or else raise what the errors mean."""
    errors = [error if isinstance(error, dict) else {"message": error} for error in reply["errors"]]
    data: Json = reply.get("data") or {}
    # A diff is as slow for a small page as for a large one, and there are other ways to list its files.
    errors = [one for one in errors if not (_path(one)[:3] == (*_PULL, "files") and _contain(data, one))]
    if slow := next(filter(_is_timeout, errors), None):
        raise TimedOut(f"GitHub's GraphQL API said: {slow.get('message')}")
    if fatal := [error for error in errors if not (data and _contain(data, error))]:
        raise _failure(fatal)
    return data
