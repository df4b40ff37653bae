"""The busy week with clashes between pull requests, landed with and without a merge queue."""

import statistics
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from functools import partial

import busy_week_workload as workload
from busy_week import Change, Policy, Week
from busy_week_workload import Push, Story

from bot.config.loader.patterns import matches
from bot.config.rules.schema import Rules
from bot.model.digests import digest
from bot.model.queue.decision import (
    BaseChange,
    Diff,
    Member,
    Merge,
    MergeAnswer,
    QueuePlan,
    QueueRun,
    QueueSnapshot,
)
from bot.model.runs import Rehearsal, RunRequest, RunResult
from bot.model.subjects import QueueCandidate
from bot.policy.branches import runs as branch_policy
from bot.policy.runs.jobs import passed

HOUR = timedelta(hours=1)
REMEMBERED = timedelta(days=3)
"""How far back the runs in a queue's snapshot go."""

Decide = Callable[[QueueSnapshot, Rules], QueuePlan]


def _landing_figures(waits: list[timedelta], red: list[tuple[datetime, datetime]]) -> dict[str, float]:
    minutes, hours, until = [wait.total_seconds() / 60 for wait in waits], 0.0, workload.MONDAY
    for start, end in sorted(red):
        hours += max(timedelta(), end - max(start, until)) / HOUR
        until = max(until, end)
    return {
        "median_to_land": statistics.median(minutes),
        "p90_to_land": statistics.quantiles(minutes, n=10)[-1],
        "red_hours": hours,
    }


class WeekWithoutQueue(Week):
    """Lands at approval. A clash lands unless the later pull request's last run had the earlier in its base.

    The branch is then red until its own run has failed and a fix is pushed. The fix, and the runs that the
    red branch would spoil, are not charged, so the chip-hours are those of `busy_week.py`.
    """

    def __init__(self, policy: Policy, seed: int, pulls: int) -> None:
        super().__init__(policy, seed, pulls)
        self.clashes = workload.clashes(seed, workload.week(seed, pulls))
        self.landed_at: dict[int, datetime] = {}
        self.red: list[tuple[datetime, datetime]] = []

    def land(self, change: Change) -> None:
        super().land(change)
        number = change.story.number
        self.landed_at[number] = self.now
        for pair in self.clashes:
            if number in pair and all(each in self.landed_at for each in pair):
                tested_at = self.runs[change.run_ids[-1]].created_at
                if tested_at < min(self.landed_at[each] for each in pair):
                    found_at = self.now + timedelta(minutes=workload.MINUTES["unit"])
                    self.red.append((self.now, workload.fixed_at(self.seed, found_at, pair)))

    def figures(self) -> dict[str, float]:
        return super().figures() | _landing_figures([timedelta()] * len(self.landed), self.red)


@dataclass(frozen=True)
class Content:
    """What one commit of a pull request holds."""

    number: int
    change: int
    path: str
    faults: frozenset[int] = frozenset()
    """Which of its changes put in a fault that only a TPU shows, and that is still there."""
    adapted_to: frozenset[int] = frozenset()
    """The pull requests that it no longer clashes with."""


