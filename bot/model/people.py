"""Accounts and their rights."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

GrantKind = Literal["test", "try", "approve", "land", "override"]


@dataclass(frozen=True)
class Account:
    """A GitHub account, identified by its id.

    The login is only for display, as a stranger can take it over.
    """

    id: int
    login: str

    @property
    def is_app(self) -> bool:
        return self.login.endswith("[bot]")


class Role(IntEnum):
    NONE = 0
    READ = 1
    TRIAGE = 2
    WRITE = 3
    MAINTAIN = 4
    ADMIN = 5
