"""A run: one job on one commit."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, assert_never

from bot.model.culprits import Bisect, HuntFinding
from bot.model.people import Account
from bot.model.refs import TAGS, name_under
from bot.model.scheduling import Booking, Precedent
from bot.model.subjects import BranchTip, PullHead, QueueCandidate, Subject, Suspect, Trigger, subject_of

Conclusion = Literal["success", "failure", "timed_out", "cancelled"]
RunState = Literal["queued", "running", "done"]
Phase = Literal["setup", "lowering", "interpreting", "run"]

TRIAL = " / try"
CONFIDENCE = 0.99
"""The confidence level of a benchmark's interval."""


@dataclass(frozen=True)
class FailedTest:
    name: str
    message: str
    path: str | None = None
    line: int | None = None


@dataclass(frozen=True)
class Rehearsal:
    """A run on CPUs that stood in for the slice, before any chip was taken."""

    passed: bool
    devices: int = 0
    processes: int = 0
    seconds: float = 0
    kernels: int = 0
    """How many Pallas kernels were lowered for the TPU."""
    phase: Phase | None = None
    """Where it failed, if the fault was the job's."""
    fault: str = ""
    """What JAX said of the kernel that failed."""


@dataclass(frozen=True)
class Benchmark:
    """One function's times. `change`, `low` and `high` are fractions of the base's: 0.05 is 5% slower."""

    function: str
    verdict: Literal["faster", "slower", "unchanged", "new", "broken_on_base", "broken"]
    base_seconds: float | None = None
    head_seconds: float | None = None
    change: float | None = None
    low: float | None = None
    high: float | None = None
    rounds: int = 0
    regressed: bool = False
    """The whole interval lies above the rule's `max_slowdown`."""
    error: str = ""


@dataclass(frozen=True)
class RunResult:
    """How a run ended. It is stored as JSON, so a new field needs a default. Its text may be made public."""

    conclusion: Conclusion
    reason: str = ""
    """Why it did not pass, in a sentence."""
    ran_on: Literal["cpu", "gpu", "tpu"] | None = None
    """What kind of hardware it ran on, or None if the job never started."""
    virtual_devices: int = 0
    """How many CPU devices stood in for an accelerator's."""
    sandboxed: bool = True
    seconds: float = 0
    tests: int = 0
    failures: int = 0
    failed_tests: tuple[FailedTest, ...] = ()
    log_tail: str = ""
    log_is_private: bool = False
    """Whether the log is for members only. If so, nothing that the job printed or reported is quoted,
    except in `members_failed_tests`."""
    members_failed_tests: tuple[FailedTest, ...] = ()
    """The failed tests of such a run. Only those who may read its log are shown them."""
    infrastructure: bool = False
    """Whether the machines failed and not the code, so that another run may well pass."""
    mended_by: Literal["author", "maintainer", "operator"] | None = None
    """Who can make the job runnable, if it was refused as it stands."""
    preemptions: int = 0
    withheld: tuple[str, ...] = ()
    """The secrets and identity that the job named, but ran without because its author is not trusted."""
    details_url: str | None = None
    """The run's page in the outside system that ran it."""
    rehearsal: Rehearsal | None = None
    """The rehearsal's outcome. If it failed, no chip was taken, and the rest of this result is from it."""
    benchmarks: tuple[Benchmark, ...] = ()
    chip_hours: float = 0
    """What the run was charged against budgets."""
    reused: Precedent | None = None
    """The earlier pass that this result was copied from, if nothing ran."""
    flaky: Precedent | None = None
    """A run on the same tree that had the opposite outcome."""
    fails_on_base: Precedent | None = None
    """A run of the same job on the base branch that failed too."""
    interruptions: int = 0
    """How often a local pool had to restart it, because its server stopped or lost the lease."""
    outputs: dict[str, str] = field(default_factory=dict)
    """What the job wrote to `$PULLWRIGHT_OUTPUT`, for the `if` of the jobs that need it."""
    skipped: bool = False
    """Whether the job's `if` was false, so that nothing ran. The conclusion is then `success`."""
    shards: int = 0
    """How many shards it was split into, if several."""
    retries: int = 0
    """How many failed attempts were repeated, over all its shards."""
    is_unbuilt: bool = False
    """Whether the checkout or `setup` failed, or the script exited with 125 as it would for `git bisect`."""
    culprit: HuntFinding | None = None
    """For a run that turned a branch red: what the search for the cause has found."""
    quarantined: tuple[FailedTest, ...] = ()
    """The tests that failed in quarantine. `failures` leaves them out. They are as private as the log."""
    healthy_tests: tuple[str, ...] = ()
    """The job's quarantined tests that have passed for long enough to be let out."""
    lapsed_tests: tuple[str, ...] = ()
    """The failed tests whose quarantine is past its date."""
    failed_despite_quarantine: bool = False
    """Whether a quarantined test counts as failed all the same, as after a crash."""


@dataclass(frozen=True)
class Part:
    """One attempt at one shard of a job with `shards` or `retries`. Only the parent run has a check."""

    parent: str
    shard: int = 1
    shards: int = 1
    attempt: int = 1
    files: tuple[str, ...] = ()
    """The shard's share of the job's `test_files`."""
    retries: int = 0
    fail_fast: bool = False

    @property
    def label(self) -> str:
        words = [f"shard {self.shard} of {self.shards}"] if self.shards > 1 else []
        return ", ".join([*words, f"attempt {self.attempt}"] if self.attempt > 1 or not words else words)


