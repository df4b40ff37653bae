"""Which runs the default branch gets: after a landing, on schedule, on a press, and after a restore."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.branch import BRANCH_NUMBER, BranchSnapshot
from bot.model.deliveries import Delivery
from bot.model.people import Account, Role
from bot.model.pulls import Repo, ReportedCheck
from bot.model.restores import Restore, is_stand_in
from bot.model.runs import Run, RunResult
from bot.model.snapshot import Question
from bot.policy.branches import runs as branch
from bot.policy.branches.decide import decide_branch
from bot.policy.difference import check_writes
from tests.policy.cases import HEAD, START, rules_of

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
NOW = START + 9 * DAY + 4 * HOUR
REPO = Repo(1, "acme/library", default_commit=HEAD)
JOBS = {
    "build": {"run": "true", "triggers": ["landed"]},
    "docs": {"run": "true", "triggers": ["landed"], "needs": ["build"]},
    "nightly": {"run": "true", "triggers": ["schedule"], "schedule": "0 3 * * *"},
    "review": {"run": "true"},
}
WRITER, READER, APP = Account(2, "writer"), Account(3, "reader"), Account(4, "helper[bot]")
ANSWERS = {
    Question("role", account=WRITER).key: int(Role.WRITE),
    Question("role", account=READER).key: int(Role.READ),
    Question("member", "acme/ci", READER).key: 1,
}
RESTORE = Restore(NOW - 3 * HOUR, NOW - HOUR)


def plan(rules=None, **fields):
    snapshot = replace(BranchSnapshot(NOW, REPO, live_since=START, answers=ANSWERS), **fields)
    unfinished = tuple(run for run in snapshot.runs if run.state != "done")
    return decide_branch(replace(snapshot, unfinished=unfinished), rules_of({"jobs": JOBS} | (rules or {})))


def run_of(request, conclusion=None):
    result = RunResult(conclusion) if conclusion else None
    return Run(request, REPO.id, None, "done" if result else "running", START, result=result)


def press(by, check="docs / landed", at=NOW, id="press"):
    sender = {"sender_id": by.id, "sender": by.login} if by else {}
    return Delivery(id, "check_run", at, "rerequested", commit=HEAD, subject=check, **sender)


def jobs(decided):
    return [request.job for request in decided.runs]


def shown(name, conclusion="success", external_id="0:text", ours=True):
    return ReportedCheck(name, "completed" if conclusion else "queued", conclusion, "", ours, 1, external_id)


[SCHEDULE] = plan().marks
DUE = {SCHEDULE: NOW - DAY}
BUILD, DOCS, NIGHTLY = plan(marks=DUE).runs
LANDED = (run_of(BUILD, "success"), run_of(DOCS, "success"))


@pytest.mark.parametrize(
    ("fields", "started"),
    [
        ({}, ["build", "docs"]),
        ({"runs": (run_of(BUILD),)}, ["docs"]),
        ({"runs": LANDED}, []),
        ({"runs": LANDED, "repo": replace(REPO, default_commit="c" * 40)}, ["build", "docs"]),
        ({"rules_are_broken": True}, []),
    ],
)
def test_each_tip_gets_its_landed_jobs_once(fields, started):
    assert jobs(plan(**fields)) == started


@pytest.mark.parametrize(
    ("fields", "started", "mark"),
    [
        pytest.param({}, [], NOW, id="first seen"),
        pytest.param({"marks": {SCHEDULE: NOW - HOUR}}, [], NOW - HOUR, id="not due"),
        pytest.param({"marks": DUE}, ["nightly"], NOW, id="due"),
        pytest.param({"marks": {SCHEDULE: START}}, ["nightly"], NOW, id="many slots missed"),
        pytest.param({"marks": DUE, "runs": (*LANDED, run_of(NIGHTLY))}, [], NOW, id="still running"),
        pytest.param({"marks": DUE, "live_since": NOW - HOUR}, [], NOW - HOUR, id="before going live"),
        pytest.param({"marks": DUE, "live_since": None}, ["nightly"], NOW, id="in shadow"),
        pytest.param({"marks": {"schedule:removed": START}}, [], NOW, id="another schedule"),
    ],
)
def test_a_schedule_starts_one_run_for_the_slots_since_its_mark(fields, started, mark):
    decided = plan(**{"runs": LANDED} | fields)
    assert (jobs(decided), decided.marks, decided.next_slot) == (started, {SCHEDULE: mark}, NOW + 23 * HOUR)


def test_broken_rules_keep_a_due_slot_for_later():
    decided = plan(marks=DUE, rules_are_broken=True)
    assert (decided.runs, decided.marks, decided.next_slot) == ((), DUE, None)


@pytest.mark.parametrize(
    ("pressed", "fields", "outcome", "started"),
    [
        (press(WRITER), {}, "accepted", ["docs"]),
        (press(WRITER, "build / landed"), {}, "accepted", ["build", "docs"]),
        (press(WRITER, None), {}, "accepted", ["build", "docs"]),
        (press(WRITER, "review"), {}, "accepted", []),
        (press(READER), {}, "refused", []),
        (press(READER), {"rules": {"commands": {"test": ["acme/ci"]}}}, "accepted", ["docs"]),
        (press(WRITER), {"rules": {"commands": {"test": []}}}, "refused", []),
        (press(APP), {}, "refused", []),
        (press(APP), {"rules": {"trust": {"apps": {"Helper[bot]": ["test"]}}}}, "accepted", ["docs"]),
        (press(None), {}, "refused", []),
        (press(WRITER), {"rules_are_broken": True}, "refused", []),
        (press(WRITER, at=START - HOUR), {}, "refused", []),
        (press(WRITER, at=NOW - 2 * HOUR), {"restore": RESTORE}, "forgotten", []),
        (press(WRITER), {"restore": RESTORE}, "accepted", ["docs"]),
    ],
)
def test_a_press_needs_the_right_to_test(pressed, fields, outcome, started):
    decided = plan(runs=LANDED, presses=(pressed,), **fields)
    assert (decided.presses, jobs(decided), decided.questions) == (((pressed, outcome),), started, ())


def test_an_unread_right_delays_only_that_press_and_those_after_it():
    decided = plan(runs=LANDED, marks=DUE, presses=(press(WRITER), press(APP, id="later")), answers={})
    assert decided.questions == (Question("role", account=WRITER),)
    assert (decided.presses, jobs(decided)) == ((), ["nightly"])


def test_two_presses_together_start_one_run():
    decided = plan(runs=LANDED, presses=(press(WRITER), press(WRITER, id="twice")))
    assert ([outcome for _, outcome in decided.presses], jobs(decided)) == (["accepted"] * 2, ["docs"])


@pytest.mark.parametrize(
    ("runs", "checks", "ended", "stand_ins", "started"),
    [
        ((), (), [], [], ["build", "docs"]),
        ((), (shown("build / landed"), shown("docs / landed", "failure")), [], ["build", "docs"], []),
        ((), (shown("build / landed"), shown("docs / landed", None)), [], ["build"], ["docs"]),
        ((), (shown("build / landed", ours=False),), [], [], ["build", "docs"]),
        ((), (shown("build / landed", external_id="7:text"),), [], [], ["build", "docs"]),
        ((run_of(BUILD), run_of(DOCS)), (shown("build / landed"),), ["build"], [], []),
    ],
)
def test_after_a_restore_a_finished_check_counts_as_its_run(runs, checks, ended, stand_ins, started):
    decided = plan(runs=runs, restore=RESTORE, checks={HEAD: checks})
    assert [run.request.job for run in decided.ended] == ended
    assert [run.request.job for run in decided.stand_ins if is_stand_in(run)] == stand_ins
    assert jobs(decided) == started
    requests = [*(run.request for run in (*runs, *decided.stand_ins)), *decided.runs]
    assert {id for request in requests for _, id in request.needs} <= {request.id for request in requests}


def test_after_a_restore_last_nights_check_does_not_end_tonights_run():
    last_night = run_of(replace(NIGHTLY, id="earlier"), "success")
    [write] = check_writes(
        branch.checks([last_night], ["nightly / scheduled"], None), BRANCH_NUMBER, HEAD, []
    )

    def decide(external_id):
        checks = {HEAD: (shown("nightly / scheduled", external_id=external_id),)}
        decided = plan(runs=(*LANDED, last_night, run_of(NIGHTLY)), marks=DUE, restore=RESTORE, checks=checks)
        return [run.request.id for run in decided.ended], jobs(decided)

    assert decide(write.external_id) == ([], [])
    assert decide("0:newer") == ([NIGHTLY.id], ["nightly"])
