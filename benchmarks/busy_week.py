"""A seeded busy week on one pool of TPUs: chip-hours and waits, for Pullwright and for two baselines.

Pullwright's side is the product's own code: `decide` starts and stops a pull request's runs, `branch_plan`
those of the default branch, `pass_to_reuse` reuses, and `schedule` admits. GitHub, git and the machines are
simulated. The assumptions are in `busy_week_workload.py`.
"""

import argparse
import heapq
import itertools
import json
import statistics
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from datetime import datetime, timedelta
from functools import partial

import busy_week_workload as workload
from busy_week_workload import MONDAY, Push, Story

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.config.server.schema import ServerConfig
from bot.jobs.inputs.fingerprint import fingerprint_of
from bot.jobs.inputs.placement import assign
from bot.model.people import Account, Role
from bot.model.pulls import ChangedFile, Event, Pull, Repo
from bot.model.records import Records
from bot.model.runs import FailedTest, Rehearsal, Run, RunRequest, RunResult
from bot.model.scheduling import Capacity, PoolRequest, RunFingerprint, Usage, chip_hours
from bot.model.snapshot import Snapshot
from bot.policy.branches import runs as branch_policy
from bot.policy.decide import decide
from bot.policy.runs import reuse, scheduler
from bot.policy.runs.budgets import BudgetTracker
from bot.policy.runs.jobs import passed

MAINTAINER = Account(1001, "maintainer")
POOL = {"runner": "kubernetes", "accelerators": ["v6e"], "repos": ["*"], "image": "ci@sha256:" + "0" * 64}
SERVER = ServerConfig.model_validate({"version": 1, "pools": {"tpu": POOL | {"chips": workload.CHIPS}}})
CAPACITIES = {"tpu": Capacity(workload.CHIPS, workload.CHIPS), "cpu": Capacity(workload.CPU_SLOTS)}


@dataclass(frozen=True)
class Policy:
    name: str
    ours: bool = True
    """Otherwise drafts run too, and the oldest run that fits starts first."""
    cancels: bool = True
    reuses: bool = False
    rehearses: bool = False
    queue: dict[str, int] = field(default_factory=dict)
    """The keys of `land.queue`, for `merge_queue.py`."""


POLICIES = (
    Policy("Run every push", ours=False, cancels=False),
    Policy("Run every push, cancel superseded runs", ours=False),
    Policy("Pullwright: drafts wait, fair queue"),
    Policy("Pullwright, with reuse", reuses=True),
    Policy("Pullwright, with reuse and rehearsal", reuses=True, rehearses=True),
)


@dataclass
class Change:
    story: Story
    pull: Pull
    push: Push
    records: Records
    run_ids: list[str] = field(default_factory=list)
    passed_at: datetime | None = None


