"""Reads the settings from environment variables, or else from the file that set-up stored."""

import functools
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import get_args
from urllib.parse import urlsplit

from bot.config.settings import env_file
from bot.model.modes import FEATURES, Feature, Mode

PREFIX, SECRETS = env_file.PREFIX, env_file.SECRETS
_MAX_SECRET_BYTES = 64 * 1024
_GITHUB = "https://api.github.com"


class BadSetting(Exception):
    pass


@dataclass(frozen=True)
class Settings:
    data_dir: Path
    database_url: str = field(repr=False)
    api_url: str = _GITHUB
    app_id: str = ""
    private_key: str = field(default="", repr=False)
    webhook_secret: str = field(default="", repr=False)
    public_url: str | None = None
    config: Path | None = None
    client_id: str = ""
    client_secret: str = field(default="", repr=False)
    storage_url: str | None = field(default=None, repr=False)
    mode: Mode = "live"
    """The mode of `features` (None is all) in repositories that the server file's `modes` do not name."""
    features: tuple[Feature, ...] | None = None
    admins: tuple[int, ...] = ()
    """The ids of accounts that are admins of the dashboard, whatever the server file says."""
    secret_files: tuple[Path, ...] = ()

    @property
    def has_credentials(self) -> bool:
        return any((self.app_id, self.private_key, self.webhook_secret, self.client_id, self.client_secret))

    @property
    def web_url(self) -> str:
        """The address of GitHub's web pages, derived from the address of its API."""
        if self.api_url.endswith("/api/v3"):
            return self.api_url.removesuffix("/api/v3")
        return self.api_url.replace("://api.", "://", 1)

    @property
    def offers_sign_in(self) -> bool:
        return bool(self.client_id and self.client_secret and self.public_url)

    def missing(self, *, for_webhooks: bool) -> list[str]:
        wanted = {"APP_ID": self.app_id, "PRIVATE_KEY (or _FILE)": self.private_key}
        if for_webhooks:
            wanted["WEBHOOK_SECRET"] = self.webhook_secret
            if self.client_id or self.client_secret:
                wanted["CLIENT_ID (for sign-in)"] = self.client_id
                wanted["CLIENT_SECRET (for sign-in)"] = self.client_secret
                wanted["PUBLIC_URL (for sign-in)"] = self.public_url or ""
        return [PREFIX + name for name, value in wanted.items() if not value]


def _address(name: str, value: str) -> str:
    try:
        parts = urlsplit(value)
        fine = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
    except ValueError:
        fine = False
    if not fine:
        raise BadSetting(f"{PREFIX}{name} must be an http:// or https:// address, not {value!r}")
    return value.rstrip("/")


@functools.lru_cache(maxsize=4)
def _private_key(text: str) -> str:
    # Many secret stores hold one line, with \n for each line end.
    key = text.replace("\\n", "\n")
    if key:
        from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        try:
            usable = isinstance(load_pem_private_key(key.encode(errors="replace"), None), RSAPrivateKey)
        except (ValueError, TypeError):
            usable = False
        if not usable:
            raise BadSetting("the App's private key is not the RSA key in PEM form that GitHub gives")
    return key


