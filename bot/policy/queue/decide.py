"""Makes the plan for one merge queue.

Nothing is remembered between decisions. The members are merged into the base in order, which gives one tree
for each prefix of the line, and the runs on those trees show how far the queue has come.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import takewhile
from typing import Literal

from bot.config.rules.schema import Rules
from bot.model.queue.decision import (
    Candidate,
    Member,
    Purpose,
    QueuePlan,
    QueuePosition,
    QueueSnapshot,
    Removal,
)
from bot.policy.queue import blame
from bot.policy.queue.base import Base, Health, health_of, victims
from bot.policy.queue.costs import Costs
from bot.policy.queue.draft import PlanDraft
from bot.policy.queue.evidence import STRIKES, Evidence, failing_tests, strikes
from bot.policy.queue.line import Chain, in_order, merge_line, stalls, starting_point
from bot.policy.queue.positions import Estimates, positions
from bot.policy.queue.trial import Trial, judge, judge_base

WORTH_SPECULATING = 0.5
"""A candidate is tested ahead of its turn only if it is at least this likely to be needed."""


class _Decision:
    """One attempt at a plan. If it finds a culprit, the plan is made again without that member."""

    def __init__(self, evidence: Evidence, costs: Costs, removals: Sequence[Removal]) -> None:
        self.evidence, self.costs, self.snapshot = evidence, costs, evidence.snapshot
        self.draft, self.timetable = PlanDraft(evidence, costs), Estimates(evidence, costs)
        self.health = health_of(evidence, Base(self.snapshot.tip, self.snapshot.tip_tree))
        self.stalled = stalls(evidence)
        gone = {removal.number for removal in removals}
        members = [
            replace(member, alone=True) if member.number in self.stalled else member
            for member in self.snapshot.members
            if member.number not in gone
        ]
        self.line = in_order(members, self.stalled)
        self.removals: list[Removal] = []
        self.land: Candidate | None = None
        self.ruling_out: list[str] = []
        self.positions: dict[int, QueuePosition] = {}

    def decide(self) -> None:
        for member in self.line:
            if (stall := self.stalled.get(member.number)) and stall.until > self.snapshot.now:
                self.positions[member.number] = QueuePosition(
                    member.number, 0, "stalled", run_id=stall.run.id
                )
                self.draft.wake_times.append(stall.until)
        line = [member for member in self.line if member.number not in self.positions]
        self._check_base(bool(self.line or self.snapshot.failed))
        if self.health.red:
            self._look_for_fix(line)
        else:
            self._advance(line)
        if self.snapshot.paused or (self.health.failing and not self.land):
            fixing = {} if self.snapshot.paused or not self.health.red else self.positions
            self.positions = {
                member.number: fixing.get(member.number) or QueuePosition(member.number, 0, "held")
                for member in self.line
            }

    def _chain(self, base: Base, line: Iterable[Member], most: int) -> Chain:
        chain = merge_line(self.evidence, base, line, most)
        self.positions |= chain.skipped
        if base == self.health.base:
            self.removals += chain.removals
        return chain

    def _place(self, trial: Trial, state: Literal["testing", "splitting", "landing"]) -> None:
        """Give the candidate's members this state, unless a shorter candidate has given them one."""
        now, span = self.snapshot.now, self.timetable.span(trial.open)
        lands_at: datetime | None = None
        if span is not None:
            # After a failure, each halving takes another round, and so does the repeat.
            rounds = trial.size.bit_length() if trial.failures else 1
            started = min((run.created_at for run in trial.live.values()), default=now)
            ahead = filter(None, (position.lands_at for position in self.positions.values()))
            lands_at = max([now, started + rounds * span, *ahead])
        for member in trial.prefix.members:
            self.positions.setdefault(
                member.number, QueuePosition(member.number, 0, state, lands_at=lands_at)
            )

    def _land(self, trial: Trial, purpose: Purpose) -> None:
        self.land = self.draft.show(trial, purpose)
        self._place(trial, "landing")

    def _check_base(self, anyone_waits: bool) -> None:
        health, now = self.health, self.snapshot.now
        if not health.failing:
            return
        due = list(health.doubtful)
        for job in health.red if anyone_waits else ():
            if health.recheck_at(job) <= now:
                due.append(job)
            else:
                self.draft.wake_times.append(health.recheck_at(job))
        self.draft.run(judge_base(self.evidence, health, health.failing), "base", due)

    def _advance(self, line: list[Member]) -> None:
        """Land the longest prefix that has passed, or else work on the shortest one that is in doubt."""
        evidence, health = self.evidence, self.health
        base, members = starting_point(evidence, line)
        if base != health.base and (health := health_of(evidence, base)).failing and not self.health.failing:
            base, members, health = self.health.base, line, self.health
        chain = self._chain(base, members, evidence.settings.batch * evidence.settings.parallel)
        if evidence.questions:
            return
        trials = [judge(evidence, health, prefix) for prefix in chain.prefixes]
        passing = [trial for trial in trials if trial.has_passed]
        # A pass on an earlier commit of the branch says nothing of a tip that has failed since.
        if passing and (base == self.health.base or not self.health.failing):
            self._land(passing[-1], "batch")
            trials = trials[passing[-1].size :]
        failed = next((trial for trial in trials if trial.failures), None)
        if failed:
            trials = trials[: trials.index(failed)]
        begun = [trial for trial in trials if trial.begun_at]
        if self.land or self.health.failing:
            for trial in [*begun, *filter(None, [failed])]:
                self.draft.keep(trial, "batch")
                self._place(trial, "testing")
        elif failed and not trials:
            self._confirm(failed, health)
            if base == self.health.base and not self.removals:
                self._test_without(failed.prefix.members[0], line)
        elif failed:
            self._split(failed, trials, begun)
        elif trials:
            self._test(trials, begun, may_stack=base == self.health.base)

    def _next_batch(self, trials: Sequence[Trial]) -> Trial:
        """Choose the next batch among these prefixes, of which the first has one new member."""
        members = [trial.prefix.members[-1] for trial in trials[: self.evidence.settings.batch]]
        first, rules = members[0], self.evidence.rules

        def has_credentials(member: Member) -> bool:
            jobs = [rules[job] for job in self.evidence.with_needs(member.jobs) if job in rules]
            return member.trusted and any(rule.secrets or rule.identity for rule in jobs)

        if first.prioritised_at:  # Nobody else's failure may delay it.
            members = list(takewhile(lambda member: member.prioritised_at, members))
        # An untrusted member would take the secrets from a trusted one's jobs.
        for size in range(2, len(members) + 1):
            if not trials[size - 1].prefix.trusted and any(map(has_credentials, members[:size])):
                members = members[: size - 1]
                break
        return trials[self.costs.batch_size(members) - 1]

    def _test(self, trials: list[Trial], begun: list[Trial], may_stack: bool) -> None:
        draft, settings = self.draft, self.evidence.settings
        # The first member's own run may be about to show that its tree passes, at no cost to the queue.
        if not begun and trials[0].live:
            begun = [trials[0]]
        if not (begun and begun[0].size <= settings.batch):
            begun = [self._next_batch(trials)]
        last, *stacked = begun[: settings.parallel]
        draft.run(last, "batch", draft.first_stage(last))
        self._place(last, "testing")
        for _ in range(settings.parallel - 1):
            if last.size == len(trials):
                break
            trial = stacked.pop(0) if stacked else self._next_batch(trials[last.size :])
            # An untrusted run stops counting for trusted members once the untrusted ones ahead have landed.
            lasts = last.prefix.trusted or not all(one.trusted for one in trial.prefix.members[last.size :])
            chance = self.costs.chance_to_pass(last.prefix.members) if may_stack and lasts else 0
            if not self._speculate(trial, chance):
                break
            last = trial

    def _test_without(self, suspect: Member, line: list[Member]) -> None:
        """While a suspect's failure is confirmed, test the next batch as if it had already left."""
        evidence, others = self.evidence, [member for member in line if member != suspect]
        if evidence.settings.parallel > 1:
            chain = merge_line(evidence, self.health.base, others, evidence.settings.batch)
            trials = [judge(evidence, self.health, prefix) for prefix in chain.prefixes]
            if trials and not any(trial.failures for trial in trials):
                trial = next((trial for trial in trials if trial.begun_at), None) or self._next_batch(trials)
                self._speculate(trial, self.costs.chance_of_guilt)

    def _speculate(self, trial: Trial, chance_of_use: float) -> bool:
        """Test a candidate ahead of its turn, if the chips are spare. Tell whether it is under way."""
        draft, evidence, snapshot = self.draft, self.evidence, self.snapshot
        jobs, tree = draft.first_stage(trial), trial.prefix.tree
        if tree in draft.candidates:  # Another pull request makes the same change.
            return False
        chips = sum(map(self.costs.chips, draft.startable(trial, jobs))) + draft.chips_asked_for()
        has_room = not snapshot.others_wait and (
            snapshot.spare_chips is None or chips <= snapshot.spare_chips
        )
        lost = any(evidence.is_lost(run) for job in trial.open for run in evidence.on(tree, job))
        if has_room and chance_of_use >= WORTH_SPECULATING and not lost:
            draft.run(trial, "speculation", jobs)
        elif trial.begun_at:
            draft.keep(trial, "speculation", only_running=snapshot.others_wait)
        else:
            return False
        self._place(trial, "testing")
        return True

    def _split(self, failed: Trial, shorter: list[Trial], begun: list[Trial]) -> None:
        """Test the front half of a batch that failed, starting with the jobs that failed."""
        evidence = self.evidence
        suspects = [
            trial
            for trial in [*shorter, failed]
            if failed.failures.keys()
            & evidence.with_needs([*trial.prefix.members[-1].jobs, *evidence.checks])
        ] or [*shorter, failed]
        # With one suspect, whoever is ahead of it is tested without it.
        half = (
            suspects[len(suspects) // 2 - 1] if len(suspects) > 1 else shorter[max(0, suspects[0].size - 2)]
        )
        front = begun[0] if begun else half
        telling = [job for job in front.open if job in failed.failures]
        self.draft.run(front, "split", telling or self.draft.first_stage(front))
        for trial in begun[1:]:
            self.draft.keep(trial, "speculation", only_running=self.snapshot.others_wait)
        self.draft.show(failed, "batch")
        self._place(failed, "splitting")

    def _confirm(self, trial: Trial, health: Health) -> None:
        """Find out whether the first member, which failed by itself on the base, is to blame."""
        job = min(trial.failures, key=lambda job: (job not in trial.live, self.costs.chip_hours(job)))
        failures = trial.failures[job]
        on_base = blame.base_pass(self.evidence, health, failures)
        if on_base and blame.is_proven(failures, on_base):
            self.removals.append(blame.removal(self.evidence, trial.prefix.members[0], failures[-1]))
        elif on_base:
            self.draft.run(trial, "repeat", [job])
        else:
            self.draft.keep(trial, "repeat")
            self.draft.run(judge_base(self.evidence, health, [job]), "base", [job])
            self.ruling_out.append(job)
        self._place(trial, "testing")

    def _look_for_fix(self, line: list[Member]) -> None:
        """Try the members on a red base one at a time, likeliest first, and then all of them together."""
        evidence, health = self.evidence, self.health
        hopeful = [
            member
            for member in line
            if member.prioritised_at
            or any(job in member.overridden or evidence.may_affect(job, member.files) for job in health.red)
        ]
        # A fix is written after the break, so it is among the last to join.
        hopeful.sort(key=lambda member: (not member.prioritised_at, -member.ready_at.timestamp()))
        prefixes = [prefix for member in hopeful for prefix in self._chain(health.base, [member], 1).prefixes]
        if evidence.questions:
            return
        together = [prefix.members[0] for prefix in prefixes if not prefix.members[0].alone]
        prefixes += merge_line(evidence, health.base, together, evidence.settings.batch).prefixes[1:][-1:]
        if evidence.questions:
            return
        trials = [judge(evidence, health, prefix) for prefix in prefixes]
        if fix := next((trial for trial in trials if trial.has_passed), None):
            self._land(fix, "fix")
        elif trials := [trial for trial in trials if not self._is_no_fix(trial)]:
            trial = min(trials, key=lambda trial: (not trial.live, bool(trial.failures)))
            telling = [*trial.failures] or [job for job in trial.open if job in health.red]
            self.draft.run(trial, "fix", telling or trial.open)
            self._place(trial, "testing")

    def _is_no_fix(self, trial: Trial) -> bool:
        """Tell whether a candidate failed twice, or once in a test that fails on the base."""
        return any(
            strikes(failures) >= STRIKES
            or (
                job in self.health.red
                and {*failing_tests(failures[-1])} & {*failing_tests(self.health.red[job][-1])}
            )
            for job, failures in trial.failures.items()
        )


def decide_queue(snapshot: QueueSnapshot, rules: Rules) -> QueuePlan:
    """Decide what one queue tests, lands and removes next. The same snapshot always gives the same plan."""
    evidence, removals = Evidence(snapshot, rules), list[Removal]()
    costs = Costs(evidence)
    while True:
        decision = _Decision(evidence, costs, removals)
        decision.decide()
        if evidence.questions:
            return QueuePlan(questions=tuple(evidence.questions))
        if snapshot.paused or not decision.removals:
            break
        removals += decision.removals
    draft, health, paused = decision.draft, decision.health, snapshot.paused
    return QueuePlan(
        candidates=tuple(draft.candidates.values()),
        start=tuple(draft.start),
        cancel=draft.cancelled(),
        land=None if paused else decision.land,
        remove=tuple(removals),
        retest=() if paused else victims(evidence, health),
        base=replace(health.state(evidence, decision.ruling_out), resumes_at=draft.base_resumes_at),
        positions=positions(decision.timetable, decision.line, decision.positions, snapshot.now),
        wake_at=min(draft.wake_times, default=None),
    )
