"""Prices runs in chips and in time, and sizes a batch so that each pull request costs the least."""

import math
import statistics
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cached_property

from bot.model.accelerators import UnknownAccelerator, lookup
from bot.model.queue.decision import Head, Member
from bot.model.scheduling import chip_hours
from bot.policy.queue.evidence import Evidence, end_of, passed, really_passed

ASSUMED_FAILURE_RATE, ASSUMED_PULLS = 0.05, 10
"""Before it has a history, a queue acts as if so many pull requests had failed at this rate."""
ASSUMED_FLAKE_RATE = 0.03
RECENT_RUNS = 20
UNTIMED = timedelta(minutes=20)
"""How long a job is taken to last before it has ever run."""
CHIPLESS = 0.05
"""What a job without chips costs, as a share of one chip, so that such jobs are worth batching too."""


class Costs:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._chip_hours: dict[str, float] = {}

    def chips(self, job: str) -> int:
        rule = self._evidence.rules.get(job)
        if rule is None or rule.is_external:
            return 0
        try:
            return lookup(rule.accelerator).chips * rule.shards
        except UnknownAccelerator:  # Only the server's settings know the size of a custom one.
            return rule.shards

    def duration(self, job: str) -> timedelta | None:
        """Return how long the job's recent passes took from request to result, or None if it has none."""
        runs = [
            run
            for run in self._evidence.verdicts(job)
            if really_passed(run) and run.result and not run.result.reused
        ]
        spans = sorted(end_of(run) - run.created_at for run in runs[-RECENT_RUNS:])
        return spans[len(spans) // 2] if spans else None

    def chip_hours(self, job: str) -> float:
        if job not in self._chip_hours:
            results = [run.result for run in self._evidence.verdicts(job) if passed(run)]
            charged = [result.chip_hours for result in results if result and result.chip_hours]
            self._chip_hours[job] = (
                statistics.median(charged[-RECENT_RUNS:])
                if charged
                else (self.chips(job) or CHIPLESS) * chip_hours(1, self.duration(job) or UNTIMED)
            )
        return self._chip_hours[job]

    def total(self, jobs: Iterable[str]) -> float:
        return sum(map(self.chip_hours, jobs))

    @cached_property
    def failure_rate(self) -> float:
        """The share of past members that failed a job in the queue and never passed it afterwards."""
        failing: dict[Head, set[str]] = {}
        for run in self._evidence.runs:
            if run.by_queue and self._evidence.is_verdict(run):
                for head in run.heads:
                    jobs = failing.setdefault(head, set())
                    (jobs.discard if passed(run) else jobs.add)(run.job)
        for member in self._evidence.snapshot.members:
            failing.pop(member.head, None)
        for change in self._evidence.snapshot.history:
            if change.head in failing:
                failing[change.head] = set()
        culprits = sum(map(bool, failing.values()))
        return (culprits + ASSUMED_FAILURE_RATE * ASSUMED_PULLS) / (len(failing) + ASSUMED_PULLS)

    def chance_to_pass(self, members: Iterable[Member]) -> float:
        tested = sum(bool(member.jobs or self._evidence.checks) for member in members)
        return (1 - self.failure_rate) ** tested

    @property
    def chance_of_guilt(self) -> float:
        """How likely it is that a member which failed once is at fault."""
        return self.failure_rate / (self.failure_rate + ASSUMED_FLAKE_RATE)

    def batch_size(self, members: Sequence[Member]) -> int:
        """Return how many of these members to test together, for the most testing done for each chip-hour.

        A batch settles its members up to the first culprit, each of which would have cost its own jobs. It
        costs all of their jobs once, and once more for each halving if it fails.
        """
        evidence, jobs, settled = self._evidence, set[str](), 0.0
        best, best_yield = 1, 0.0
        for size, member in enumerate(members, 1):
            own = evidence.with_needs([*member.jobs, *evidence.checks])
            jobs.update(own)
            settled += self.chance_to_pass(members[: size - 1]) * self.total(own)
            tested = sum(bool(each.jobs or evidence.checks) for each in members[:size])
            splits = (1 - self.chance_to_pass(members[:size])) * math.log2(max(1, tested))
            spent = self.total(sorted(jobs)) * (1 + splits)
            if (its_yield := settled / spent if spent else 0) >= best_yield:
                best, best_yield = size, its_yield
        return best