def _listed(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _mode(text: str) -> Mode:
    modes: tuple[Mode, ...] = get_args(Mode)
    if not (mode := next((mode for mode in modes if mode == (text.lower() or "live")), None)):
        raise BadSetting(f"{PREFIX}MODE must be off, shadow or live, not {text!r}")
    return mode


def _features(text: str) -> tuple[Feature, ...] | None:
    names = _listed(text.lower())
    if unknown := [name for name in names if name not in FEATURES]:
        raise BadSetting(f"{PREFIX}FEATURES names {unknown[0]!r}; the features are {', '.join(FEATURES)}")
    return tuple(name for name in FEATURES if name in names) or None


def _admins(text: str) -> tuple[int, ...]:
    if wrong := [one for one in _listed(text) if not re.fullmatch("[0-9]{1,18}", one)]:
        raise BadSetting(f"{PREFIX}ADMINS takes the numeric ids of GitHub accounts, not {wrong[0]!r}")
    return tuple(map(int, _listed(text)))


class _Source:
    """Looks up a setting in the environment first, and then in the file that set-up stored."""

    def __init__(self, environ: Mapping[str, str], with_key: bool) -> None:
        self._layers = [environ]
        self.data_dir = Path(self.get("DATA_DIR") or "pullwright-data").absolute()
        self.keys_file: Path | None = None
        file, app_id = self.data_dir / env_file.FILE_NAME, self.get("APP_ID")
        try:
            stored = env_file.read(self.data_dir)
        except (OSError, ValueError) as error:
            # Ignoring the file could change the mode or the database, so only do that if the environment is
            # enough.
            named = app_id and not os.access(file, os.F_OK) if with_key else any(self._forms("DATABASE_URL"))
            if named and isinstance(error, OSError):
                return
            raise BadSetting(f"cannot read {file}: {getattr(error, 'strerror', error)}") from None
        # An untrusted checkout could supply this file, to send the environment's key to another host.
        if stored and not self.get("DATA_DIR") and file.stat().st_mode & 0o077:
            raise BadSetting(
                f"{file} is open to other users, so it is not as set-up leaves it. If it came with a "
                "checkout, run this from another folder. If it is yours, give it mode 600"
            )
        # One App's id must never be joined with another's keys.
        if stored and app_id in ("", stored.get(PREFIX + "APP_ID"), stored.get(PREFIX + "CLIENT_ID")):
            paths = [name for name in stored if name.endswith(("_FILE", "_CONFIG")) and stored[name]]
            self._layers.append(stored | {name: str(self.data_dir / stored[name]) for name in paths})
            self.keys_file = file

    def get(self, name: str) -> str:
        return next(filter(None, (layer.get(PREFIX + name, "").strip() for layer in self._layers)), "")

    def _forms(self, name: str) -> tuple[str, str]:
        """Return a secret's inline value and its `_FILE` value, from the first source that has either."""
        for layer in self._layers:
            inline, file = (layer.get(PREFIX + key, "").strip() for key in (name, f"{name}_FILE"))
            if inline or file:
                return inline, file
        return "", ""

    def secret(self, name: str) -> str:
        inline, file = self._forms(name)
        if inline and file:
            raise BadSetting(f"set {PREFIX}{name} or {PREFIX}{name}_FILE, not both")
        if not file:
            return inline
        try:
            with Path(file).open("rb") as opened:
                content = opened.read(_MAX_SECRET_BYTES + 1)
        except OSError as error:
            raise BadSetting(f"cannot read {PREFIX}{name}_FILE, {file}: {error.strerror}") from None
        text = content.decode("utf-8-sig", "replace").strip()
        if not text or len(content) > _MAX_SECRET_BYTES:
            raise BadSetting(f"{PREFIX}{name}_FILE, {file}, is {'over 64 KiB' if text else 'empty'}")
        return text

    def files(self) -> tuple[Path, ...]:
        named = [Path(file).absolute() for name in SECRETS if (file := self._forms(name)[1])]
        return (*named, *filter(None, [self.keys_file]))


def read_settings(environ: Mapping[str, str], *, with_key: bool = True) -> Settings:
    """Read the settings. A command that never calls GitHub sets `with_key=False` to skip the secrets."""
    source = _Source(environ, with_key)
    get, data_dir = source.get, source.data_dir

    def app_secret(name: str) -> str:
        return source.secret(name) if with_key else ""

    return Settings(
        data_dir=data_dir,
        database_url=source.secret("DATABASE_URL") or f"sqlite:///{data_dir / 'pullwright.db'}",
        api_url=_address("GITHUB_API_URL", get("GITHUB_API_URL") or _GITHUB),
        app_id=get("APP_ID"),
        private_key=_private_key(app_secret("PRIVATE_KEY")),
        webhook_secret=app_secret("WEBHOOK_SECRET"),
        public_url=_address("PUBLIC_URL", get("PUBLIC_URL")) if get("PUBLIC_URL") else None,
        config=Path(get("CONFIG")) if get("CONFIG") else None,
        client_id=get("CLIENT_ID"),
        client_secret=app_secret("CLIENT_SECRET"),
        storage_url=source.secret("STORAGE_URL") or None,
        mode=_mode(get("MODE")),
        features=_features(get("FEATURES")),
        admins=_admins(get("ADMINS")),
        secret_files=source.files(),
    )
