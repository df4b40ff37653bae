"""Defines the facts that a decision about one merge queue depends on, and the plan that it makes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal

from bot.model.runs import RunResult, RunState

Head = tuple[int, str]
"""A pull request's number, and the commit of it that is meant."""


@dataclass(frozen=True)
class Member:
    """A pull request that has passed every gate but the queue's."""

    number: int
    commit: str
    ready_at: datetime
    """When it last joined. Earlier failures are not held against it, so `/retest` is just joining again."""
    jobs: tuple[str, ...] = ()
    """The check names of the required jobs that apply to it. Their `needs` may be left out."""
    files: tuple[str, ...] | None = None
    """The paths that it changes, a renamed file under both names. None if they are not known."""
    trusted: bool = True
    prioritised_at: datetime | None = None
    """When a maintainer moved it to the front. The latest such move comes first."""
    alone: bool = False
    """Whether it must be tested with no other member, as when it changes the rule file."""
    overridden: tuple[str, ...] = ()
    """The jobs that it need not pass, even while they fail on the base."""
    forked_at: str = ""
    """The newest commit of the base branch that it contains, if that is known."""

    @property
    def head(self) -> Head:
        return self.number, self.commit


@dataclass(frozen=True)
class QueueRun:
    """One attempt at a job or an outside check on one tree, wherever it ran."""

    id: str
    job: str
    """A job's check name, or the name of an entry in `land.queue.checks`."""
    definition: str
    """`RunRequest.definition`. It is empty for an outside check."""
    tree: str
    base: str
    """The commit of the base branch that `heads` were merged into."""
    heads: tuple[Head, ...]
    """What was merged, in order. Empty for a run of the base alone."""
    created_at: datetime
    state: RunState = "queued"
    result: RunResult | None = None
    ended_at: datetime | None = None
    trusted: bool = True
    by_queue: bool = True
    """False for a pull request's own run and for a `landed` run. The queue never cancels those."""
    cancelled: bool = False
    """Whether it has been asked to stop."""
    repeatable: bool = False
    """Whether its result depends on its inputs alone, so that its fingerprint has a `reuse_key`."""
    stopped_by_operator: bool = False
    """Whether the operator cancelled it, or one of its shards."""


@dataclass(frozen=True)
class BaseChange:
    """One move of the base branch: a landed pull request, or a push from outside the queue."""

    commit: str
    """The branch's tip afterwards."""
    tree: str
    head: Head | None = None
    """The pull request that landed, if it was one."""
    files: tuple[str, ...] | None = None
    """The paths that it changed, or None if they are not known."""
    internal: bool = False
    """Whether the mirror exported it from the internal repository, and it is no pull request's import."""


@dataclass(frozen=True)
class FailedPull:
    """An open pull request outside the queue, whose latest own run of a job failed."""

    number: int
    commit: str
    job: str
    base: str
    """The commit of the base branch that the run was merged into."""
    fails_on_base: bool = False
    """Whether the run's result says that the job failed on the base too."""


@dataclass(frozen=True)
class Merge:
    """A question: what comes of merging these commits into `base`, one after another?

    All but the last are known to merge cleanly, so the answer is about the last.
    """

    base: str
    commits: tuple[str, ...]


@dataclass(frozen=True)
class MergeAnswer:
    """The answer to a `Merge`. An empty merge has the same tree as the merge before it."""

    tree: str | None
    """None if the last commit does not merge."""
    conflicts: tuple[str, ...] = ()


@dataclass(frozen=True)
class Diff:
    """A question: which paths differ between two trees?"""

    old: str
    new: str


@dataclass(frozen=True)
class QueueSnapshot:
    """Everything that a decision about the queue of one base branch may depend on."""

    now: datetime
    tip: str
    tip_tree: str
    members: tuple[Member, ...] = ()
    """In any order."""
    runs: tuple[QueueRun, ...] = ()
    """Oldest first: the queue's unfinished and recent runs, the members' own, and the branch's."""
    history: tuple[BaseChange, ...] = ()
    """The branch's recent moves, oldest first and without gaps. The last one made the tip."""
    failed: tuple[FailedPull, ...] = ()
    spare_chips: int | None = None
    """How many chips are free in the pools that the jobs use, or None if chips do not limit them."""
    others_wait: bool = False
    """Whether a run that is not this queue's waits for room in those pools."""
    paused: bool = False
    """Start nothing, land nothing and remove nobody. Runs that no longer count are still cancelled."""
    tip_is_untested: bool = False
    """A batch was cut short, or its tree was not the tested one. The tip is tested at once.

    Until it has passed, only a candidate that has already passed every job may land.
    """
    merges: Mapping[Merge, MergeAnswer] = field(default_factory=dict)
    diffs: Mapping[Diff, tuple[str, ...] | None] = field(default_factory=dict)
    """None where a tree is no longer at hand."""


