"""Indexes a snapshot's runs by tree and job, and tells which of them say something about the code."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cached_property

from bot.config.loader.patterns import matches
from bot.config.rules.jobs import JobRule, with_needs
from bot.config.rules.schema import Rules
from bot.model.back_off import exponential_wait
from bot.model.queue.decision import Diff, Head, Merge, MergeAnswer, QueueRun, QueueSnapshot
from bot.model.runs import RunResult
from bot.model.subjects import Trigger
from bot.policy.runs.quarantines import has_expired

STRIKES = 2
"""How many failures in a row on one tree show that it was not chance."""
QUICK_ATTEMPTS = 3
"""How many runs in a row may end without a verdict before the queue waits between attempts."""
FIRST_WAIT, LONGEST_WAIT = timedelta(minutes=5), timedelta(hours=1)


def passed(run: QueueRun) -> bool:
    return run.result is not None and run.result.conclusion == "success"


def really_passed(run: QueueRun) -> bool:
    """Tell whether the job ran and passed. One that its `if` skipped has passed without running."""
    return passed(run) and not (run.result and run.result.skipped)


def is_live(run: QueueRun) -> bool:
    return run.result is None and run.state != "done" and not run.cancelled


def end_of(run: QueueRun) -> datetime:
    return run.ended_at or run.created_at


def tested_at(run: QueueRun) -> datetime:
    """Return when the code really ran. A reused pass is as old as the run that it was copied from."""
    return run.result.reused.ended_at if run.result and run.result.reused else end_of(run)


def failing_tests(run: QueueRun) -> tuple[str, ...]:
    """Return the failing tests that may be named in public."""
    result = run.result
    return tuple(test.name for test in result.failed_tests) if result and not result.log_is_private else ()


def trailing_failures(verdicts: Sequence[QueueRun]) -> list[QueueRun]:
    """Return the failures since the last pass."""
    last_pass = max((index for index, run in enumerate(verdicts) if passed(run)), default=-1)
    return list(verdicts[last_pass + 1 :])


def back_off(first: timedelta, doublings: int, longest: timedelta) -> timedelta:
    return timedelta(seconds=exponential_wait(first.total_seconds(), doublings, longest.total_seconds()))


def strikes(failures: Iterable[QueueRun]) -> int:
    """Count the failures. A job with `retries` has already repeated its own."""
    return sum(2 if run.result and run.result.retries else 1 for run in failures)


def _definitions(rule: JobRule) -> tuple[str, ...]:
    """Return the definitions that a run of this rule may have. They differ only in the timeout."""
    triggers: tuple[Trigger, ...] = (
        ("queue", "pull_request", "landed", "schedule") if rule.timeouts else ("queue",)
    )
    return tuple(rule.for_trigger(each).definition for each in triggers)


def _unless_expired(run: QueueRun, rules: Rules, now: datetime) -> QueueRun:
    """Make a pass whose quarantine has ended count for nothing. It is kept, so that its id is not reused."""
    if has_expired(rules, run.job, run.result, now):
        return replace(run, cancelled=True, result=RunResult("cancelled"))
    return run


class Evidence:
    """The runs that were made under today's rules, and the questions that the snapshot does not answer."""

    def __init__(self, snapshot: QueueSnapshot, rules: Rules) -> None:
        self.snapshot, self.settings = snapshot, rules.land.queue
        self.rules: dict[str, JobRule] = rules.all_jobs
        self.checks = tuple(check.name for check in self.settings.checks)
        self.landed = {change.head for change in snapshot.history}
        self.questions: dict[Merge | Diff, None] = {}
        self.definitions = dict.fromkeys(self.checks, ("",)) | {
            name: _definitions(rule) for name, rule in self.rules.items()
        }
        self.runs = [
            _unless_expired(run, rules, snapshot.now)
            for run in snapshot.runs
            if run.definition in self.definitions.get(run.job, ())
        ]
        self._on_tree: defaultdict[tuple[str, str], list[QueueRun]] = defaultdict(list)
        self._verdicts: defaultdict[str, list[QueueRun]] = defaultdict(list)
        self._with_needs: dict[tuple[str, ...], list[str]] = {}
        for run in self.runs:
            self._on_tree[run.tree, run.job].append(run)
            if self.is_verdict(run):
                self._verdicts[run.job].append(run)

    def is_verdict(self, run: QueueRun) -> bool:
        """Tell whether a run judged the code. One that was preempted, refused or stopped did not."""
        result, rule = run.result, self.rules.get(run.job)
        if result is None or passed(run):
            return result is not None
        started = rule is None or rule.is_external or result.ran_on is not None
        return started and not (run.cancelled or result.infrastructure or result.conclusion == "cancelled")

    def is_lost(self, run: QueueRun) -> bool:
        """Tell whether a run ended without a verdict, though nobody asked it to stop."""
        return not (is_live(run) or run.cancelled or self.is_verdict(run))

    def on(self, tree: str, job: str) -> list[QueueRun]:
        return self._on_tree.get((tree, job), [])

    def verdicts_on(self, tree: str, job: str) -> list[QueueRun]:
        runs = self._on_tree.get((tree, job))
        return list(filter(self.is_verdict, runs)) if runs else []

    def verdicts(self, job: str) -> list[QueueRun]:
        """Return a job's passes and failures on every tree, oldest first."""
        return self._verdicts.get(job, [])

    @cached_property
    def _by_head(self) -> dict[tuple[Head, str], list[QueueRun]]:
        found = defaultdict(list)
        for job, verdicts in self._verdicts.items():
            for run in verdicts:
                for head in run.heads:
                    found[head, job].append(run)
        return found

    def verdicts_with(self, head: Head, job: str) -> list[QueueRun]:
        """Return a job's passes and failures on the trees that this commit was merged into, oldest first."""
        return self._by_head.get((head, job), [])

    def retry_at(self, attempts: Iterable[QueueRun]) -> datetime | None:
        """Return when to try again, if the last of these attempts were lost too often in a row."""
        lost: list[QueueRun] = []
        for run in attempts:
            if self.is_verdict(run):
                lost = []
            elif self.is_lost(run):
                lost.append(run)
        if len(lost) < QUICK_ATTEMPTS:
            return None
        return end_of(lost[-1]) + back_off(FIRST_WAIT, len(lost) - QUICK_ATTEMPTS, LONGEST_WAIT)

    def with_needs(self, jobs: Iterable[str]) -> list[str]:
        """Return these jobs and outside checks, and what the jobs need, in dependency order."""
        names = tuple(dict.fromkeys(jobs))
        if names not in self._with_needs:
            ordered = with_needs(self.rules, [name for name in names if name in self.rules])
            self._with_needs[names] = ordered + [name for name in names if name not in self.rules]
        return self._with_needs[names]

    def needs(self, job: str) -> tuple[str, ...]:
        return self.rules[job].needs if job in self.rules else ()

    def must_pass(self, jobs: Iterable[str]) -> set[str]:
        """Return these jobs and their needs, except the needs of a job that runs even if they fail."""
        found = set(jobs)
        for job in reversed(self.with_needs(sorted(found))):
            if job in found and job in self.rules and not self.rules[job].runs_after_failure:
                found.update(self.needs(job))
        return found

    def is_unread(self, run: QueueRun) -> bool:
        """Tell whether no job that needs this run has given a verdict on its tree since."""
        return not any(
            end_of(verdict) > run.created_at
            for job, rule in self.rules.items()
            if run.job in rule.needs
            for verdict in self.verdicts_on(run.tree, job)
        )

    def has_paths(self, job: str) -> bool:
        return job in self.rules and self.rules[job].when.paths is not None

    def may_affect(self, job: str, paths: Iterable[str] | None) -> bool:
        """Tell whether a change to these paths could change the job's result, going by its `when.paths`."""
        if paths is None or not self.has_paths(job):
            return True
        when = self.rules[job].when
        return any(
            matches(when.paths or (), path) and not matches(when.exclude_paths, path) for path in paths
        )

    def merge(self, base: str, commits: tuple[str, ...]) -> MergeAnswer | None:
        """Return the result of a merge, or ask for it and return None."""
        question = Merge(base, commits)
        if (answer := self.snapshot.merges.get(question)) is None:
            self.questions[question] = None
        return answer

    def diff(self, old: str, new: str) -> tuple[str, ...] | None:
        """Return the paths that differ between two trees, or None if that is not known. Ask if need be."""
        question = Diff(old, new)
        if question not in self.snapshot.diffs:
            self.questions[question] = None
        return self.snapshot.diffs.get(question)
