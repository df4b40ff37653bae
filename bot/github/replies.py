"""Classifies GitHub's replies by what the caller should do next."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from bot.github.errors import GitHubError, Gone, Refused, TimedOut, Unavailable
from bot.github.tokens import TokenRefusal

# "Too quickly" is how a flood of content is sometimes refused: with 422, or in GraphQL with 200.
_LIMIT = re.compile("rate limit|abuse detection|was submitted too quickly", re.IGNORECASE)
# These fields are hidden from many an App on every read, and the reader does without them.
_OFTEN_HIDDEN = re.compile(r"app|workflowRun|creator|requestedReviewer|person\d+")
_NOT_ABOUT_THE_TOKEN = re.compile("stacked|archived|locked|suspended|allow list", re.IGNORECASE)
# For these, the header that names the permissions speaks of the route, and not of what was refused.
_UNNAMED_NEEDS = {"permission to create labels": "issues=write", "`workflows` permission": "workflows=write"}


@dataclass
class Reply:
    status: int
    headers: Mapping[str, str]
    body: bytes

    @cached_property
    def _decoded(self) -> dict[str, Any]:
        try:
            value = json.loads(self.body)
        except (ValueError, RecursionError):
            return {}
        return value if isinstance(value, dict) else {}

    @property
    def _errors(self) -> list[dict[str, Any]]:
        errors = self._decoded.get("errors")
        listed = errors if isinstance(errors, list) else []
        return [one if isinstance(one, dict) else {"message": one} for one in listed]

    @property
    def message(self) -> str:
        """The reply's error message.

        A 422 says only "Validation Failed", so the cause is taken from its errors.
        """
        parts = [self._decoded.get("message"), *(e.get("message") or e.get("code") for e in self._errors[:3])]
        return ": ".join(str(part)[:1000] for part in parts if part)

    def is_limit(self, graphql: bool) -> bool:
        if self.status == 200:
            # Other errors can quote a name that a user chose, so their words prove nothing.
            errors = self._errors if graphql and b'"errors"' in self.body else []
            return any(
                str(kind := one.get("type")).startswith("RATE_LIMIT")
                or (kind in (None, "UNPROCESSABLE") and _LIMIT.search(str(one.get("message"))))
                for one in errors
            )
        if self.status == 422:
            return any(str(one.get("message")).endswith("was submitted too quickly") for one in self._errors)
        spent = self.headers.get("x-ratelimit-remaining") == "0" or "retry-after" in self.headers
        return self.status == 429 or (self.status == 403 and (spent or bool(_LIMIT.search(self.message))))

    def token_refusal(self) -> TokenRefusal | None:
        """The refusal, if this is one that a token's age could explain."""
        if self.status == 401:
            return TokenRefusal(401)
        if self.status == 403 and not _NOT_ABOUT_THE_TOKEN.search(self.message):
            unnamed = (needs for words, needs in _UNNAMED_NEEDS.items() if words in self.message)
            return TokenRefusal(403, next(unnamed, self.headers.get("x-accepted-github-permissions", "")))
        if self.status != 200 or b'"FORBIDDEN"' not in self.body:
            return None
        paths = [one.get("path") or [""] for one in self._errors if one.get("type") == "FORBIDDEN"]
        if paths := [path for path in paths if not any(_OFTEN_HIDDEN.fullmatch(str(one)) for one in path)]:
            return TokenRefusal(403, partial=all(len(path) > 1 for path in paths))
        return None

    def moved_to(self, method: str) -> str | None:
        """Return where to repeat a redirected request, or None.

        A write does not follow a 301: it would be sent again as a GET, and would seem to succeed.
        """
        follows = self.status in (307, 308) or (self.status == 301 and method == "GET")
        return self.headers.get("location") if follows else None

    def failure(self, call: str) -> GitHubError | None:
        if self.status < 300 or (self.status == 304 and call.startswith("GET ")):
            return None
        message = self.message
        if self.status in (401, 408) or not 400 <= self.status < 500:
            kind = TimedOut if self.status in (502, 504) else Unavailable
            return kind(f"GitHub answered {self.status} to {call} {message}".strip())
        if self.status == 403 and "installation has been suspended" in message.lower():
            return Gone(message)
        if needs := self.status == 403 and self.headers.get("x-accepted-github-permissions"):
            message += f" (the App needs {needs})"
        return Refused(self.status, message)
