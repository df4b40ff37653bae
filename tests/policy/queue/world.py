"""A branch, its queue and its machines in memory, to drive `decide_queue`.

A tree is a set of changes, and each change is named for the one file that it writes. `src/a.py#2` writes the
same file as `src/a.py`, so the two conflict.
"""

import json
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cache

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.model.queue.decision import BaseChange, Diff, Member, MergeAnswer, QueueRun, QueueSnapshot
from bot.model.runs import FailedTest, RunResult
from bot.policy.queue import decide_queue
from bot.policy.queue.evidence import Evidence

START = datetime(2026, 1, 5, 9, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
UNIT = {"unit": {"accelerator": "v6e-8"}}
PASS = RunResult("success", ran_on="tpu")
PREEMPTED = RunResult("failure", "preempted", infrastructure=True)


def failure(*tests, **more):
    failed = tuple(FailedTest(name, "") for name in tests)
    return RunResult("failure", ran_on="tpu", failed_tests=failed, **more)


@cache
def _rules(text):
    return build_rules(RuleFiles("rules.yaml", text.encode()))


def rules_of(jobs, **queue):
    jobs = {name: {"run": "pytest", **keys} for name, keys in jobs.items()}
    return _rules(
        json.dumps({"version": 1, "jobs": jobs, "land": {"via": "squash", "queue": {"parallel": 1} | queue}})
    )


def changes_in(tree):
    return set(tree.split())


def with_change(tree, change):
    """A change that begins with `-` undoes the one that it names."""
    changes = changes_in(tree) - {change[1:]} if change[0] == "-" else changes_in(tree) | {change}
    return " ".join(sorted(changes))


def file_of(change):
    return change.lstrip("-").partition("#")[0]


class World:
    def __init__(self, jobs=UNIT, faults=(), **queue):
        """Each fault is a set of changes that fail every job when they meet."""
        self.rules, self.faults = rules_of(jobs, **queue), [set(fault) for fault in faults]
        self.now, self.facts, self.repeatable = START, {}, True
        self.history = [BaseChange("c0", "README")]
        self.members, self.runs, self.changes = {}, {}, {}
        self.merges, self.diffs = {}, {}
        self.landed, self.removed, self.started = [], [], []

    @property
    def tip(self):
        return self.history[-1]

    def join(self, number, change=None, **more):
        change = change or f"src/{number}.py"
        commit = f"{number}:{change}"
        self.changes[commit], self.now = change, self.now + timedelta(seconds=1)
        member = Member(number, commit, self.now, files=(file_of(change),), forked_at=self.tip.commit)
        evidence = Evidence(QueueSnapshot(self.now, "", ""), self.rules)
        jobs = [name for name, rule in self.rules.all_jobs.items() if rule.required]
        jobs = tuple(name for name in jobs if evidence.may_affect(name, member.files))
        self.members[number] = replace(member, **{"jobs": jobs} | more)
        return self

    def join_all(self, *numbers):
        for number in numbers:
            self.join(number)
        return self

    def push(self, change, head=None, internal=False):
        tree = with_change(self.tip.tree, change)
        self.history.append(BaseChange(f"c{len(self.history)}", tree, head, (file_of(change),), internal))

    def add_run(self, id, job, tree, base, heads, **more):
        rule = self.rules.all_jobs.get(job)
        trigger = "queue" if more.get("by_queue", True) else "pull_request" if heads else "landed"
        definition = (
            rule.for_trigger(trigger).model_dump_json(by_alias=True, exclude_defaults=True) if rule else ""
        )
        assert id not in self.runs, "a key was used twice"
        self.runs[id] = QueueRun(
            id, job, definition, tree, base, heads, self.now, "running", repeatable=self.repeatable, **more
        )

    def ran(self, number=None, result=PASS, job="unit", **more):
        """Record a pull request's own run or, without a number, a `landed` run of the tip."""
        id, heads = f"own-{len(self.runs)}", (self.members[number].head,) if number else ()
        tree = with_change(self.tip.tree, self.changes[heads[0][1]]) if number else self.tip.tree
        self.add_run(id, job, tree, self.tip.commit, heads, by_queue=False, **more)
        if result:
            self.now += MINUTE
            self.end(id, result)
        return id

    def _answer(self, question):
        if isinstance(question, Diff):
            self.diffs[question] = tuple(map(file_of, changes_in(question.old) ^ changes_in(question.new)))
            return
        tree = next(change.tree for change in self.history if change.commit == question.base)
        for commit in question.commits:
            before, tree = tree, with_change(tree, self.changes[commit])
        files = [file_of(change) for change in changes_in(tree) - changes_in(before)]
        conflicts = tuple(file for file in files if file in map(file_of, changes_in(before)))
        self.merges[question] = MergeAnswer(None if conflicts else tree, conflicts)

    def plan(self):
        members, runs = tuple(self.members.values()), tuple(self.runs.values())
        snapshot = QueueSnapshot(self.now, self.tip.commit, self.tip.tree, members, runs, tuple(self.history))
        snapshot = replace(snapshot, merges=self.merges, diffs=self.diffs, **self.facts)
        while (plan := decide_queue(snapshot, self.rules)).questions:
            for question in plan.questions:
                self._answer(question)
        return plan

    def carry_out(self, plan):
        for id in plan.cancel:
            self.runs[id] = replace(self.runs[id], cancelled=True)
            self.end(id, RunResult("cancelled"))
        for wanted in plan.start:
            its = wanted.candidate
            self.add_run(wanted.key, wanted.job, its.tree, its.base, its.heads, trusted=its.trusted)
            self.started.append(wanted)
        for removal in plan.remove:
            self.removed.append(removal)
            del self.members[removal.number]
        for number, commit in plan.land.heads if plan.land else ():
            self.push(self.changes[commit], self.members.pop(number).head)
            self.landed.append(number)

    def step(self):
        """Decide and act until nothing more lands. Return the last plan."""
        while True:
            self.carry_out(plan := self.plan())
            if not plan.land:
                return plan

    @property
    def live(self):
        return [run for run in self.runs.values() if not run.result]

    def broken_by(self, tree):
        return [fault for fault in self.faults if fault <= changes_in(tree)]

    def end(self, id, result=None):
        """End a run, by default with what its tree deserves."""
        tests = ["+".join(sorted(fault)) for fault in self.broken_by(self.runs[id].tree)]
        result = result or (failure(*tests) if tests else PASS)
        self.runs[id] = replace(self.runs[id], state="done", result=result, ended_at=self.now)

    def finish(self, *results):
        """End the live runs 20 minutes from now, the first of them with these results, and act on that."""
        self.now += 20 * MINUTE
        for index, run in enumerate(self.live):
            self.end(run.id, results[index] if index < len(results) else None)
        return self.step()

    def settle(self):
        plan = self.step()
        for _ in range(100):
            if not self.live:
                return plan
            plan = self.finish()
        raise AssertionError("the queue keeps starting runs")

    @property
    def story(self):
        """The runs that the queue started, as `purpose members`, with the job unless it is `unit`."""
        return [
            " ".join([each.candidate.purpose, *map(str, each.candidate.numbers), each.job]).removesuffix(
                " unit"
            )
            for each in self.started
        ]

    @property
    def states(self):
        return {position.number: position.state for position in self.plan().positions}
