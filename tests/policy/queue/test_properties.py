"""Seeded stories: only tested trees land, nobody innocent is thrown out, and the queue always moves."""

import random
from collections import Counter
from dataclasses import replace

import pytest

from tests.policy.queue.world import (
    MINUTE,
    PREEMPTED,
    World,
    changes_in,
    failure,
    file_of,
    rules_of,
    with_change,
)

JOBS = {
    "build": {"required": False},
    "unit": {"accelerator": "v6e-8", "when": {"paths": ["src/**", "kernels/**"]}},
    "slice": {"accelerator": "v6e-32", "needs": ["build"], "when": {"paths": ["kernels/**"]}},
}
SHARED = "docs/changelog.md"
NAMED = {"unit": ("src/", "kernels/"), "slice": ("kernels/",)}


class Story(World):
    """Checks each plan against the truth, which the queue cannot see, before carrying it out."""

    def __init__(self, seed):
        self.dice = dice = random.Random(seed)
        super().__init__(JOBS)
        self.checks, self.mirrored = dice.choice([[], ["lint"]]), dice.random() < 0.4
        self.repeatable = dice.random() < 0.5
        self.new_rules()
        self.flaked, self.serial, self.seen = set(), 0, Counter()

    def new_rules(self):
        self.rules = rules_of(
            JOBS, batch=self.dice.choice([1, 3, 6]), parallel=self.dice.choice([1, 2, 3]), checks=self.checks
        )

    def new_change(self):
        self.serial += 1
        return f"{self.dice.choice(['src', 'src', 'kernels', 'docs'])}/{self.serial}.py"

    def open_pull(self):
        dice, change = self.dice, self.new_change()
        others = [each for each in self.changes.values() if not each.startswith(("docs", "-"))][-5:]
        kind = dice.choices(["good", "faulty", "clash", "conflict", "same"], [10, 2, 2, 1, 1])[0]
        if kind == "faulty" and not change.startswith("docs"):
            self.faults.append({change})
        elif kind == "clash" and others and not change.startswith("docs"):
            self.faults.append({change, dice.choice(others)})
        elif kind in ("conflict", "same") and others:
            change = dice.choice(others) + (f"#{self.serial}" if kind == "conflict" else "")
        number, trusted = self.serial, dice.random() < 0.8
        self.join(number, change, trusted=trusted, alone=dice.random() < 0.05)
        if dice.random() < 0.5:
            self.members[number] = replace(self.members[number], files=(file_of(change), SHARED))
        if kind == "good" and dice.random() < 0.5 and not self.broken_by(self.tip.tree):
            for job in self.members[number].jobs:
                self.ran(number, job=job, trusted=trusted)

    def push_from_outside(self):
        change = self.new_change()
        if self.dice.random() < 0.3 and change.startswith("src") and not self.broken_by(self.tip.tree):
            self.faults.append({change})
        elif self.dice.random() < 0.5:
            change = f"{SHARED}#{self.serial}"
        self.push(change, internal=self.mirrored and self.dice.random() < 0.8)

    def send_fix(self):
        for fault in self.broken_by(self.tip.tree):
            self.serial += 1
            self.join(self.serial, f"-{min(fault)}")

    def touch_a_member(self):
        if self.members:
            number = self.dice.choice(sorted(self.members))
            member = self.members.pop(number)
            if (act := self.dice.choice(["hold", "push", "prioritise"])) == "push":
                self.join(number, self.new_change())
            elif act == "prioritise":
                self.members[number] = replace(member, prioritised_at=self.now)

    def change_the_pool(self):
        dice = self.dice
        self.facts = {"spare_chips": dice.choice([0, 16, None]), "others_wait": dice.random() < 0.3}
        self.facts["paused"] = dice.random() < 0.15

    def end_a_run(self):
        """A run may be preempted any number of times, but a job fails by chance only once on a tree."""
        if not self.live:
            return
        run, luck = self.dice.choice(self.live), self.dice.random()
        if luck < 0.15:
            self.end(run.id, PREEMPTED)
        elif luck < 0.25 and (run.tree, run.job) not in self.flaked:
            self.flaked.add((run.tree, run.job))
            self.end(run.id, failure("test_flaky"))
        else:
            self.end(run.id)

    def tree_of(self, commit):
        return next(change.tree for change in self.history if change.commit == commit)

    def check_landing(self, candidate):
        members = [self.members[number] for number in candidate.numbers]
        assert tuple(member.head for member in members) == candidate.heads
        assert len(members) == 1 or not any(member.alone for member in members)
        since = self.history[int(candidate.base[1:]) + 1 :]
        files = {file for member in members for file in member.files}
        assert all(change.internal and files.isdisjoint(change.files) for change in since)
        tree = self.tree_of(candidate.base)
        for member in members:
            tree = with_change(tree, self.changes[member.commit])
        assert tree == candidate.tree
        for job in {*self.checks, *(job for member in members for job in member.jobs)}:
            assert any(
                (run.job, run.result and run.result.conclusion) == (job, "success")
                and (run.trusted or not all(member.trusted for member in members))
                and not any(
                    each.startswith(NAMED.get(job, "")) for each in changes_in(run.tree) ^ changes_in(tree)
                )
                for run in self.runs.values()
            ), f"{job} has not passed on {tree}"
            assert not self.broken_by(tree) or job == "slice"
        self.seen.update([candidate.purpose + " landed", *["old base"] * bool(since)])

    def check_removal(self, removal):
        change = self.changes[removal.commit]
        if removal.reason == "failed":
            run = self.runs[removal.run_id]
            base = next(each.tree for each in self.history if with_change(each.tree, change) == run.tree)
            assert self.broken_by(run.tree) and not self.broken_by(base), f"{change} is innocent"
        elif removal.reason == "empty":
            assert with_change(self.tip.tree, change) == self.tip.tree
        else:
            assert removal.files[0] in {
                each.partition("#")[0] for each in changes_in(self.tip.tree) - {change}
            }
        self.seen[removal.reason] += 1

    def carry_out(self, plan):
        if self.facts.get("paused"):
            assert not (plan.start or plan.land or plan.remove)
        if plan.land:
            self.check_landing(plan.land)
        for removal in plan.remove:
            self.check_removal(removal)
        gone = {removal.number for removal in plan.remove}
        assert sorted(position.number for position in plan.positions) == sorted(self.members.keys() - gone)
        self.seen.update([plan.base.state, *(wanted.candidate.purpose for wanted in plan.start)])
        self.seen.update(position.state for position in plan.positions)
        super().carry_out(plan)
        live = [(run.tree, run.job, run.trusted) for run in self.live]
        assert len(live) == len(set(live)), "the same thing is tested twice at once"

    def play(self, events):
        weights = {
            self.end_a_run: 12,
            self.open_pull: 5,
            self.touch_a_member: 1,
            self.push_from_outside: 2,
            self.send_fix: 0.5,
            self.change_the_pool: 1,
            self.new_rules: 0.2,
        }
        for _ in range(events):
            self.now += self.dice.randint(1, 5) * MINUTE
            self.dice.choices(list(weights), list(weights.values()))[0]()
            self.step()
        self.facts = {"others_wait": self.dice.random() < 0.5}
        self.step()
        again = self.plan()
        assert not (again.start or again.cancel or again.remove), "a plan that was carried out wants more"
        self.facts = {}
        self.drain()
        return self

    def drain(self):
        """With no more disturbances, and a fix for a red base, every member lands or leaves."""
        self.send_fix()
        for _ in range(400):
            plan = self.step()
            if not self.members:
                return
            assert self.live or plan.wake_at, "nothing will ever move the queue"
            self.now = self.now + MINUTE if self.live else plan.wake_at
            self.end_a_run()
        raise AssertionError(f"the queue does not drain: {self.states}")


@pytest.mark.parametrize("seeds", [range(20), range(20, 40)], ids=str)
def test_only_tested_trees_land_nobody_innocent_leaves_and_the_queue_drains(seeds):
    seen = sum((Story(seed).play(60).seen for seed in seeds), Counter())
    expected = {"failed", "conflict", "empty", "red", "fix landed", "speculation", "split", "repeat", "base"}
    assert expected | {"old base"} <= seen.keys(), "the stories no longer reach every kind of decision"
