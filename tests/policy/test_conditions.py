from datetime import timedelta

import pytest

from bot.model.pulls import ReportedCheck
from bot.model.snapshot import Question
from tests.policy.cases import AUTHOR, START, plan_for

IN_TEAM = Question("member", "acme/core", AUTHOR, fresh=False)
PASSED, RUNNING = ReportedCheck("lint", "completed", "success"), ReportedCheck("lint", "in_progress")


@pytest.mark.parametrize(
    ("when", "pull", "holds"),
    [
        ({"paths": ["core/**"]}, {"paths": ["core/a", "b"]}, True),
        ({"paths": ["core/**", "!core/docs/**"]}, {"paths": ["core/docs/a"]}, False),
        ({"paths": ["core/**"], "exclude_paths": ["*.md"]}, {"paths": ["core/a.md"]}, False),
        ({"paths": ["core/**"]}, {"paths": None}, None),
        ({"not": {"paths": ["core/**"]}}, {"paths": None}, None),
        ({"paths": ["core/**"], "draft": True}, {"paths": None}, False),
        ({"only_paths": ["*.md"]}, {"paths": ["a.md", "b.py"]}, False),
        ({"only_paths": ["*.md"], "exclude_paths": ["*.lock"]}, {"paths": ["a.md", "b.lock"]}, True),
        ({"only_paths": ["*.md"]}, {"paths": []}, False),
        ({"title": "(?i)^fix"}, {"title": "FIX it"}, True),
        ({"body": "(a+)+$"}, {"body": "a" * 50_000 + "!"}, False),
        ({"author": ["@Author"]}, {}, True),
        ({"author": ["author[bot]"]}, {}, False),
        ({"team": ["acme/core"]}, {"answers": {IN_TEAM.key: 1}}, True),
        ({"team": ["acme/core"]}, {"answers": {IN_TEAM.key: 0}}, False),
        ({"team": ["acme/core"]}, {}, None),
        ({"labels": ["Area/*"]}, {"labels": ("area/core",)}, True),
        ({"labels": ["size:S"]}, {}, True),
        ({"base": ["release/*"]}, {}, False),
        ({"head": ["top*"], "base": "main"}, {}, True),
        ({"size": {"min": 10, "max": 10}}, {}, True),
        ({"size": {"max": 9}}, {}, False),
        ({"checks": ["lint"]}, {"checks": (PASSED,)}, True),
        ({"checks": ["lint"]}, {"checks": (RUNNING,)}, False),
        ({"checks": ["lint"]}, {}, False),
        ({"age": "2d"}, {}, True),
        ({"age": "3d"}, {}, False),
        ({"any": [{"team": "acme/core"}, {"draft": False}]}, {}, True),
        ({"all": [{"draft": False}, {"not": {"any": [{"draft": True}]}}]}, {}, True),
    ],
)
def test_a_condition_is_yes_no_or_not_known(when, pull, holds):
    assert plan_for({"labels": {"it": {"when": when}}}, **pull).opinion("it") is holds


def test_labels_that_depend_on_labels_settle_in_one_plan_whatever_their_order():
    chain = {"c": {"when": {"labels": "b"}}, "b": {"when": {"labels": "a"}}, "a": {"when": {"draft": False}}}
    assert plan_for({"labels": chain}).present == {"a", "b", "c", "size:S"}


def test_a_kept_label_is_never_taken_off_and_remove_when_never_adds():
    labels = {"kept": {"when": {"draft": True}, "keep": True}, "gone": {"remove_when": {"draft": False}}}
    decided = plan_for({"labels": labels}, labels=("kept", "gone", "size/L"))
    assert [decided.opinion(name) for name in ("kept", "gone", "size/L")] == [None, False, False]


@pytest.mark.parametrize("when", [{"checks": "lint"}, {"not": {"checks": "lint"}}, {"labels": "linted"}])
@pytest.mark.parametrize("reported", [(), (RUNNING,)])
def test_a_job_or_gate_waits_for_a_check_that_has_not_finished_even_through_a_label(when, reported):
    settings = {
        "labels": {"linted": {"when": {"checks": "lint"}}},
        "jobs": {"tests": {"run": "true", "when": when}},
        "land": {"when": when},
    }
    plan = plan_for(settings, checks=reported).plan
    assert {gate.name: gate.state for gate in plan.gates} == {"tests": "waiting", "condition": "waiting"}
    assert [check.conclusion for check in plan.checks] == [None]


@pytest.mark.parametrize(("forks", "tested"), [([], False), (["Partner-Org"], True)])
def test_a_trusted_author_is_tested_from_an_organisations_fork_only_if_the_rules_name_it(forks, tested):
    settings = {"jobs": {"tests": {"run": "true"}}, "trust": {"forks": forks}}
    writer = {Question("role", account=AUTHOR).key: 3}
    plan = plan_for(settings, answers=writer, borrowed_head=True, head_owner="partner-org").plan
    assert bool(plan.entries.runs) == tested


def test_the_plan_wakes_when_an_age_is_reached():
    assert plan_for({"labels": {"old": {"when": {"age": "3d"}}}}).plan.wake_at == START + timedelta(days=3)


def test_a_job_whose_condition_is_unknown_stays_pending_and_is_never_skipped():
    settings = {"jobs": {"docs": {"run": "true", "when": {"paths": ["docs/"]}}}}
    assert [(check.status, check.conclusion) for check in plan_for(settings, paths=None).plan.checks] == [
        ("queued", None)
    ]
    assert [check.conclusion for check in plan_for(settings).plan.checks] == ["skipped"]


@pytest.mark.parametrize(
    ("conclusions", "gate", "condition"),
    [
        ([], "waiting", "waiting"),
        (["success", None], "waiting", "waiting"),
        (["success", "failure"], "failed", "waiting"),
        (["success", "skipped"], "passed", "passed"),
    ],
)
def test_a_wildcard_check_waits_until_one_matches_and_all_that_match_have_passed(
    conclusions, gate, condition
):
    shards = [
        ReportedCheck(f"Pytest ({number})", "completed" if one else "queued", one)
        for number, one in enumerate(conclusions)
    ]
    others = (PASSED, ReportedCheck("docs", "completed", "failure"))
    settings = {"land": {"checks": "Pytest*", "when": {"checks": "Pytest*"}}}
    gates = plan_for(settings, checks=(*shards, *others)).plan.gates
    assert {one.name: one.state for one in gates} == {"Pytest*": gate, "condition": condition}
