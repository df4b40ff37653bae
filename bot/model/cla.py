"""Defines contributor agreements, the signatures under them, and companies' lists of covered people."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bot.model.digests import Plain, Tagged, stable_hash
from bot.model.people import Account

Action = Literal["sign", "revoke", "erase"]
ClaimState = Literal["pending", "bound", "no_account", "newer_account"]
ListingKind = Literal["account", "team", "domain"]


@dataclass(frozen=True)
class Agreement:
    id: str
    version: str
    text: str
    sha256: str
    also_accepts: tuple[str, ...] = ()
    companies: dict[str, tuple[str, ...] | None] = field(default_factory=dict)
    """The companies that have signed an accepted version, each with the domains that it is limited to."""
    by_comment: bool = True
    on_page: bool = False
    """Whether the agreement's page has a form, which needs a server that offers sign-in."""

    @property
    def for_digest(self) -> Tagged:
        return Tagged(
            "Agreement",
            id=self.id,
            version=self.version,
            text=self.text,
            sha256=self.sha256,
            also_accepts=self.also_accepts,
            companies=self.companies,
            by_comment=self.by_comment,
            on_page=self.on_page,
        )

    def accepts(self, version: str) -> bool:
        return version == self.version or version in self.also_accepts

    def honours(self, listing: "Listing") -> bool:
        if listing.agreement != self.id or listing.company not in self.companies:
            return False
        domains = self.companies[listing.company]
        return listing.kind != "domain" or domains is None or listing.name in domains


@dataclass(frozen=True)
class Signature:
    agreement: str
    version: str
    sha256: str
    account: Account
    at: datetime | None
    """When it was signed. An imported signature may have no time."""
    evidence: str


@dataclass(frozen=True)
class LoginLookup:
    """The search for the account behind an imported entry that has only a login."""

    made_by: datetime
    """The latest moment at which the entry can have been made. A younger account is a stranger's."""
    state: ClaimState = "pending"
    account_id: int | None = None


@dataclass(frozen=True)
class SignatureEntry:
    """One line of the append-only record. Text that is not known is empty."""

    id: str
    agreement: str
    action: Action
    login: str
    account_id: int | None
    at: datetime | None
    version: str = ""
    sha256: str = ""
    evidence: str = ""
    imported_at: datetime | None = None
    claim: LoginLookup | None = None
    details: dict[str, str] = field(default_factory=dict)
    """The signer's personal details, which are stored apart and read only for an export."""

    @property
    def owner(self) -> int | None:
        return self.claim.account_id if self.claim else self.account_id


@dataclass(frozen=True)
class Signer:
    """One person under one agreement, with their newest signature."""

    newest: SignatureEntry
    id: int | None
    login: str | None
    revoked_at: datetime | None
    entries: tuple[SignatureEntry, ...]


@dataclass(frozen=True)
class Listing:
    """An entry of a company's list."""

    agreement: str
    company: str
    kind: ListingKind
    name: str
    """The login when it was listed, organisation/team, or the domain."""
    github_id: int | None = None
    """The account's id, or that of the team's organisation."""

    @property
    def subject(self) -> str:
        return str(self.github_id) if self.kind == "account" else self.name


@dataclass(frozen=True)
class ListChange:
    id: str
    action: Literal["add", "remove"]
    listing: Listing
    by: Account
    at: datetime


@dataclass(frozen=True)
class ServedText:
    """An agreement's text as a server once offered it."""

    agreement: str
    version: str
    sha256: str
    text: str
    first_served: datetime
    last_served: datetime


@dataclass(frozen=True)
class Archive:
    """The whole record, in the shape of the JSON export."""

    pullwright_cla: Literal[1] = 1
    entries: tuple[SignatureEntry, ...] = ()
    list_changes: tuple[ListChange, ...] = ()
    texts: tuple[ServedText, ...] = ()


def entry_id(*parts: Plain) -> str:
    return stable_hash(parts)[:32]


def mail_domain(address: str) -> str | None:
    """Return an address's domain in lower case, or None if it is unusable.

    Only ASCII is accepted, as lowering other letters can turn a look-alike into the real thing.
    """
    local, _, domain = address.partition("@")
    # No real domain is longer, and PostgreSQL cannot index a text of a few thousand characters.
    is_domain = 0 < len(domain) <= 253 and domain.isascii() and "@" not in domain
    return domain.lower() if local and is_domain else None
