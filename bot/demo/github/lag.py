"""Simulates read replicas that lag, by answering reads from an earlier copy of the state."""

import copy
import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

from bot.demo.github.records import Repo, Review
from bot.demo.github.world import World

Record = TypeVar("Record")


class _PastRepo(Repo):
    """A repository's earlier pull requests, checks and refs, with its present settings."""

    def __init__(self, present: Repo) -> None:
        self._present = present
        self._past: dict[str, Any] = {
            "refs": dict(present.refs),
            "pulls": {number: _copy(pull, "timeline") for number, pull in present.pulls.items()},
            "suites": {oid: [_copy(one, "runs") for one in found] for oid, found in present.suites.items()},
            "statuses": {oid: list(found) for oid, found in present.statuses.items()},
        }
        for pull in self._past["pulls"].values():
            pull.repo, pull.head_repo = self, self if pull.head_repo is present else pull.head_repo

    def with_present_settings(self) -> Repo:
        vars(self).update(vars(self._present) | self._past)
        return self

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._present

    def __hash__(self) -> int:
        return hash(self._present)


def _copy_entry(entry: Record) -> Record:
    return _copy(entry, "comments") if isinstance(entry, Review) else copy.copy(entry)


def _copy(record: Record, changing: str) -> Record:
    """Copy a record and its lists. The entries of the list `changing` are mutable, so copy them too."""
    clone = copy.copy(record)
    vars(clone).update({name: list(value) for name, value in vars(record).items() if isinstance(value, list)})
    setattr(clone, changing, [_copy_entry(entry) for entry in getattr(record, changing)])
    return clone


@dataclass
class _BeforeWrite:
    repos: dict[int, _PastRepo]
    write_ended: float = math.inf


class ReadLag:
    """Hides the writes of the last `seconds` from reads. These are real seconds, not the world's."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._history: deque[_BeforeWrite] = deque()
        self.seconds = 0.0

    def _forget_what_has_spread(self) -> None:
        while self._history and self._history[0].write_ended + self.seconds <= time.monotonic():
            self._history.popleft()

    @contextmanager
    def writing(self, is_write: bool) -> Iterator[None]:
        """Save the state before a write, so that lagging reads can still show it."""
        self._forget_what_has_spread()
        if not (self.seconds and is_write):
            yield
            return
        self._history.append(before := _BeforeWrite({one.id: _PastRepo(one) for one in self._world.repos}))
        try:
            yield
        finally:
            before.write_ended = time.monotonic()

    def as_read(self, repo: Repo) -> Repo:
        self._forget_what_has_spread()
        past = self._history[0].repos.get(repo.id) if self._history else None
        return past.with_present_settings() if past else repo