class Week:
    def __init__(self, policy: Policy, seed: int, pulls: int) -> None:
        self.policy, self.seed, self.now = policy, seed, MONDAY
        jobs = {
            name: {"run": "pytest", "rehearse": policy.rehearses and name != "nightly", **keys}
            for name, keys in workload.JOBS.items()
        }
        file = {"version": 1, "jobs": jobs, "land": {"queue": policy.queue}}
        self.rules = build_rules(RuleFiles("rules.yaml", json.dumps(file).encode()))
        self.repo = Repo(1, "acme/library", default_branch="main", default_commit="0" * 40)
        self.trees, self.landed = {self.repo.default_commit: "start"}, list[str]()
        self.changes: dict[int, Change] = {}
        self.pushes: dict[str, Push] = {}
        self.runs: dict[str, Run] = {}
        self.trials: dict[str, RunFingerprint] = {}
        self.by_tree: defaultdict[str, list[str]] = defaultdict(list)
        self.tickets: dict[str, PoolRequest] = {}
        self.usage: list[tuple[datetime, Usage]] = []
        self.spent: defaultdict[str, float] = defaultdict(float)
        self.waits: list[tuple[int, float]] = []
        self.marks: dict[str, datetime] = {}
        self.events: list[tuple[datetime, int, Callable[[], None]]] = []
        self.serials = itertools.count()
        for story in workload.week(seed, pulls):
            for push in story.pushes:
                self.at(push.at, partial(self.push, story, push))
        for hour in range(7 * 24):
            self.at(MONDAY + timedelta(hours=hour), self.tick)

    def at(self, time: datetime, action: Callable[[], None]) -> None:
        heapq.heappush(self.events, (time, next(self.serials), action))

    def play(self) -> "Week":
        while self.events:
            self.now, _, action = heapq.heappop(self.events)
            action()
            self.admit()
        return self

    def tick(self) -> None:
        live = [self.runs[id] for id in self.tickets]
        timetable = branch_policy.on_schedule(self.repo, self.rules.all_jobs, self.marks, live, self.now)
        self.marks = timetable.marks
        for request in timetable.requests:
            self.ask(request, None)

    def push(self, story: Story, push: Push) -> None:
        head = f"{story.number:020x}{story.pushes.index(push):020x}"
        self.pushes[head] = push
        author, files = Account(story.author, f"author-{story.author}"), (ChangedFile(story.path, 10),)
        pull = Pull(story.number, author, "main", "", head, self.now, self.now, files=files)
        change = self.changes.setdefault(story.number, Change(story, pull, push, Records(MONDAY, self.now)))
        change.pull, change.push = replace(pull, draft=push.draft and self.policy.ours), push
        change.records = replace(change.records, head_seen_at=self.now)
        # An outsider's commit is granted at once, so that waiting for a grant counts as no saving.
        asked = push.asked if change.pull.draft else workload.is_outsider(story.author)
        self.look(change, f"/ok-to-test {head}" if asked else None)

    def look(self, change: Change, command: str | None = None) -> None:
        said = (Event(f"act-{next(self.serials)}", "comment", self.now, MAINTAINER, command or ""),)
        pull = replace(change.pull, base_commit=self.repo.default_commit, timeline=said)
        records = replace(change.records, runs=tuple(self.runs[id] for id in change.run_ids))
        snapshot = Snapshot(self.now, "pullwright[bot]", self.repo, pull, records)
        while (plan := decide(snapshot, self.rules)).questions:
            for question in plan.questions:
                outsider = question.account and workload.is_outsider(question.account.id)
                role = Role.READ if outsider else Role.WRITE
                snapshot.answers[question.key] = role if question.kind == "role" else (change.story.path,)
        entries = plan.entries
        change.records = replace(
            records, grants=records.grants + entries.grants, rulings=records.rulings + entries.rulings
        )
        for id, reason in entries.cancels if self.policy.cancels else ():
            self.runs[id] = replace(self.runs[id], cancelled=reason)
            self.end(id, RunResult("cancelled"))
        for request in entries.runs:
            change.run_ids.append(request.id)
            self.ask(request, change)
        green = all(gate.state == "passed" for gate in plan.gates)
        if green and change.push == change.story.pushes[-1] and not change.passed_at:
            change.passed_at = self.now
            if change.story.lands_after:
                self.at(self.now + change.story.lands_after, partial(self.land, change))

    def merged(self, change: Change) -> str:
        return f"{self.repo.default_commit} with {change.story.number}.{change.push.change}"

    def land(self, change: Change) -> None:
        commit = f"{change.story.number:020x}{'f' * 20}"
        self.trees[commit] = self.merged(change)
        self.repo = replace(self.repo, default_commit=commit)
        self.landed.append(commit)
        for request in branch_policy.after_landing(self.repo, self.rules.all_jobs, ()):
            self.ask(request, None)

    def ask(self, request: RunRequest, change: Change | None) -> None:
        id, rule = request.id, self.rules.all_jobs[request.job]
        self.runs[id] = Run(request, self.repo.id, change and change.story.number, "queued", self.now)
        tree = self.merged(change) if change else self.trees[request.commit]
        self.trials[id] = fingerprint_of(
            request, assign(SERVER, self.repo.name, rule, request.trusted), tree, []
        )
        self.by_tree[tree].append(id)
        if not self.reuse(id):
            self.get_in_line(id, rule.rehearse)

    def get_in_line(self, id: str, rehearsal: bool) -> None:
        run = self.runs[id]
        rule, author = self.rules.all_jobs[run.request.job], run.request.author
        pool, chips = ("cpu", 0) if rehearsal else ("tpu", assign(SERVER, self.repo.name, rule, True).chips)
        self.tickets[id] = PoolRequest(
            id, pool, chips, rule.timeout, self.repo.id, self.repo.name, author and author.id, run.created_at
        )

    def reuse(self, id: str) -> bool:
        trial = self.trials[id]
        earlier = [(self.trials[other], self.runs[other]) for other in self.by_tree[trial.tree]]
        lasts = SERVER.reuse_for if self.policy.reuses else timedelta()
        if source := reuse.pass_to_reuse(self.runs[id], trial, earlier, lasts, self.now):
            self.end(id, reuse.reused(source))
        return source is not None

    def oldest_that_fit(self) -> list[str]:
        free, chosen = workload.CHIPS - sum(t.chips for t in self.tickets.values() if t.admitted_at), []
        for ticket in self.tickets.values():
            if not ticket.admitted_at and ticket.chips <= free:
                free, chosen = free - ticket.chips, [*chosen, ticket.id]
        return chosen

    def admit(self) -> None:
        while any(not ticket.admitted_at for ticket in self.tickets.values()):
            self.usage = [(at, usage) for at, usage in self.usage if self.now - at <= scheduler.MEMORY]
            recent, tickets = [usage for _, usage in self.usage], list(self.tickets.values())
            chosen = (
                scheduler.schedule(
                    tickets, CAPACITIES, recent, BudgetTracker((), {}, self.now), self.now
                ).start
                if self.policy.ours
                else self.oldest_that_fit()
            )
            if not chosen:
                return
            for id in chosen:
                if not self.reuse(id):
                    self.start(id)
        assert sum(ticket.chips for ticket in self.tickets.values()) <= workload.CHIPS

    def start(self, id: str) -> None:
        ticket = self.tickets[id] = replace(self.tickets[id], admitted_at=self.now)
        request = self.runs[id].request
        push = self.pushes.get(request.commit)
        if ticket.pool == "cpu":
            takes, _ = workload.luck(self.seed, "rehearsal", id)
            self.at(self.now + takes, partial(self.rehearsed, id, not (push and push.seen_in_rehearsal)))
            return
        self.waits.append((ticket.chips, (self.now - ticket.since).total_seconds() / 60))
        takes, unlucky = workload.luck(self.seed, request.job, id)
        faulty = self.broken_tests(id)
        tests = tuple(FailedTest(name, "") for name in [*faulty, *["test_flaky"] * unlucky])
        result = RunResult("failure" if tests else "success", ran_on="tpu", failed_tests=tests)
        self.at(self.now + min(takes, ticket.timeout), partial(self.end, id, result))
        if unlucky and not faulty and (pull := self.runs[id].pull):
            self.at(self.now + takes + workload.RETEST_AFTER, partial(self.retest, pull, request.commit))

    def broken_tests(self, id: str) -> list[str]:
        push = self.pushes.get(self.runs[id].request.commit)
        return ["test_faulty"] if push and push.faulty else []

    def retest(self, pull: int, commit: str) -> None:
        if self.changes[pull].pull.head == commit:
            self.look(self.changes[pull], f"/retest {commit}")

    def rehearsed(self, id: str, well: bool) -> None:
        if id in self.tickets and well:
            self.get_in_line(id, rehearsal=False)
        else:
            self.end(id, RunResult("failure", ran_on="cpu", rehearsal=Rehearsal(False)))

    def end(self, id: str, result: RunResult) -> None:
        if (run := self.runs[id]).result:
            return
        self.runs[id] = replace(run, state="done", result=result, ended_at=self.now)
        if (ticket := self.tickets.pop(id, None)) and ticket.admitted_at and ticket.chips:
            cost = chip_hours(ticket.chips, self.now - ticket.admitted_at)
            self.spent[run.request.trigger] += cost
            usage = Usage("tpu", run.repo_id, ticket.repo, ticket.author_id, cost, cost, ticket.admitted_at)
            self.usage.append((self.now, usage))
        if run.pull:
            self.at(self.now, partial(self.look, self.changes[run.pull]))

    def figures(self) -> dict[str, float]:
        verdicts = [run for run in self.runs.values() if run.result and run.result.conclusion != "cancelled"]
        tested = {run.request.commit for run in verdicts if run.request.trigger == "landed"}
        green = [(c.passed_at - c.push.at).total_seconds() / 60 for c in self.changes.values() if c.passed_at]
        waits = [minutes for _, minutes in self.waits]
        return {
            "chip_hours": sum(self.spent.values()),
            **{
                f"chip_hours_{trigger}": self.spent[trigger]
                for trigger in ("pull_request", "landed", "schedule")
            },
            "median_wait": statistics.median(waits),
            "p95_wait": statistics.quantiles(waits, n=20)[-1],
            "longest_large_wait": max(minutes for chips, minutes in self.waits if chips >= 32),
            "median_to_green": statistics.median(green),
            "reused": sum(bool(passed(run) and run.result and run.result.reused) for run in verdicts),
            "landed": len(self.landed),
            "landed_tested": len(tested & set(self.landed)),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=5, help="how many weeks to average, from seed 1")
    parser.add_argument("--pulls", type=int, default=workload.PULLS, help="pull requests in a week")
    parser.add_argument("--json", action="store_true", help="print every week's figures")
    options = parser.parse_args()
    weeks = {
        policy.name: [
            Week(policy, seed, options.pulls).play().figures() for seed in range(1, options.seeds + 1)
        ]
        for policy in POLICIES
    }
    if options.json:
        print(json.dumps(weeks, indent=2))
        return
    baseline = weeks[POLICIES[1].name]
    for name, each in weeks.items():
        ratios = [
            ours["chip_hours"] / theirs["chip_hours"] for ours, theirs in zip(each, baseline, strict=True)
        ]
        spread = f"{statistics.mean(ratios):.0%} ({min(ratios):.0%} to {max(ratios):.0%})"
        print(f"{name}: {spread} of the second baseline's chip-hours")
        for key in each[0]:
            print(f"  {key:24}{statistics.mean(week[key] for week in each):9.1f}")
    print("Waits are minutes from asking for a run until it has chips, with any rehearsal. The aim is 50%.")


if __name__ == "__main__":
    main()
