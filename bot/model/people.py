"""Accounts and their rights."""

from dataclasses import dataclass
from enum import IntEnum


@dataclass(frozen=True)
class Account:
    """The id says who it is. The login is for showing, and can pass to a stranger."""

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
