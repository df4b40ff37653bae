"""What belongs to each feature, plans with dormant features, and their comparison with what happened."""

from dataclasses import replace
from datetime import timedelta
from typing import get_args

import msgspec
import pytest

from bot.config.rules.commands import COMMANDS
from bot.config.rules.features import SPECS, WITH_CHECKS
from bot.model.decisions.stale import AuthorsTurnBegan
from bot.model.modes import FEATURES, EffectiveModes
from bot.model.people import Account, GrantKind, Role
from bot.model.pulls import Event, ReportedCheck
from bot.model.records import Grant
from bot.model.snapshot import Question
from bot.policy import features
from bot.policy.decide import decide
from bot.policy.shadow import steps
from bot.policy.shadow.comparison import compare
from tests.policy.cases import AUTHOR, HEAD, START, rules_of, snapshot_of
from tests.policy.story import with_pull, with_records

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


def long_in_conflict(since, **pull):
    """A pull request whose stale clock has run out."""
    snapshot = snapshot_of(**pull)
    rulings = (AuthorsTurnBegan(since, 0).record(None, since),)
    failed = ReportedCheck("cla/google", "completed", "failure", "google-cla")
    return with_records(with_pull(snapshot, checks=(failed,), conflicting=True), rulings=rulings)


def granted(snapshot, kind, act="act", subject=""):
    grant = Grant(kind, MAINTAINER, HEAD, "main", LATER, act, "merge", subject=subject)
    return replace(snapshot, records=replace(snapshot.records, grants=(*snapshot.records.grants, grant)))


def test_each_feature_command_and_kind_of_grant_is_declared_exactly_once():
    assert sorted(SPECS) == sorted(FEATURES)
    assert sorted(name for spec in SPECS.values() for name in spec.commands) == sorted(COMMANDS)
    grants = [kind for spec in SPECS.values() for kind in spec.grants]
    assert sorted([*grants, "override"]) == sorted(get_args(GrantKind))
    assert WITH_CHECKS == ("cla", "jobs", "landing", "mirror", "status")


@pytest.mark.parametrize(
    ("name", "feature"),
    [
        ("unit", "jobs"),
        ("code owners", "review"),
        ("cla/pullwright", "cla"),
        ("gates", "landing"),
        ("outside", "landing"),
        ("import/pullwright", "landing"),
        ("feedback/pullwright", "mirror"),
        ("pullwright/rules", "status"),
    ],
)
def test_a_check_and_its_override_belong_to_the_feature_that_declares_it(name, feature):
    land = EVERYTHING["land"] | {"checks": [{"name": "outside", "app": "other-ci"}]}
    rules, (override,) = (
        rules_of(EVERYTHING | {"land": land}),
        granted(snapshot_of(), "override", subject=name).records.grants,
    )
    assert features.of_planned_check(rules, name) == features.of_check(rules, name) == feature
    assert features.of_grant(rules, override) == feature


def test_a_label_belongs_to_the_feature_whose_section_or_prefix_names_it():
    labels = EVERYTHING["labels"] | {"size:docs": {"when": {"paths": "*.md"}}}
    rules = rules_of(EVERYTHING | {"labels": labels, "size": {"labels": {"tiny": 0}}})
    expected = {
        "tiny": "size",
        "Size/XXL": "size",
        "size:docs": "labels",
        "Python": "labels",
        "kokoro:run": "jobs",
        "held": "review",
        "cla: no": "cla",
        "ready": "landing",
        "stale": "stale",
    }
    assert features.of_labels(rules, expected) == expected


def test_an_undeclared_check_or_label_cannot_be_planned_but_a_retired_check_can_be_closed():
    rules = rules_of(EVERYTHING)
    with pytest.raises(features.Undeclared, match="the check 'unheard of'"):
        features.of_planned_check(rules, "unheard of")
    with pytest.raises(features.Undeclared, match="the label 'unheard of'"):
        features.of_labels(rules, ["unheard of"])
    retired = ReportedCheck("unheard of", "queued", None, "pullwright", ours=True)
    plan = decide(snapshot_of(state="closed", checks=(retired,)), rules)
    assert [(check.name, check.conclusion) for check in plan.checks] == [("unheard of", "cancelled")]


BEFORE_BOARD = {"covers": [feature for feature in FEATURES if feature != "board"]}


@pytest.mark.parametrize(
    ("stored", "mode"),
    [
        ({"held": {"jobs": "shadow"}}, "live"),
        ({"went_live": {"jobs": START}}, "live"),
        (BEFORE_BOARD, "live"),
        (BEFORE_BOARD | {"held": {"jobs": "shadow"}}, "off"),
        (BEFORE_BOARD | {"went_live": {"jobs": START}}, "off"),
    ],
)
def test_a_feature_newer_than_the_stored_modes_is_live_only_where_everything_always_was(stored, mode):
    def read(value):
        return msgspec.json.decode(msgspec.json.encode(value), type=EffectiveModes)

    assert read(stored).mode("board") == read(read(stored)).mode("board") == mode
    assert read(replace(read(stored), held={})).is_live("board")


@pytest.mark.parametrize("dormant", FEATURES)
def test_a_dormant_feature_does_nothing_and_leaves_the_others_at_work(dormant):
    rules, snapshot = rules_of(EVERYTHING), long_in_conflict(LATER, answers=ROLES, timeline=(said("/help"),))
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
        plan = decide(
            replace(long_in_conflict(START, labels=labels), dormant=("review",)), rules_of(EVERYTHING)
        )
        return any(errand.feature == "stale" for errand in plan.entries.errands)

    assert is_stale()
    assert not is_stale("held")