Purpose = Literal["batch", "speculation", "split", "repeat", "base", "fix"]
"""Why a candidate is tested.

- batch: it is next to land.
- speculation: it is needed only if the candidate ahead passes, or the suspect ahead leaves.
- split: it is the front part of a batch that failed.
- repeat: it failed, and that may have been chance.
- base: it is the base alone, which must be ruled out before anyone is blamed.
- fix: the base is red, and this member may mend it.
"""


@dataclass(frozen=True)
class Candidate:
    """A base commit with members merged into it, in order. Its identity is the tree."""

    base: str
    heads: tuple[Head, ...]
    tree: str
    trusted: bool = True
    purpose: Purpose = "batch"
    state: Literal["testing", "passed", "failed"] = "testing"
    runs: tuple[str, ...] = ()
    """The ids of the runs that count for it: for each job, the latest."""

    @property
    def numbers(self) -> tuple[int, ...]:
        return tuple(number for number, _ in self.heads)


@dataclass(frozen=True)
class WantedRun:
    """A job to start on a candidate, or an outside check to ask for."""

    key: str
    """The same for the same snapshot, and new for each attempt. Derive the run's id from it."""
    job: str
    candidate: Candidate
    outside_check: bool = False
    needs: tuple[tuple[str, str], ...] = ()
    """As in `RunRequest.needs`."""


@dataclass(frozen=True)
class Removal:
    """Why a member leaves. It stays out until it has a new commit, or someone says `/retest`."""

    number: int
    commit: str
    reason: Literal["failed", "conflict", "empty", "cancelled"]
    """`conflict` is with the base. `empty` means that the base already has its change."""
    job: str = ""
    run_id: str = ""
    tests: tuple[str, ...] = ()
    """The failing tests. None are named if the log is for members."""
    files: tuple[str, ...] = ()
    """The files in conflict."""
    clashes_with: tuple[BaseChange, ...] = ()
    """What reached the base since it passed or forked, or changed the files in conflict. Likeliest first."""
    checks_url: str = ""
    """If an outside check failed, which has no run of ours: the page that lists its report."""
    never_passed: bool = False
    """Whether it has not passed the job on any base, so that the fault may be its own and no clash."""
    why: str = ""
    """If a person cancelled its testing: who, and what they said."""


MemberState = Literal[
    "waiting", "testing", "splitting", "landing", "held", "conflicts", "duplicate", "stalled"
]


@dataclass(frozen=True)
class QueuePosition:
    """Where a member stands, and what it waits for.

    The states are:
    - waiting: for its turn.
    - testing: it is in a candidate that is being tested.
    - splitting: it is in a batch that failed, whose culprit is not known yet.
    - landing: its candidate has passed.
    - held: the base is red or untested, or the queue is paused.
    - conflicts: it does not merge on top of `blocked_by`, so it waits to see whether they land.
    - duplicate: `blocked_by` already make its change.
    - stalled: its runs keep ending without a result, so others go first for a while.
    """

    number: int
    place: int
    """From 1."""
    state: MemberState
    ahead: tuple[int, ...] = ()
    blocked_by: tuple[int, ...] = ()
    files: tuple[str, ...] = ()
    """The files in conflict."""
    lands_at: datetime | None = None
    """An estimate from past runs. None without any, or while it cannot move."""
    run_id: str = ""
    """For a stalled member: the last run that ended without a result. Its reason says why."""


@dataclass(frozen=True)
class BaseState:
    """What is known of the tip. It is `checking` while it is untested, or a failure is being confirmed."""

    state: Literal["green", "unknown", "checking", "red"] = "unknown"
    jobs: tuple[str, ...] = ()
    """The jobs that are being checked, or that fail."""
    runs: tuple[str, ...] = ()
    """The ids of the runs that failed."""
    tests: tuple[str, ...] = ()
    resumes_at: datetime | None = None
    """When it is tested again, if the operator has cancelled its run."""


@dataclass(frozen=True)
class QueuePlan:
    """What to do about one queue. If it has questions, it has nothing else: answer them and decide again."""

    questions: tuple[Merge | Diff, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    """Every candidate that matters now. Any other can be forgotten."""
    start: tuple[WantedRun, ...] = ()
    cancel: tuple[str, ...] = ()
    """The ids of the queue's unfinished runs that no longer count."""
    land: Candidate | None = None
    """Land its members in order, and the tip must then have its tree. Decide again afterwards."""
    remove: tuple[Removal, ...] = ()
    retest: tuple[FailedPull, ...] = ()
    """They failed on a red base, which is green again. Run their own job once more."""
    base: BaseState = BaseState()
    positions: tuple[QueuePosition, ...] = ()
    wake_at: datetime | None = None
    """When to decide again, if nothing happens before then."""