@dataclass(frozen=True)
class RunRequest:
    """A request to run one job on one commit. Build it with `JobRule.run_request`.

    `id` is derived from the repository, subject, job, commit and cause, so asking twice makes one run.
    """

    id: str
    job: str
    accelerator: str
    commit: str
    base: str
    base_commit: str
    definition: str
    """The job's rule as JSON, fixed when the run was asked for."""
    trusted: bool
    """Whether the code's author is trusted, rather than only granted this commit."""
    trigger: Trigger = "pull_request"
    """Stored as part of the subject. Base decisions on `Run.subject`, not on this."""
    needs: tuple[tuple[str, str], ...] = ()
    """For each job in the rule's `needs`, its check name and the id of its run that passed."""
    author: Account | None = None
    """The pull request's author, whose share of the pool and whose budget the run uses."""
    reusable: bool = False
    """Whether an earlier pass may be reused. It may not if somebody asked for a fresh run."""
    heads: tuple[tuple[int, str], ...] = ()
    """For a candidate: the pull requests and their commits that, merged into `base_commit`, give `commit`."""
    tree: str = ""
    """For a candidate: the tree of `commit`."""
    rehearsal_only: bool = False
    """Whether the run ends with its rehearsal, because the job takes chips only in the merge queue."""
    part: Part | None = None
    fails_with: str = ""
    """The name of the matrix job whose other entries stop if this one fails."""
    failed_needs: tuple[str, ...] = ()
    """The needs that did not pass, for a job that runs even so. It is set when the run starts."""
    skipped_needs: tuple[str, ...] = ()
    ref: str = ""
    """`Ref.name` of what a `BranchTip` run tests. Empty for the default branch's own runs."""
    start: str = ""
    """The id of the `ManualStart`, or of the grant from `/try`, that asked for it."""
    trial: bool = False
    """Whether `definition` is a pull request's own, from `/try`. `job` then ends in `TRIAL`."""
    is_of_group: bool = False
    """Whether `commit` is a group of GitHub's own merge queue. If others are in it, `heads` names all."""
    is_guest: bool = False
    """Whether a person asked for it on a pull request, where the rules never run it. It is untrusted."""
    is_foreign: bool = False
    """Whether an untrusted author's code was brought by hand to a job that the rules run on no pull request.

    Such a job was not written with that code in mind, so it gets no outside system and not our own network.
    """
    bisect: Bisect | None = None
    baseline: str = ""
    """The earlier commit of the branch that benchmarks are measured against. If empty, the parent."""

    @property
    def watches_branch(self) -> bool:
        """Whether its result says how a branch stands, after a landing or on a schedule."""
        return self.trigger in ("landed", "schedule") and not self.bisect

    @property
    def tag(self) -> str:
        return name_under(TAGS, self.ref)

    @property
    def place(self) -> str:
        """The branch, tag or commit that it runs on or is merged into."""
        return self.base or self.tag or self.commit[:12]

    @property
    def has_caches(self) -> bool:
        is_shared = self.is_of_group and self.heads
        return not (self.trial or self.is_guest or is_shared) and (self.trusted or not self.ref)


@dataclass(frozen=True)
class Placement:
    """Where a job runs, known before it starts."""

    pool: str
    runs_on: Literal["cpu", "gpu", "tpu"] | None = None
    """The kind of hardware, or None in an outside system, whose hardware we cannot see."""
    virtual_devices: int = 0
    sandboxed: bool = True
    rehearsal: bool = False


@dataclass(frozen=True)
class WorkflowRun:
    """A GitHub Actions run that a job was handed to, in GitHub's own words."""

    status: str
    conclusion: str | None
    url: str


@dataclass(frozen=True)
class Run:
    """A requested run and how far it has come."""

    request: RunRequest
    repo_id: int
    pull: int | None
    state: RunState
    created_at: datetime
    cancelled: str | None = None
    """Why the run should stop, once that has been asked for."""
    result: RunResult | None = None
    placement: Placement | None = None
    """From `Runners.placement`. The check of a running job needs it to say that no TPU is in use."""
    ended_at: datetime | None = None
    booking: Booking = field(default_factory=Booking)
    quarantine_since: Literal["begun", "ended"] | None = None
    """What has become of its failed tests' quarantine since it ran. Only a decision sets it."""

    @property
    def subject(self) -> Subject:
        return subject_of(self.request.trigger, self.pull, bool(self.request.bisect))

    @property
    def check_name(self) -> str:
        """The name of the check that reports this run on GitHub."""
        match subject := self.subject:
            case PullHead():
                return self.request.job
            case BranchTip():
                # The commit may also be a pull request's head, whose own check this run must not turn green.
                words = {"schedule": "scheduled", "tag": f"tag {self.request.tag[:100]}"}
                return f"{self.request.job} / {words.get(subject.trigger, subject.trigger)}"
            case QueueCandidate():
                return f"{self.request.job} / queue"
            case Suspect():
                return f"{self.request.job} / bisect"
            case _:
                assert_never(subject)

    @property
    def title(self) -> str:
        """The job's name, and for a part which one it is."""
        part = self.request.part
        return f"{self.request.job}: {part.label}" if part else self.request.job

    @property
    def is_admitted(self) -> bool:
        """Whether the scheduler has given it a place in its pool."""
        return self.state == "running" or self.booking.admitted_at is not None

    @property
    def is_rehearsed(self) -> bool:
        """Whether it is past any rehearsal. After one, a run is queued again with that placement."""
        return self.placement is not None and not (self.placement.rehearsal and self.state == "running")
