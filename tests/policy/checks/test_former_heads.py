"""How checks end on a commit that is no longer a pull request's head."""

from dataclasses import replace

import pytest

from bot.config.rules.schema import IMPORT_CHECK
from bot.model.pulls import ReportedCheck
from bot.model.records import Landing
from bot.model.runs import Run, RunRequest, RunResult
from bot.policy.checks.former_heads import closing_writes
from tests.policy.cases import START, rules_of, snapshot_of

OLD = "c" * 40
RULES = rules_of({"jobs": {"test": {"run": "true"}, "lint": {"run": "true"}}})
RUNNING = Run(RunRequest("run", "test", "cpu", OLD, "main", OLD, "{}", True), 1, 7, "running", START)
FAILED = replace(RUNNING, state="done", result=RunResult("failure"))
IMPORTED = Landing(OLD, "main", "imported", START)


def shown(name, conclusion=None, pull=7, ours=True):
    return ReportedCheck(
        name, "completed" if conclusion else "queued", conclusion, "", ours, 1, f"{pull}:text"
    )


BOTH = (shown("test"), shown("lint"))


def closed(reported, runs=(), landings=(), close_all=True, dormant=()):
    snapshot = snapshot_of()
    records = replace(snapshot.records, runs=runs, landings=landings)
    snapshot, ended = replace(snapshot, records=records, dormant=dormant), [run for run in runs if run.result]
    writes = closing_writes(snapshot, RULES, OLD, reported, ended, close_all)
    return sorted((write.check.name, write.check.conclusion) for write in writes)


@pytest.mark.parametrize(
    ("reported", "facts", "expected"),
    [
        (BOTH, {}, [("lint", "cancelled"), ("test", "cancelled")]),
        (BOTH, {"runs": (RUNNING,)}, [("lint", "cancelled")]),
        (BOTH, {"runs": (FAILED,)}, [("lint", "cancelled"), ("test", "failure")]),
        (BOTH, {"runs": (FAILED,), "close_all": False}, [("test", "failure")]),
        (BOTH, {"dormant": ("jobs",)}, []),
        ((shown("test", "success"),), {"runs": (FAILED,)}, []),
        ((shown("test", pull=8), shown("lint", ours=False)), {}, []),
        ((shown(IMPORT_CHECK),), {}, [(IMPORT_CHECK, "cancelled")]),
        ((shown(IMPORT_CHECK),), {"landings": (IMPORTED,)}, [(IMPORT_CHECK, "success")]),
        ((shown(IMPORT_CHECK, "cancelled"),), {"landings": (IMPORTED,)}, [(IMPORT_CHECK, "success")]),
        ((shown(IMPORT_CHECK, "success"),), {"landings": (IMPORTED,)}, []),
    ],
)
def test_each_waiting_check_is_closed_once(reported, facts, expected):
    assert closed(reported, **facts) == expected
