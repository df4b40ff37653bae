"""Sends the mirror's HTTP requests: to LFS servers, and to open pull requests.

Import this only where it is used, since loading `urllib` takes a tenth of a short export's time.
"""

import json
import os
import ssl
import urllib.request
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from http.client import HTTPException, HTTPResponse
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import urlsplit

SILENT_SECONDS = 120
MAX_REPLY_BYTES = 16 * 1024 * 1024


class HttpFailure(Exception):
    """A request failed. The message never has the URL's query, which may be a credential."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


@cache
def _opener(follows_redirects: bool) -> urllib.request.OpenerDirector:
    opener = urllib.request.OpenerDirector()
    for handler in (
        urllib.request.ProxyHandler(),
        urllib.request.UnknownHandler(),
        urllib.request.HTTPHandler(),
        urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=os.environ.get("GIT_SSL_CAINFO"))
        ),
        urllib.request.HTTPDefaultErrorHandler(),
        urllib.request.HTTPErrorProcessor(),
        *([urllib.request.HTTPRedirectHandler()] if follows_redirects else []),
    ):
        opener.add_handler(handler)
    return opener


@contextmanager
def send(
    method: str, url: str, headers: Mapping[str, str], body: bytes | IO[bytes] | None = None
) -> Iterator[HTTPResponse]:
    """Send a request and yield its reply. Only a GET follows redirects, and `headers` do not go along."""
    place = url.partition("?")[0]
    try:
        request = urllib.request.Request(url, body, {"User-Agent": "pullwright"}, method=method)
        for name, value in headers.items():
            request.add_unredirected_header(name, value)
        with _opener(method == "GET").open(request, timeout=SILENT_SECONDS) as reply:
            yield reply
    except HTTPError as error:
        with error:
            said = " ".join(error.read(300).decode(errors="replace").split())
        raise HttpFailure(f"{place} answered {error.code} {said}".strip(), error.code) from None
    except (OSError, HTTPException, ValueError) as error:
        raise HttpFailure(f"{place}: {error}") from None


def send_json(method: str, url: str, headers: Mapping[str, str], body: object = None) -> Any:
    data = None if body is None else json.dumps(body).encode()
    with send(method, url, {"Content-Type": "application/json", **headers}, data) as reply:
        return json.loads(reply.read(MAX_REPLY_BYTES) or "null")


def origin_of(url: str) -> tuple[str, str]:
    """Return a URL's scheme, and its host with the port."""
    parts = urlsplit(url.lower())
    return parts.scheme, parts.netloc
