"""Tells whether the base branch is green or red, and which pull requests failed because it was red."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import pairwise

from bot.config.rules.jobs import JobRule
from bot.model.queue.decision import BaseState, FailedPull, QueueRun
from bot.policy.queue.evidence import (
    STRIKES,
    Evidence,
    back_off,
    end_of,
    failing_tests,
    passed,
    really_passed,
    strikes,
    trailing_failures,
)

FIRST_RECHECK, LONGEST_RECHECK = timedelta(hours=1), timedelta(hours=8)
"""A red base is tested again after these waits, as the cause may lie outside the repository."""


@dataclass(frozen=True)
class Base:
    """A commit of the base branch that candidates are built on."""

    commit: str
    tree: str


@dataclass
class Health:
    """What the runs say of one commit of the base branch."""

    base: Base
    red: dict[str, list[QueueRun]] = field(default_factory=dict)
    """The jobs that are known to fail on it, with their failures in a row."""
    doubtful: list[str] = field(default_factory=list)
    """The jobs that must run on it: they failed once, or on an earlier commit, or it is untested."""
    green: dict[str, QueueRun] = field(default_factory=dict)
    """The jobs whose last verdict on the branch is a pass, with that run."""
    recovered_at: dict[str, datetime] = field(default_factory=dict)
    """When each job last passed on this very tree after failing on it. Earlier failures blame nobody."""

    @property
    def failing(self) -> list[str]:
        return [*self.red, *self.doubtful]

    def recheck_at(self, job: str) -> datetime:
        failures = [run for run in self.red[job] if run.tree == self.base.tree]
        return end_of(failures[-1]) + back_off(FIRST_RECHECK, len(failures) - STRIKES, LONGEST_RECHECK)

    def state(self, evidence: Evidence, checking: Sequence[str] = ()) -> BaseState:
        """Describe it. `checking` are the jobs that run on it to rule it out before someone is blamed."""
        if self.red:
            last = [failures[-1] for failures in self.red.values()]
            tests = dict.fromkeys(name for run in last for name in failing_tests(run))
            return BaseState("red", tuple(self.red), tuple(run.id for run in last), tuple(tests))
        if jobs := (*self.doubtful, *checking):
            return BaseState("checking", jobs)
        tested = evidence.snapshot.tip_is_untested or any(
            run.tree == self.base.tree for run in self.green.values()
        )
        return BaseState("green" if tested else "unknown")


def _gates_landing(rule: JobRule) -> bool:
    return rule.required and (rule.runs_on("pull_request") or rule.runs_on("queue"))


def _depends_only_on_files(rule: JobRule) -> bool:
    return rule.when.model_fields_set <= {"paths", "only_paths", "exclude_paths"}


def _branch(evidence: Evidence, base: Base) -> list[Base]:
    """Return the known commits of the branch up to this one, oldest first."""
    commits = [Base(change.commit, change.tree) for change in evidence.snapshot.history]
    return commits[: commits.index(base) + 1] if base in commits else [base]


def speaks_for_base(run: QueueRun) -> bool:
    """Tell whether a verdict on a tree of the branch shows how the branch stands.

    An untrusted run may have failed only for want of a secret, and one that its `if` skipped shows nothing.
    The queue's own run of the base always counts, since it can do no better.
    """
    is_of_base = run.by_queue and not run.heads
    return is_of_base or really_passed(run) or (run.trusted and not passed(run))


def _along(evidence: Evidence, commits: Sequence[Base], job: str) -> list[QueueRun]:
    """Return a job's verdicts along the branch. A tree that a revert brought back counts once, last."""
    trees = reversed(dict.fromkeys(commit.tree for commit in reversed(commits)))
    return [run for tree in trees for run in evidence.verdicts_on(tree, job) if speaks_for_base(run)]


def health_of(evidence: Evidence, base: Base) -> Health:
    snapshot, health, commits = evidence.snapshot, Health(base), _branch(evidence, base)
    # A job that is meant for other branches, or for some authors, may fail here for ever.
    in_use = {job for member in snapshot.members for job in member.jobs}
    in_use |= {run.job for run in evidence.runs if run.heads}
    jobs = [
        name
        for name, rule in evidence.rules.items()
        if _gates_landing(rule) and (name in in_use or _depends_only_on_files(rule))
    ]
    for job in sorted(evidence.must_pass([*jobs, *evidence.checks])):
        verdicts = _along(evidence, commits, job)
        failures, own = trailing_failures(verdicts), [run for run in verdicts if run.tree == base.tree]
        if strikes(failures) >= STRIKES and own:
            health.red[job] = failures
        elif failures or (snapshot.tip_is_untested and not own):
            health.doubtful.append(job)
        elif verdicts:
            health.green[job] = verdicts[-1]
        for before, run in pairwise(own):
            if passed(run) and not passed(before):
                health.recovered_at[job] = end_of(run)
    return health


def victims(evidence: Evidence, health: Health) -> tuple[FailedPull, ...]:
    """Return the pull requests whose own run failed on a base that failed too, and has since passed."""
    commits = _branch(evidence, health.base)
    places = {commit.commit: index for index, commit in enumerate(commits)}

    def is_victim(pull: FailedPull) -> bool:
        place = places.get(pull.base)
        since = _along(evidence, commits[place or 0 :], pull.job)
        if not (since and passed(since[-1])):
            return False
        until = [] if place is None else _along(evidence, commits[: place + 1], pull.job)
        return pull.fails_on_base or bool(trailing_failures(until))

    return tuple(filter(is_victim, evidence.snapshot.failed))