class WeekWithQueue(Week):
    """Lands through a queue. A fault that only a TPU shows stays in a pull request until a TPU run finds it.

    The next push then mends it. If none was planned, the author makes one, and it is reviewed again.
    """

    def __init__(self, policy: Policy, seed: int, pulls: int, decide: Decide, two_steps: bool) -> None:
        super().__init__(policy, seed, pulls)
        self.decide, self.two_steps = decide, two_steps
        self.clashes = workload.clashes(seed, workload.week(seed, pulls))
        self.contents: dict[str, Content] = {}
        self.holds: dict[str, frozenset[Content]] = {"start": frozenset()}
        self.history = [BaseChange(self.repo.default_commit, "start")]
        self.members: dict[int, Member] = {}
        self.seen: dict[str, QueueRun] = {}
        self.merges: dict[Merge, MergeAnswer] = {}
        self.diffs: dict[Diff, tuple[str, ...] | None] = {}
        self.found: set[tuple[int, int]] = set()
        self.met: set[tuple[int, int]] = set()
        self.approved_at: dict[int, datetime] = {}
        self.to_land: list[timedelta] = []
        self.red: list[tuple[datetime, datetime]] = []
        self.counts = Counter[str]()

    def tree_with(self, tree: str, *commits: str) -> str:
        contents = self.holds[tree] | {self.contents[commit] for commit in commits}
        parts = sorted((c.number, c.change, sorted(c.faults), sorted(c.adapted_to)) for c in contents)
        self.holds[name := digest(parts)] = contents
        return name

    def merged(self, change: Change) -> str:
        return self.tree_with(self.history[-1].tree, change.pull.head)

    def clashes_in(self, tree: str) -> list[tuple[int, int]]:
        there = {content.number: content for content in self.holds[tree]}
        return [
            (a, b)
            for a, b in self.clashes
            if a in there and b in there and b not in there[a].adapted_to and a not in there[b].adapted_to
        ]

    def faults_in(self, tree: str) -> list[str]:
        """Name the tests that fail on a tree: one for each faulty pull request, and one for each clash."""
        faulty = sorted(f"test_{content.number}" for content in self.holds[tree] if content.faults)
        return faulty + [f"test_{a}_with_{b}" for a, b in self.clashes_in(tree)]

    def broken_tests(self, id: str) -> list[str]:
        return self.faults_in(self.trials[id].tree)

    def push(self, story: Story, push: Push) -> None:
        number, index = story.number, story.pushes.index(push)
        content = self.contents.get(f"{number:020x}{index - 1:020x}")
        if not (content and content.change == push.change):
            faults = (
                {fault for fault in content.faults if (number, fault) not in self.found} if content else set()
            )
            if push.faulty and not push.seen_in_rehearsal and story.path.endswith(".py"):
                faults.add(push.change)
            adapted_to = frozenset(other for one, other in self.met if one == number)
            content = Content(number, push.change, story.path, frozenset(faults), adapted_to)
        self.contents[f"{number:020x}{index:020x}"] = content
        super().push(story, push)

    def show_failure(self, change: Change, tree: str) -> None:
        """The author learns what is wrong with a tree that ends in their commit, and mends it."""
        story, number, last = change.story, change.story.number, change.story.pushes[-1]
        self.found |= {(number, fault) for fault in self.contents[change.pull.head].faults}
        self.met |= {(number, sum(pair) - number) for pair in self.clashes_in(tree) if number in pair}
        if all(push.change == change.push.change for push in story.pushes if push.at > change.push.at):
            at = max(workload.fixed_at(self.seed, self.now, number, len(story.pushes)), last.at + HOUR / 60)
            fix = Push(at, len(story.pushes), draft=False, asked=False, faulty=False, seen_in_rehearsal=False)
            change.story, change.passed_at = replace(story, pushes=(*story.pushes, fix)), None
            self.at(at, partial(self.push, change.story, fix))
            self.counts["extra_pushes"] += 1

    def is_rehearsal_only(self, request: RunRequest) -> bool:
        """With two steps, a push takes chips only if it is a draft that someone asked to test."""
        push = self.pushes[request.commit] if request.trigger == "pull_request" else None
        return bool(self.two_steps and push and not (push.draft and push.asked))

    def ask(self, request: RunRequest, change: Change | None) -> None:
        if request.trigger != "queue" and request.job != "nightly" and not self.is_rehearsal_only(request):
            tree = self.merged(change) if change else self.trees[request.commit]
            heads = ((change.story.number, request.commit),) if change else ()
            self.watch(request, tree, request.base_commit, heads)
        super().ask(request, change)

    def watch(self, request: RunRequest, tree: str, base: str, heads: tuple[tuple[int, str], ...]) -> None:
        """Put a run into the queue's snapshots."""
        run = QueueRun(request.id, request.job, request.definition, tree, base, heads, self.now)
        self.seen[request.id] = replace(run, trusted=request.trusted, by_queue=request.trigger == "queue")

    def start(self, id: str) -> None:
        super().start(id)
        if id in self.seen:
            self.seen[id] = replace(self.seen[id], state="running")

    def rehearsed(self, id: str, well: bool) -> None:
        if well and self.is_rehearsal_only(self.runs[id].request):
            self.by_tree[self.trials[id].tree].remove(id)  # It is no pass to reuse.
            self.end(id, RunResult("success", ran_on="cpu", rehearsal=Rehearsal(True)))
        else:
            super().rehearsed(id, well)

    def end(self, id: str, result: RunResult) -> None:
        if (run := self.runs[id]).result:
            return
        super().end(id, result)
        if run.pull and result.ran_on == "tpu" and not passed(self.runs[id]) and self.broken_tests(id):
            self.show_failure(self.changes[run.pull], self.trials[id].tree)
        if id in self.seen:
            stopped = result.conclusion == "cancelled"
            self.seen[id] = replace(
                self.seen[id],
                state="done",
                result=result,
                ended_at=self.now,
                cancelled=stopped,
                repeatable=bool(self.trials[id].reuse_key),
            )
            if self.members or not run.pull:
                self.at(self.now, self.turn)

    def land(self, change: Change) -> None:
        """The pull request is approved, so it joins the queue."""
        story, rules = change.story, self.rules.all_jobs
        jobs = tuple(name for name, rule in rules.items() if matches(rule.when.paths or (), story.path))
        trusted = not workload.is_outsider(story.author)
        self.members[story.number] = Member(
            story.number, change.pull.head, self.now, jobs, (story.path,), trusted
        )
        self.approved_at.setdefault(story.number, self.now)
        self.turn()

    def plan(self) -> QueuePlan:
        tickets = [ticket for ticket in self.tickets.values() if ticket.chips]
        heads = {member.head for member in self.members.values()}
        heads |= {change.head for change in self.history[-10:] if change.head}
        snapshot = QueueSnapshot(
            self.now,
            self.history[-1].commit,
            self.history[-1].tree,
            tuple(self.members.values()),
            tuple(
                run
                for run in self.seen.values()
                if (
                    self.now - run.created_at < REMEMBERED
                    if run.by_queue or not run.heads
                    else run.heads[0] in heads
                )
            ),
            tuple(self.history),
            spare_chips=workload.CHIPS - sum(ticket.chips for ticket in tickets if ticket.admitted_at),
            others_wait=any(
                not t.admitted_at and self.runs[t.id].request.trigger != "queue" for t in tickets
            ),
            merges=self.merges,
            diffs=self.diffs,
        )
        while (plan := self.decide(snapshot, self.rules)).questions:
            for question in plan.questions:
                if isinstance(question, Merge):
                    self.merges[question] = MergeAnswer(
                        self.tree_with(self.trees[question.base], *question.commits)
                    )
                else:
                    self.diffs[question] = tuple(
                        {c.path for c in self.holds[question.old] ^ self.holds[question.new]}
                    )
        return plan

    def turn(self) -> None:
        plan = self.plan()
        for id in plan.cancel:
            self.end(id, RunResult("cancelled"))
        for wanted in plan.start:
            its, rule = wanted.candidate, self.rules.all_jobs[wanted.job]
            self.trees[its.tree] = its.tree  # The tree's name stands for the merge commit too.
            request = rule.run_request(
                wanted.key,
                wanted.job,
                QueueCandidate(),
                commit=its.tree,
                base="main",
                base_commit=its.base,
                trusted=its.trusted,
                needs=(),
            )
            self.watch(request, its.tree, its.base, its.heads)
            self.ask(request, None)
            self.counts[f"runs_{its.purpose}"] += 1
        for removal in plan.remove:
            self.throw_out(removal.number, self.seen[removal.run_id].tree)
        if plan.land:
            for number in plan.land.numbers:
                self.merge(self.changes[number])
            # As in the server, only a batch's last commit gets the jobs that run after landing.
            for request in branch_policy.after_landing(self.repo, self.rules.all_jobs, ()):
                self.ask(request, None)
        if again_at := self.now if plan.land or plan.remove else plan.wake_at:
            self.at(again_at, self.turn)

    def throw_out(self, number: int, tree: str) -> None:
        del self.members[number]
        if self.faults_in(tree):
            self.counts["thrown_out"] += 1
            self.show_failure(self.changes[number], tree)
        else:
            self.counts["innocent_thrown_out"] += 1
            self.at(self.now + workload.RETEST_AFTER, partial(self.land, self.changes[number]))

    def merge(self, change: Change) -> None:
        number, tree = change.story.number, self.merged(change)
        commit = f"{number:020x}{'f' * 20}"
        self.trees[commit], self.repo = tree, replace(self.repo, default_commit=commit)
        self.history.append(BaseChange(commit, tree, self.members.pop(number).head, (change.story.path,)))
        self.landed.append(commit)
        self.to_land.append(self.now - self.approved_at[number])
        if self.faults_in(tree):
            self.red.append((self.now, workload.fixed_at(self.seed, self.now, commit)))

    def figures(self) -> dict[str, float]:
        assert not self.members, "the queue did not drain"
        extra = {"chip_hours_queue": self.spent["queue"], **self.counts}
        return super().figures() | _landing_figures(self.to_land, self.red) | extra
