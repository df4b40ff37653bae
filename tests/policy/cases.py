"""Snapshots for calling `decide` directly."""

import json
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.model.people import Account
from bot.model.plan import Plan
from bot.model.pulls import ChangedFile, Commit, Identity, Pull, Repo
from bot.model.records import Records
from bot.model.snapshot import Snapshot
from bot.policy.decide import decide

START = datetime(2026, 1, 1, tzinfo=UTC)
HEAD = "a" * 40
AUTHOR, BOT = Account(1, "author"), Account(99, "pullwright[bot]")


def rules_of(settings):
    return build_rules(RuleFiles("rules.yaml", json.dumps({"version": 1} | settings).encode()))


def snapshot_of(paths=("a.py",), answers=None, **pull):
    fields = {
        "files": None if paths is None else tuple(ChangedFile(path, 10) for path in paths),
        "commits": (Commit(HEAD, (Identity("author", "author@example.com", AUTHOR),)),),
        "head_branch": "topic",
    }
    made = Pull(7, AUTHOR, "main", "b" * 40, HEAD, START, START, **fields | pull)
    now = START + timedelta(days=2)
    return Snapshot(
        now, BOT.login, Repo(1, "acme/library"), made, Records(START, START), answers=answers or {}
    )


@dataclass
class Decided:
    plan: Plan

    @property
    def present(self):
        return {label.name for label in self.plan.labels if label.present}

    def opinion(self, name):
        return next((label.present for label in self.plan.labels if label.name == name), None)


def plan_for(settings, **snapshot):
    return Decided(decide(snapshot_of(**snapshot), rules_of(settings)))
