"""What a run tests: a pull request's head, a branch, tag or commit, a merge queue's candidate, or a suspect.

The subject decides the check's name, whether the commit is merged first, which cache the run may write,
whether a failure raises an alert, and which work is woken when the run changes. Each of those decisions is a
`match` that ends in `assert_never`, so mypy lists them all when a subject is added.
"""

from dataclasses import dataclass
from typing import ClassVar, Literal, assert_never

Trigger = Literal["pull_request", "queue", "landed", "schedule", "tag", "manual"]


@dataclass(frozen=True)
class PullHead:
    """The head of a pull request, which is merged into its base for the test."""

    number: int
    trigger: ClassVar[Literal["pull_request"]] = "pull_request"


@dataclass(frozen=True)
class BranchTip:
    """A commit as it is: where a branch or a tag stood when the run was requested, or one named by id."""

    trigger: Literal["landed", "schedule", "tag", "manual"]


@dataclass(frozen=True)
class QueueCandidate:
    """A base commit with the commits in `RunRequest.heads` merged into it. With none, it is the base."""

    trigger: ClassVar[Literal["queue"]] = "queue"


@dataclass(frozen=True)
class Suspect:
    """An earlier commit of a branch, in the search for a culprit. Its script sees the red run's trigger."""

    trigger: Trigger


Subject = PullHead | BranchTip | QueueCandidate | Suspect

UNOPENED = PullHead(0)
"""What `pullwright jobs run` tests: a contributor's change that has no pull request yet."""


def subject_of(trigger: Trigger, pull: int | None, is_bisect: bool) -> Subject:
    """Rebuild a subject from the fields in which it is stored."""
    if is_bisect:
        return Suspect(trigger)
    match trigger:
        case "pull_request":
            return UNOPENED if pull is None else PullHead(pull)
        case "queue":
            return QueueCandidate()
        case "landed" | "schedule" | "tag" | "manual":
            return BranchTip(trigger)
        case _:
            assert_never(trigger)
