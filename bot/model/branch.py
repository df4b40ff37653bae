"""Defines the facts that a decision about branches and tags depends on, and the plan that it makes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bot.model.deliveries import Delivery
from bot.model.pulls import Repo, ReportedCheck
from bot.model.refs import ManualStart, Ref, SeenRefs, StartOutcome
from bot.model.restores import Restore
from bot.model.runs import Run, RunRequest
from bot.model.snapshot import Answer, Question

# Stands for the branch where a stored format wants a pull request's number: in a check's external id, in the
# webhook that quotes that id, and in a shadow observation.
BRANCH_NUMBER = 0
# `forgotten` is for a press from before a restore, which may have been obeyed already.
PressOutcome = Literal["accepted", "refused", "forgotten"]


@dataclass(frozen=True)
class RefFacts:
    """What was read of the refs besides the default branch."""

    before: SeenRefs = field(default_factory=SeenRefs)
    now: SeenRefs = field(default_factory=SeenRefs)
    moved: tuple[Ref, ...] = ()
    passed_over: tuple[str, ...] = ()
    """The refs that moved, if they were too many to run jobs on."""
    meant: Mapping[str, tuple[Ref, ...]] = field(default_factory=dict)
    """For each start by hand whose ref could be read, all that the ref can mean."""
    unread: tuple[str, ...] = ()
    open_branches: frozenset[str] = frozenset()
    """The full names of the scheduled branches of which `Ref.is_open` is true, or may be."""


@dataclass(frozen=True)
class BranchSnapshot:
    """Everything that a decision about a repository's branches and tags may depend on."""

    now: datetime
    repo: Repo
    runs: tuple[Run, ...] = ()
    """The runs on the tip, and on each commit in `presses` or `checks`. Each commit's are oldest first."""
    unfinished: tuple[Run, ...] = ()
    """The branch's queued and running runs, on any commit."""
    marks: Mapping[str, datetime] = field(default_factory=dict)
    """For each schedule, the time up to which its slots have been dealt with."""
    presses: tuple[Delivery, ...] = ()
    """The presses of a check's re-run button that are not yet decided, oldest first."""
    live_since: datetime | None = None
    """When jobs went live; earlier slots and presses start nothing. None in shadow mode."""
    rules_are_broken: bool = False
    """The rule file has errors, so the rules are the last good ones, and no run starts."""
    restore: Restore | None = None
    """A restore from a backup, until the branch's runs have been compared with their checks."""
    checks: Mapping[str, tuple[ReportedCheck, ...]] = field(default_factory=dict)
    """With `restore`: GitHub's checks on the tip, and on each commit that has unfinished runs."""
    public_url: str | None = None
    answers: Mapping[str, Answer] = field(default_factory=dict)
    refs: RefFacts = field(default_factory=RefFacts)
    starts: tuple[ManualStart, ...] = ()
    """The requests to start a job by hand that are not yet decided, oldest first."""


@dataclass(frozen=True)
class BranchPlan:
    """What to store for a repository's branches and tags."""

    runs: tuple[RunRequest, ...]
    marks: Mapping[str, datetime]
    """These replace all stored marks."""
    next_slot: datetime | None
    """When a schedule is next due."""
    presses: tuple[tuple[Delivery, PressOutcome], ...]
    ended: tuple[Run, ...]
    """After a restore: unfinished runs, each with the result that its check shows."""
    stand_ins: tuple[Run, ...]
    """After a restore: finished runs that are known only from their checks."""
    questions: tuple[Question, ...]
    """Facts that the remaining presses and starts wait for. Read them and decide again."""
    seen: SeenRefs
    starts: tuple[tuple[ManualStart, StartOutcome], ...]
