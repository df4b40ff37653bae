"""Plans with dormant features, and their comparison with what happened."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.modes import FEATURES
from bot.model.people import Account, Role
from bot.model.pulls import Event, ReportedCheck
from bot.model.records import Grant
from bot.model.snapshot import Question
from bot.policy import steps
from bot.policy.comparison import compare
from bot.policy.decide import decide
from tests.policy.cases import AUTHOR, HEAD, START, rules_of, snapshot_of

MAINTAINER = Account(2, "maintainer")
LATER = START + timedelta(hours=1)
ROLES = {Question("role", account=one).key: int(Role.ADMIN) for one in (AUTHOR, MAINTAINER)}
EVERYTHING = {
    "labels": {"python": {"when": {"paths": "*.py"}}},
    "assign": {"all": {"users": ["maintainer"]}},
    "comments": {"hello": {"text": "Thanks"}},
    "cla": {"outside": {"name": "cla/google", "app": "google-cla"}, "unsigned_label": "cla: no"},
    "review": {"approvals": 1, "hold_label": "held"},
    "jobs": {"unit": {"run": "true"}},
    "land": {"via": "merge", "check": "gates", "label": "ready"},
    "stale": {"after": "1d"},
    "board": {"project": 1, "columns": {"review": "Review"}},
}
LANDS = {"review": {"approvals": 1}, "jobs": {"unit": {"run": "true"}}, "land": {"via": "merge"}}


def said(text, id="comment"):
    return Event(id, "comment", LATER, MAINTAINER, text)


def granted(snapshot, kind, act="act", subject=""):
    grant = Grant(kind, MAINTAINER, HEAD, "main", LATER, act, "merge", subject=subject)
    return replace(snapshot, records=replace(snapshot.records, grants=(*snapshot.records.grants, grant)))


@pytest.mark.parametrize("dormant", FEATURES)
def test_a_dormant_feature_does_nothing_and_leaves_the_others_at_work(dormant):
    rules, snapshot = rules_of(EVERYTHING), snapshot_of(answers=ROLES, timeline=(said("/help"),))
    plan = decide(snapshot := replace(snapshot, dormant=(dormant,)), rules)
    done = [*steps.writes(snapshot, rules, plan), *steps.one_time(plan).values()]
    with_steps = set(FEATURES) - {"mirror", "review", dormant}
    assert {step.feature for step in done} == with_steps
    assert dormant not in {gate.feature for gate in plan.gates}


@pytest.mark.parametrize(
    ("feature", "kept"),
    [("jobs", {"approve"}), ("review", {"test"}), ("landing", {"approve", "test"}), ("commands", set())],
)
def test_an_act_counts_only_for_the_features_that_were_live_when_it_was_made(feature, kept):
    snapshot = snapshot_of(answers=ROLES, timeline=(said("/ok-to-test\n/lgtm"),))
    snapshot = replace(snapshot, went_live={feature: LATER + timedelta(seconds=1)})
    grants = decide(snapshot, rules_of(LANDS)).entries.grants
    assert {grant.kind for grant in grants if grant.source == "act"} == kept


def test_grants_do_not_outlast_a_break_of_their_feature():
    snapshot = granted(granted(snapshot_of(answers=ROLES), "land", "label"), "approve", "label")
    snapshot = granted(granted(snapshot, "approve", "review"), "override", "other", "unit")
    went_live = dict.fromkeys(("landing", "jobs"), LATER + timedelta(days=1))
    revoked = decide(replace(snapshot, went_live=went_live), rules_of(LANDS)).entries.revoked
    assert [id.split(":")[:2] for id in revoked] == [
        ["label", "approve"],
        ["label", "land"],
        ["other", "override"],
    ]


def test_an_objection_and_a_hold_label_from_the_shadow_still_stop_a_landing():
    timeline = (
        Event("review", "review", LATER, MAINTAINER, verdict="changes_requested", commit=HEAD),
        Event("label", "labeled", LATER, MAINTAINER, "held"),
    )
    snapshot = snapshot_of(answers=ROLES, timeline=timeline, labels=("held",))
    snapshot = replace(snapshot, went_live=dict.fromkeys(FEATURES, LATER + timedelta(days=1)))
    states = {gate.name: gate.state for gate in decide(snapshot, rules_of(EVERYTHING)).gates}
    assert (states["review"], states["hold"]) == ("failed", "waiting")


@pytest.mark.parametrize(
    ("approved", "theirs", "state", "from_start", "expected"),
    [
        (True, None, "merged", True, ("land", "agrees")),
        (True, "failure", "merged", True, ("wait for unit", "differs")),
        (True, "success", "closed", True, ("land", "differs")),
        (True, None, "open", True, ("land", "unknown")),
        (False, None, "merged", True, ("wait for review", "differs")),
        (False, None, "merged", False, ("wait for review", "unknown")),
        (False, None, "closed", False, ("wait for review", "agrees")),
    ],
)
def test_a_merge_is_compared_with_the_gates(approved, theirs, state, from_start, expected):
    checks = (ReportedCheck("unit", "completed", theirs, "other-ci"),) if theirs else ()
    snapshot, rules = snapshot_of(answers=ROLES, checks=checks), rules_of(LANDS)
    plan = decide(granted(snapshot, "approve") if approved else snapshot, rules)
    pull = replace(snapshot.pull, state=state)
    found = compare(pull, rules, plan, (), jobs_run=False, from_start=from_start)
    assert [(one.would, one.outcome) for one in found if one.subject == "merge"] == [expected]


def test_another_tools_hold_label_keeps_a_pull_request_from_going_stale():
    def is_stale(*labels):
        plan = decide(replace(snapshot_of(labels=labels), dormant=("review",)), rules_of(EVERYTHING))
        return any(errand.feature == "stale" for errand in plan.entries.errands)

    assert is_stale()
    assert not is_stale("held")
