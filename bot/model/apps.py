"""A GitHub App as GitHub describes it to its operator."""

from dataclasses import dataclass, field
from datetime import datetime


@dataclass(frozen=True)
class AppPermissions:
    """What an App asks for, or what one installation of it has accepted."""

    account: str
    """The App's owner, or where it is installed."""
    account_id: int
    is_organisation: bool
    permissions: dict[str, str]
    events: tuple[str, ...]


@dataclass(frozen=True)
class AppProfile:
    id: int
    slug: str
    client_id: str
    url: str
    allowance: AppPermissions

    @property
    def install_url(self) -> str:
        return f"{self.url}/installations/new"

    def settings_url(self, web_url: str) -> str:
        owner = f"/organizations/{self.allowance.account}" if self.allowance.is_organisation else ""
        return f"{web_url}{owner}/settings/apps/{self.slug}"


@dataclass(frozen=True)
class NewApp:
    profile: AppProfile
    private_key: str = field(repr=False)
    webhook_secret: str = field(repr=False)
    client_secret: str = field(repr=False)


@dataclass(frozen=True)
class Installation:
    id: int
    url: str
    suspended: bool
    allowance: AppPermissions


@dataclass(frozen=True)
class Hook:
    url: str
    has_secret: bool
    verifies_tls: bool


@dataclass(frozen=True)
class HookAttempt:
    """One try at delivering a webhook. `status` is 0 if nothing answered."""

    at: datetime
    status: int


@dataclass(frozen=True)
class Ruleset:
    name: str
    rules: tuple[str, ...]
    bypassed: bool | None
    """Whether the App may bypass the ruleset. None if GitHub does not say."""


@dataclass(frozen=True)
class Protection:
    """A branch's classic protection."""

    obstacles: tuple[str, ...]
    """The settings that stop the App's pushes, as GitHub's page calls them."""
    complete: bool
    """Whether all settings could be read. Without administration rights, only the required checks show."""
