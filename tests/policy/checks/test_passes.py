"""Which checks a pull request shows on its head, given the others there and what GitHub shows."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bot.model.people import Account, Role
from bot.model.plan import Check, Plan
from bot.model.pulls import ReportedCheck
from bot.model.records import Grant
from bot.model.snapshot import Question
from bot.model.verdicts import StoredVerdicts, Verdict, Verdicts
from bot.model.writes import PutCheck
from bot.policy.checks import passes
from bot.policy.decide import decide
from bot.policy.difference import check_writes, state_writes
from tests.policy.cases import HEAD, START, rules_of, snapshot_of

RULES = rules_of({"review": {"approvals": 1}, "land": {"check": "gates"}})
GREEN = Check("gates", "completed", "success", "Ready", ".")
WAITING = Check("gates", "queued", None, "On hold", ".")
FAILED = Check("gates", "completed", "failure", "Failed", ".")
WRITER = Account(2, "writer")


def shown(check, pull=7, id=10):
    [write] = check_writes([check], pull, HEAD, [])
    return ReportedCheck(check.name, check.status, check.conclusion, "", True, id, write.external_id)


def other(passing, state="decided"):
    return Verdicts(8, HEAD, {} if passing is None else {"gates": Verdict(passing)}, state)


def writes_for(planned, reported, stored=None, dormant=(), **pull):
    snapshot = replace(snapshot_of(checks=tuple(reported), **pull), dormant=dormant)
    found = state_writes(snapshot, RULES, Plan(checks=tuple(planned)), stored)
    return [write for write in found if isinstance(write, PutCheck)]


def outcome(writes):
    return [(write.check.conclusion or write.check.status, write.withdraws_pass) for write in writes]


@pytest.mark.parametrize(
    ("planned", "reported", "others", "expected"),
    [
        pytest.param(GREEN, shown(GREEN), [], [], id="alone and right"),
        pytest.param(WAITING, shown(GREEN, 8), [other(True)], [("queued", True)], id="a borrowed pass"),
        pytest.param(WAITING, shown(GREEN, 8), [], [("queued", True)], id="a pass that a closed one left"),
        pytest.param(GREEN, shown(GREEN), [other(False)], [("queued", True)], id="the other does not pass"),
        pytest.param(
            GREEN, shown(GREEN), [other(None)], [("queued", True)], id="the other has no such check"
        ),
        pytest.param(GREEN, shown(GREEN), [other(True, "withdrawing")], [("queued", True)], id="unreadable"),
        pytest.param(GREEN, shown(FAILED, 8), [other(False)], [], id="the other's own words stay"),
        pytest.param(GREEN, shown(GREEN, 8), [other(True)], [], id="both pass"),
        pytest.param(GREEN, shown(WAITING, 8), [other(True)], [("success", False)], id="the last to pass"),
        pytest.param(GREEN, shown(WAITING, 8), [], [("success", False)], id="the other has left"),
        pytest.param(GREEN, shown(GREEN), [other(None, "undecided")], [], id="an upgrade keeps a pass"),
        pytest.param(GREEN, shown(WAITING), [other(None, "undecided")], [], id="and gives none early"),
    ],
)
def test_a_check_is_green_only_if_it_passes_for_every_pull_request_there(planned, reported, others, expected):
    assert outcome(writes_for([planned], [reported], StoredVerdicts(others=tuple(others)))) == expected


def test_a_closed_pull_request_leaves_the_checks_to_those_that_are_open():
    stored = StoredVerdicts(others=(other(False),))
    assert writes_for([GREEN], [shown(WAITING, 8)], stored, state="merged") == []
    assert outcome(writes_for([GREEN], [shown(WAITING)], state="merged")) == [("success", False)]


@pytest.mark.parametrize(
    ("reported", "dormant", "has_written", "expected"),
    [
        (shown(GREEN), (), True, [("cancelled", True)]),
        (shown(replace(GREEN, name="old-job", conclusion="skipped")), (), True, [("cancelled", True)]),
        (shown(WAITING), (), True, [("cancelled", False)]),
        (shown(FAILED), (), True, []),
        (shown(replace(GREEN, name="unit / landed"), pull=0), (), True, []),
        (replace(shown(GREEN), ours=False), (), True, []),
        (shown(GREEN), ("landing",), True, [("cancelled", True)]),
        (shown(WAITING), ("landing",), True, []),
        (shown(GREEN), ("landing",), False, []),
    ],
)
def test_a_check_that_the_plan_no_longer_has_is_ended(reported, dormant, has_written, expected):
    assert outcome(writes_for([], [reported], StoredVerdicts(has_written=has_written), dormant)) == expected


@pytest.mark.parametrize(("shown_id", "expected"), [(10, [(None, True)]), (11, [])])
def test_a_pass_that_a_lagging_read_does_not_show_is_replaced_by_a_new_run(shown_id, expected):
    stored = StoredVerdicts(Verdicts(7, HEAD, {"gates": Verdict(True, passed_after=10)}))
    writes = writes_for([WAITING], [shown(WAITING, id=shown_id)], stored)
    assert [(write.replaces, write.withdraws_pass) for write in writes] == expected


@pytest.mark.parametrize("passed_before", [True, False, None])
def test_a_lagging_look_keeps_a_pass_and_gives_the_others_no_new_one(passed_before):
    stored = StoredVerdicts(other(passed_before))
    assert passes.without_new_passes(other(True), stored).passes("gates") == bool(passed_before)


def test_a_run_that_stayed_green_under_a_later_text_is_replaced():
    stuck = replace(shown(WAITING), status="completed", conclusion="success")
    assert outcome(writes_for([WAITING], [stuck])) == [("queued", True)]


@given(st.lists(st.tuples(st.integers(1, 3), st.sampled_from([GREEN, WAITING, FAILED, None])), max_size=8))
def test_pull_requests_on_one_commit_come_to_rest_on_the_right_result(changes):
    plans, stored, runs = {}, {}, []

    def reconcile(number):
        snapshot = snapshot_of(checks=tuple(runs[-1:]))
        snapshot = replace(snapshot, pull=replace(snapshot.pull, number=number))
        others = tuple(one for one in stored.values() if one.pull != number)
        before, plan = StoredVerdicts(stored.get(number), others, True), plans[number]
        stored[number] = passes.after_reporting(passes.verdicts_of(snapshot, plan, before), plan)
        for write in (writes := state_writes(snapshot, RULES, plan, before)):
            runs.append(shown(write.check, number, write.replaces or len(runs) + 1))
        return writes

    for number, check in changes:
        plans[number] = Plan(checks=(check,) if check else ())
        reconcile(number)
        for _ in range(2):
            green = bool(runs) and passes.is_green(runs[-1])
            assert green == all(plan.checks == (GREEN,) for plan in plans.values())
            for each in plans:
                reconcile(each)
        assert not any(reconcile(each) for each in plans)


@pytest.mark.parametrize(
    ("role", "conclusion", "revoked"),
    [(Role.WRITE, "success", False), (Role.READ, None, True), (None, None, False)],
)
@pytest.mark.parametrize(
    ("settings", "kind", "right", "name"),
    [
        ({"review": {"approvals": 1}, "land": {"check": "gates"}}, "approve", "approve", "gates"),
        ({"land": {"check": "gates", "auto": False}}, "land", "merge", "gates"),
        (
            {"jobs": {"unit": {"run": "true"}}, "commands": {"override": ["write"]}},
            "override",
            "override",
            "unit",
        ),
    ],
)
def test_a_pass_from_a_grant_needs_its_givers_right(settings, kind, right, name, role, conclusion, revoked):
    question = Question("role", account=WRITER)
    snapshot = snapshot_of(answers={} if role is None else {question.key: int(role)})
    grant = Grant(kind, WRITER, HEAD, "main", START, "act", right, subject=name if kind == "override" else "")
    plan = decide(replace(snapshot, records=replace(snapshot.records, grants=(grant,))), rules_of(settings))
    assert {check.name: check.conclusion for check in plan.checks} == {name: conclusion}
    assert bool(plan.entries.revoked) == revoked
    assert (question in plan.questions) == (role is None)
