"""Defines the parent of a stacked pull request: the one whose branch is its base."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal


@dataclass(frozen=True)
class Parent:
    number: int
    state: Literal["open", "landed", "closed"]
    """`closed` means without landing."""
    base: str
    head: str
    closed_at: datetime | None = None
