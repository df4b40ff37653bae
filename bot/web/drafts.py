"""Keeps what was typed into a form that had expired, in the browser, until the form is shown again."""

import json
import zlib
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Mapping

from aiohttp import web

from bot.config.settings.environment import Settings
from bot.service.runtime.context import Clock
from bot.web.cookies import MAX_CHARACTERS, SignedCookie

DRAFT_SECONDS = 1800


class Drafts:
    """A draft only fills in a form. It is never acted on, and the server stores none of it."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._cookie = SignedCookie(settings, clock, "draft", DRAFT_SECONDS)

    @staticmethod
    def packed(request: web.Request, fields: Mapping[str, str]) -> str:
        """Pack a form's fields. Empty if there are none, they are too long, or another site posted them."""
        text = urlsafe_b64encode(zlib.compress(json.dumps([request.path, fields]).encode())).decode()
        is_ours = request.headers.get("Sec-Fetch-Site", "same-origin") == "same-origin"
        return text if fields and is_ours and len(text) <= MAX_CHARACTERS else ""

    def keep(self, response: web.StreamResponse, packed: str) -> None:
        self._cookie.write(response, packed=packed)

    def read(self, request: web.Request, path: str) -> dict[str, str]:
        """Get the fields of the form that was posted to `path`, if they are kept."""
        if (kept := self._cookie.read(request)) is None:
            return {}
        posted_to, fields = json.loads(zlib.decompress(urlsafe_b64decode(kept["packed"])))
        return dict(fields) if posted_to == path else {}

    def drop(self, request: web.Request, response: web.StreamResponse) -> None:
        if self._cookie.read(request):
            self._cookie.clear(response)
