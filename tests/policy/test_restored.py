"""What a pass makes of the acts and checks that a restored database does not know."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.people import Account, Role
from bot.model.pulls import Event, ReportedCheck
from bot.model.records import Grant, Hold
from bot.model.restores import Restore
from bot.model.runs import Run, RunResult
from bot.model.snapshot import Question
from bot.policy.decide import decide
from bot.policy.difference import check_writes
from bot.policy.runs.jobs import run_check
from tests.policy.cases import AUTHOR, BOT, HEAD, START, rules_of, snapshot_of

MAINTAINER = Account(2, "maintainer")
HOUR = timedelta(hours=1)
RESTORE = Restore(START + HOUR, START + 5 * HOUR)
LOST, LATER = START + 2 * HOUR, START + 6 * HOUR
RULES = {
    "jobs": {"test": {"run": "true"}},
    "review": {"approvals": 1, "hold_label": "on hold"},
    "land": {"via": "merge", "auto": False},
}
GRANTS = tuple(Grant(kind, MAINTAINER, HEAD, "main", START, "given", "merge") for kind in ("test", "land"))


def comment(text, at=LOST, **how):
    return Event(text, "comment", at, MAINTAINER, text, **how)


def check(conclusion, number=7, **how):
    return replace(ReportedCheck("test", "completed", conclusion, "", True, 1, f"{number}:text"), **how)


def plan(*timeline, checks=(), rules=RULES, restore=RESTORE, went_live=None, **records):
    roles = {MAINTAINER: Role.ADMIN, AUTHOR: Role.READ}
    answers = {Question("role", account=account).key: int(role) for account, role in roles.items()}
    snapshot = snapshot_of(timeline=timeline, checks=checks, answers=answers)
    recalled = replace(snapshot.records, restore=restore, **records)
    return decide(replace(snapshot, records=recalled, went_live=went_live or {}), rules_of(rules))


@pytest.mark.parametrize(
    "text", ["/ok-to-test", f"/test {HEAD}", "/lgtm", "/merge", "/override test because"]
)
def test_a_forgotten_act_gives_nothing_and_a_later_one_does(text):
    forgotten = plan(comment(text))
    assert (forgotten.entries.grants, forgotten.entries.runs, forgotten.entries.errands) == ((), (), ())
    assert "no longer count" in forgotten.status
    assert plan(comment(text, LATER)).entries.grants


@pytest.mark.parametrize("edited", [False, True])
def test_a_forgotten_act_still_takes_away(edited):
    acts = [
        comment(text, edited=edited) for text in ("/merge cancel", "/ok-to-test cancel", "/hold", "/merge")
    ]
    entries = plan(*acts, grants=GRANTS).entries
    assert (set(entries.revoked), entries.grants) == ({grant.id for grant in GRANTS}, ())
    assert ([hold.act for hold in entries.holds], entries.errands) == (["/hold"], ())


def test_an_edited_comment_lifts_no_hold():
    holds = (Hold("held", MAINTAINER, START),)
    assert plan(comment("/unhold"), holds=holds).entries.lifted == ("held",)
    assert plan(comment("/unhold", edited=True), holds=holds).entries.lifted == ()


def test_a_hold_stands_in_a_repository_that_the_backup_never_knew():
    assert plan(comment("/hold"), live_since=LATER, went_live={"review": LATER}).entries.holds
    assert plan(comment("/hold", START), live_since=LATER).entries.holds


def test_the_hold_label_stands_for_a_comment_that_was_deleted():
    labelled = Event("on", "labeled", LOST, BOT, "on hold")
    assert [hold.act for hold in plan(labelled).entries.holds] == ["on"]
    assert not plan(labelled, replace(labelled, id="off", kind="unlabeled")).entries.holds
    assert not plan(labelled, restore=None).entries.holds


@pytest.mark.parametrize("conclusion", ["success", "failure", "timed_out", "cancelled"])
def test_a_finished_check_stands_in_for_its_run_once(conclusion):
    entries = plan(checks=(check(conclusion),), grants=GRANTS).entries
    assert ([run.result.conclusion for run in entries.stand_ins], entries.runs) == ([conclusion], ())
    again = plan(checks=(check(conclusion),), grants=GRANTS, runs=entries.stand_ins).entries
    assert (again.stand_ins, again.runs) == ((), ())


@pytest.mark.parametrize(
    "reported",
    [check("success", ours=False), check("success", 8), check("skipped"), check(None, status="in_progress")],
    ids=["another App's", "another pull request's", "skipped", "unfinished"],
)
def test_no_other_check_does(reported):
    entries = plan(checks=(reported,), grants=GRANTS).entries
    assert (entries.stand_ins, len(entries.runs)) == ((), 1)


def test_a_check_is_believed_only_in_the_first_pass_after_a_restore():
    compared = plan().entries.rulings
    assert plan(checks=(check("success"),), rulings=compared).entries.stand_ins == ()
    assert plan(checks=(check("success"),), restore=None).entries.stand_ins == ()


def test_a_pass_is_not_believed_if_the_base_has_changed_since_the_backup():
    [run] = plan(Event("base", "base_changed", LOST, AUTHOR), checks=(check("success"),)).entries.stand_ins
    assert run.result.conclusion == "cancelled"


def test_the_check_of_an_earlier_run_does_not_end_its_retest():
    [request] = plan(grants=GRANTS).entries.runs
    first = Run(request, 1, 7, "done", START, result=RunResult("success"))
    retest = Run(replace(request, id="retest"), 1, 7, "queued", START)
    [written] = check_writes([run_check(first)], 7, HEAD, [])
    checks = (check("success", external_id=written.external_id),)
    assert plan(checks=checks, grants=GRANTS, runs=(first, retest)).entries.stand_ins == ()


def test_rules_that_act_once_do_not_act_again():
    rules = {
        "comments": {"hello": {"text": "Welcome, {author}!"}},
        "assign": {"one": {"users": ["maintainer"]}},
    }
    posted = Event("posted", "comment", LOST, BOT, "<!-- a mark -->\nWelcome, @author!")
    assert {errand.kind for errand in plan(rules=rules).entries.errands} == {"assign", "comment"}
    assert plan(posted, rules=rules).entries.errands == ()
