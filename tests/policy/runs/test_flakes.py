"""Which results show a flake, what it wasted, and how a quarantine stands."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.model.flakes import Failures, Report, Streak
from bot.model.problems import InvalidFile
from bot.model.runs import FailedTest, Rehearsal
from bot.policy.culprits.breakages import outcome_of
from bot.policy.runs import flakes
from bot.policy.runs.reuse import pass_to_reuse, with_history
from tests.policy.runs.test_reuse import DAY, NOW, PASS, TRIAL, failing, run

JOBS = "version: 1\njobs: {cpu: {run: x}, tpu: {run: x, matrix: {n: [1, 2]}}}\n"
EXCUSED = replace(PASS, quarantined=(FailedTest("a", ""),))


def rules(quarantine):
    return build_rules(RuleFiles("rules.yaml", f"{JOBS}quarantine: {quarantine}\n".encode()))


def report(ran, failed="", quarantined=""):
    """Each letter is a test."""
    return Report("run", "tpu", "commit", "tree", "", NOW, ran, Failures((*failed,), (*quarantined,)), 8)


@pytest.mark.parametrize(
    ("reports", "expected"),
    [
        ([report("ab", "a"), report("ab")], {"a": (1, 2, 8)}),
        ([report("ab"), report("ab", "ab"), report("b")], {"a": (1, 2, 4), "b": (1, 3, 4)}),
        ([report("ab", "a"), report("ab", "a")], {}),
        ([report("a", "a"), report("b")], {}),
        ([report("ab", "ab"), report("ab", "b")], {"a": (1, 2, 0)}),
        ([report("ab", "ab", "a"), report("ab")], {"a": (1, 2, 0), "b": (1, 2, 8)}),
    ],
)
def test_a_flake_needs_a_pass_of_that_test_and_wastes_only_a_run_that_flakes_alone_failed(reports, expected):
    marked = flakes.with_flakes(reports, {one.suite: flakes.pack(one.suite) for one in reports})
    found = flakes.flaky_tests("tpu", marked, {one.suite: set(one.suite) for one in reports})
    assert {one.test: (one.flakes, one.runs, one.chip_hours) for one in found} == expected


@pytest.mark.parametrize(
    ("asked", "result", "expected"),
    [
        ({}, PASS, True),
        ({"trusted": False}, PASS, False),
        ({"trial": True}, PASS, False),
        ({"rehearsal_only": True}, PASS, False),
        ({}, failing("a", rehearsal=Rehearsal(False)), False),
        ({}, failing("a", infrastructure=True), False),
    ],
)
def test_only_real_and_trusted_runs_are_counted(asked, result, expected):
    assert flakes.is_evidence(run(**asked), result) == expected


@pytest.mark.parametrize(
    ("jobs", "job", "seconds", "expected"),
    [
        ("[]", "cpu", 86399, True),
        ("[]", "cpu", 86400, False),
        ("tpu", "tpu (2)", 0, True),
        ("tpu", "tpu (2) / try", 0, True),
        ("tpu", "cpu", 0, False),
        ("tpu (1)", "tpu (2)", 0, False),
    ],
)
def test_a_quarantine_holds_in_its_jobs_to_the_end_of_its_day(jobs, job, seconds, expected):
    now = datetime(2026, 1, 7, tzinfo=UTC) + timedelta(seconds=seconds)
    assert (
        "a" in flakes.in_force(rules(f"{{a: {{until: 2026-01-07, jobs: {jobs}}}}}"), job, now)
    ) == expected


@pytest.mark.parametrize(
    ("quarantine", "said"),
    [
        ("{a: {jobs: cpu}}", "until` is missing"),
        ("{a: {until: 01/02/2026}}", "is not a date"),
        ("{a: {until: 2026-02-30}}", "is not a date"),
        ("{a: {until: 2026-01-07, jobs: tpus}}", "did you mean `tpu`"),
        ("{'tests/a.py::B::c[x/y]': {until: 2026-01-07}}", "probably `tests.a.B.c[x/y]`"),
        ("{'tests.*': {until: 2026-01-07}}", "no wildcard"),
    ],
)
def test_an_entry_that_could_never_hold_is_refused(quarantine, said):
    with pytest.raises(InvalidFile) as refusal:
        rules(quarantine)
    assert said in refusal.value.problems[0].message


@pytest.mark.parametrize(
    ("streaks", "days", "for_member", "for_others"),
    [
        ([], 0, "held", "held"),
        ([("cpu", 30, False)], 0, "healthy", "healthy"),
        ([("cpu", 30, False), ("tpu (1)", 29, False)], 0, "held", "held"),
        ([("cpu", 30, False), ("removed", 0, False)], 0, "healthy", "healthy"),
        ([("cpu", 30, False), ("tpu (1)", 30, True)], 0, "healthy", "held"),
        ([("cpu", 30, False)], 1, "lapsed", "lapsed"),
    ],
)
def test_a_test_is_healthy_once_every_job_that_runs_it_says_so(streaks, days, for_member, for_others):
    known = rules("{a: {until: 2026-01-07}}"), [Streak("a", *each) for each in streaks], NOW + days * DAY
    assert [flakes.quarantines(*known, sees)[0].state for sees in (True, False)] == [for_member, for_others]


@pytest.mark.parametrize(("quarantine", "is_reused"), [({"a"}, True), ({"b"}, False)])
def test_a_pass_is_reused_only_while_the_quarantine_that_allowed_it_holds(quarantine, is_reused):
    assert (
        bool(pass_to_reuse(run(), TRIAL, [(TRIAL, run("old", EXCUSED))], DAY, NOW, quarantine)) == is_reused
    )


def test_a_failure_that_is_now_excused_is_neither_a_flake_nor_a_good_commit():
    assert with_history(run(), TRIAL, EXCUSED, [(TRIAL, run("old", failing("a")))], []).flaky is None
    assert [outcome_of(run(result=EXCUSED), failing(name)) for name in "ab"] == ["fail", "pass"]
