"""Gets a token for the service account of the Google Cloud machine that the bot runs on."""

import json
import urllib.request
from collections.abc import Mapping
from http.client import HTTPException
from typing import Any

_TIMEOUT_SECONDS = 10
_MAX_READ = 1 << 20


class NoAccount(Exception):
    """The machine's metadata server gave no token."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_args: Any, **_kwargs: Any) -> None:
        return None


def get_json(url: str, headers: dict[str, str], proxies: dict[str, str] | None = None) -> Any:
    """Read one of Google's APIs. No redirect is followed, as it would carry the token along."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler(proxies), _NoRedirects)
    with opener.open(urllib.request.Request(url, headers=headers), timeout=_TIMEOUT_SECONDS) as response:
        return json.loads(response.read(_MAX_READ))


def access_token(environ: Mapping[str, str]) -> str:
    host = environ.get("GCE_METADATA_HOST") or "metadata.google.internal"
    url = f"http://{host}/computeMetadata/v1/instance/service-accounts/default/token"
    try:
        return str(get_json(url, {"Metadata-Flavor": "Google"}, proxies={})["access_token"])
    except (OSError, HTTPException, ValueError, LookupError, TypeError) as error:
        raise NoAccount(f"{host} gave none: {error}") from None
