"""The gates, the ready label, and the decision to land."""

import pytest

from bot.model.records import Landing
from tests.policy.story import ADMIN, COLLEAGUE, MAINTAINER, OUTSIDER, TRIAGER, Story, with_records

JOB = 'jobs: {tests: {run: "true"}}\n'


@pytest.mark.parametrize(
    ("approvals", "land", "comment", "lands"),
    [
        (0, "via: merge", "Nice.", False),
        (0, "via: merge", "/lgtm", True),
        (0, "via: merge", "/merge", True),
        (0, "via: merge, auto: false", "/lgtm", False),
        (1, "via: merge", "/lgtm", True),
        (1, "via: merge, auto: false", "/lgtm", False),
        (1, "via: merge, auto: false", "/lgtm\n/merge", True),
        (1, "via: merge", "/hold\n/lgtm", False),
        (2, "via: merge", "/lgtm\n/merge", False),
        (1, "via: none, check: ready", "/lgtm\n/merge", False),
    ],
)
def test_nothing_lands_without_the_grants_that_the_rules_ask_for(approvals, land, comment, lands):
    pull = Story(f"review: {{approvals: {approvals}}}\nland: {{{land}}}")
    pull.say(MAINTAINER, comment)
    assert pull.merged == lands


@pytest.mark.parametrize(
    ("rule", "fields", "blocked"),
    [
        ("", {}, {}),
        ("", {"draft": True}, {"draft": "waiting"}),
        ("", {"paths": None}, {"files": "waiting"}),
        ("one_commit: true", {}, {}),
        ("one_commit: true", {"commit_count": 2}, {"commits": "failed"}),
        ("when: {paths: [core/]}", {}, {}),
        ("when: {paths: [docs/]}", {}, {"condition": "waiting"}),
    ],
)
def test_any_one_gate_keeps_an_approved_change_from_landing(rule, fields, blocked):
    pull = Story(f"land: {{via: merge, label: ready, {rule}}}", **fields)
    pull.approve()
    assert {name: state for name, state in pull.gates.items() if state != "passed"} == blocked
    assert pull.merged == ("ready" in pull.labels) == (not blocked)


@pytest.mark.parametrize(
    ("reports", "state"),
    [
        ([], "waiting"),
        ([(None, "builder")], "waiting"),
        ([("success", "impostor")], "waiting"),
        ([("success", "builder")], "passed"),
        ([("failure", "impostor"), ("success", "builder")], "passed"),
        ([("failure", "builder"), ("success", "impostor")], "failed"),
        ([("cancelled", "builder")], "failed"),
    ],
)
def test_the_ready_label_does_not_wait_for_an_outside_check_but_the_overall_check_does(reports, state):
    pull = Story("land: {label: ready, check: all, checks: [{name: build, app: builder}]}")
    pull.approve()
    for conclusion, app in reports:
        pull.report("build", conclusion, app)
    assert pull.gates["build"] == state
    assert ("ready" in pull.labels) == (state != "failed")
    assert pull.states == {"all": "success" if state == "passed" else "queued"}


def test_under_jaxs_rules_the_label_starts_tests_and_lands_one_commit():
    pull = Story(f"extends: jax\n{JOB}land: {{via: rebase}}", commit_count=2)
    pull.approve(COLLEAGUE)
    assert pull.labels == set()
    assert pull.runs == ()
    pull.label(MAINTAINER, "pull ready")
    assert pull.states == {"tests": "success"}
    assert "2 commits, and the rules ask for one" in pull.status
    assert pull.labels == set()
    pull.label(MAINTAINER, "skip-squash-check")
    assert pull.merged
    assert pull.labels == {"pull ready", "skip-squash-check"}


def test_under_prows_rules_the_labels_follow_the_facts():
    pull = Story(f"extends: prow\n{JOB}land: {{via: squash}}", title="WIP: a change")
    assert pull.labels == {"size/S", "needs-ok-to-test", "do-not-merge/work-in-progress"}
    pull.label(MAINTAINER, "do-not-merge/hold")
    pull.say(MAINTAINER, "/ok-to-test\n/lgtm")
    pull.change(title="A change")
    assert pull.labels == {"size/S", "do-not-merge/hold"}
    pull.unlabel(TRIAGER, "do-not-merge/hold")
    assert pull.labels == {"size/S", "do-not-merge/hold"}
    pull.unlabel(MAINTAINER, "do-not-merge/hold")
    assert pull.labels == {"size/S", "approved"}
    assert pull.merged


def test_withdrawing_a_go_ahead_says_when_an_approval_will_still_land_it():
    pull = Story("land: {via: merge, checks: [outside]}")
    pull.say(MAINTAINER, "/lgtm\n/merge")
    assert "comment `/hold`" in pull.say(MAINTAINER, "/merge cancel")


def test_an_approved_change_that_stays_open_says_what_it_waits_for():
    pull = Story("""
        review: {approvals: 2}
        jobs:
          trillium: {accelerator: v6e-256, run: "true"}
        land: {via: merge, checks: [integration]}
    """)
    pull.approve(MAINTAINER)
    pull.approve(COLLEAGUE)
    assert pull.labels == {"size:S"}
    assert "Waiting for 2 gates" in pull.status
    assert "2 of 2 approvals (`@maintainer` and `@colleague`)" in pull.status
    [job] = [line for line in pull.status.splitlines() if "| `trillium`" in line]
    assert "Waiting for permission to test this commit" in job
    assert "write access adds the label `kokoro:force-run` or comments `/test` with the commit's id" in job
    assert f"- `/test {pull.head}`" in pull.status
    assert "`integration` | Has not reported on this commit" in pull.status


@pytest.mark.parametrize("lifter", [COLLEAGUE, ADMIN])
def test_an_approved_change_is_held_until_after_a_release(lifter):
    pull = Story("review: {approvals: 1, hold_label: on hold}\nland: {via: squash}")
    pull.say(MAINTAINER, "/hold until 4.0 is released\n/lgtm")
    assert "1 of 1 approvals" in pull.status
    assert "Held by `@maintainer` (`until 4.0 is released`)" in pull.status
    assert "on hold" in pull.labels

    assert "an author cannot lift it" in pull.say(OUTSIDER, "/unhold")
    pull.wait(10 * 86400)
    assert not pull.merged

    pull.say(lifter, "/hold cancel")
    assert pull.merged
    assert "on hold" not in pull.labels


@pytest.mark.parametrize(("state", "kept"), [("imported", True), ("landed", True), ("failed", False)])
def test_labels_stay_when_the_diff_is_empty_because_the_head_has_landed(state, kept):
    pull = Story('labels: {"area:core": {when: {paths: [core/]}}}')
    before = pull.labels
    assert "area:core" in before
    pull._snapshot = with_records(
        pull._snapshot, landings=(Landing(pull.head, "main", state, pull._snapshot.now),)
    )
    pull.change(files=(), file_count=0)
    assert (pull.labels == before) == kept
