"""Agreements and the signatures under them."""

from dataclasses import dataclass
from datetime import datetime

from bot.model.people import Account


@dataclass(frozen=True)
class Agreement:
    id: str
    version: str
    text: str
    sha256: str


@dataclass(frozen=True)
class Signature:
    agreement: str
    version: str
    sha256: str
    account: Account
    at: datetime
    evidence: str
