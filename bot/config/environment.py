"""The settings that come from environment variables."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

_PREFIX = "PULLWRIGHT_"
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

    @property
    def web_url(self) -> str:
        """GitHub's pages: Enterprise Server has its API under /api/v3, and the others at `api.HOST`."""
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
        return [_PREFIX + name for name, value in wanted.items() if not value]


def _address(name: str, value: str) -> str:
    try:
        parts = urlsplit(value)
        fine = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and not parts.query
    except ValueError:
        fine = False
    if not fine:
        raise BadSetting(f"{_PREFIX}{name} must be an http:// or https:// address, not {value!r}")
    return value.rstrip("/")


def _private_key(inline: str, file: str) -> str:
    if inline and file:
        raise BadSetting(f"set {_PREFIX}PRIVATE_KEY or {_PREFIX}PRIVATE_KEY_FILE, not both")
    try:
        # Many secret stores hold one line, with \n for each line end.
        key = Path(file).read_text("utf-8-sig", "replace") if file else inline.replace("\\n", "\n")
    except OSError as error:
        raise BadSetting(f"cannot read {_PREFIX}PRIVATE_KEY_FILE, {file}: {error.strerror}") from None
    if inline or file:
        from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        try:
            usable = isinstance(load_pem_private_key(key.encode(), None), RSAPrivateKey)
        except (ValueError, TypeError):
            usable = False
        if not usable:
            raise BadSetting("the App's private key is not the RSA key in PEM form that GitHub gives")
    return key


def read_settings(environ: Mapping[str, str], *, with_key: bool = True) -> Settings:
    """`with_key` is False for commands that never call GitHub, so that they need not be able to read it."""

    def get(name: str) -> str:
        return environ.get(_PREFIX + name, "").strip()

    data_dir = Path(get("DATA_DIR") or "pullwright-data").absolute()
    return Settings(
        data_dir=data_dir,
        database_url=get("DATABASE_URL") or f"sqlite:///{data_dir / 'pullwright.db'}",
        api_url=_address("GITHUB_API_URL", get("GITHUB_API_URL") or _GITHUB),
        app_id=get("APP_ID"),
        private_key=_private_key(get("PRIVATE_KEY"), get("PRIVATE_KEY_FILE")) if with_key else "",
        webhook_secret=get("WEBHOOK_SECRET"),
        public_url=_address("PUBLIC_URL", get("PUBLIC_URL")) if get("PUBLIC_URL") else None,
        config=Path(get("CONFIG")) if get("CONFIG") else None,
        client_id=get("CLIENT_ID"),
        client_secret=get("CLIENT_SECRET"),
    )
