"""Settings whose values are kept in Google's Secret Manager, for hosts that cannot mount a secret."""

import base64
import re
from collections.abc import Mapping

from bot.config.settings.environment import BadSetting

_SCHEME = "google-secret:"
_NAME = re.compile(r"(?:projects/([\w.:-]+)/secrets/)?([\w-]{1,255})(?:/versions/([\w-]+))?", re.ASCII)
_ADVICE = {
    403: "give this service account the role Secret Manager Secret Accessor on it",
    404: "there is no such secret or version",
}


def _resource(variable: str, environ: Mapping[str, str]) -> str:
    if not (named := _NAME.fullmatch(environ[variable].strip().removeprefix(_SCHEME))):
        raise BadSetting(f"write {variable} as {_SCHEME}NAME or {_SCHEME}projects/PROJECT/secrets/NAME")
    project, name, version = named.groups()
    if not (project := project or environ.get("GOOGLE_CLOUD_PROJECT")):
        raise BadSetting(f"{variable} names no project, and GOOGLE_CLOUD_PROJECT is not set")
    return f"projects/{project}/secrets/{name}/versions/{version or 'latest'}"


def fetched(environ: Mapping[str, str]) -> dict[str, str]:
    """Fetch the secret for each `PULLWRIGHT_` variable that names one. If none does, make no request."""
    wanted = {
        variable: _resource(variable, environ)
        for variable, value in environ.items()
        if variable.startswith("PULLWRIGHT_") and value.strip().startswith(_SCHEME)
    }
    return _read(wanted, environ) if wanted else {}


def _read(wanted: Mapping[str, str], environ: Mapping[str, str]) -> dict[str, str]:
    # Every command comes through this module, and loading the HTTP client takes a tenth of a short one.
    from http.client import HTTPException
    from urllib.error import HTTPError

    from bot.config.settings.google_account import NoAccount, access_token, get_json

    try:
        token = access_token(environ)
    except NoAccount as error:
        raise BadSetting(f"a {_SCHEME} setting needs a Google Cloud service account, and {error}") from None
    api = (
        environ.get("CLOUDSDK_API_ENDPOINT_OVERRIDES_SECRETMANAGER") or "https://secretmanager.googleapis.com"
    )
    headers, values = {"Authorization": f"Bearer {token}"}, {}
    for variable, resource in wanted.items():
        try:
            data = get_json(f"{api.rstrip('/')}/v1/{resource}:access", headers)["payload"]["data"]
            values[variable] = base64.b64decode(data).decode().strip()
        except HTTPError as error:
            why = _ADVICE.get(error.code, f"Secret Manager answered {error.code}")
            raise BadSetting(f"cannot read {resource} for {variable}: {why}") from None
        except (OSError, HTTPException) as error:
            raise BadSetting(f"cannot read {resource} for {variable}: {error}") from None
        except (ValueError, LookupError, TypeError):
            values[variable] = ""
        if not values[variable] or "\0" in values[variable]:
            raise BadSetting(f"{resource}, for {variable}, holds no text")
    return values
