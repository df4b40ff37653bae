"""Who can grant, to which commit, and for how long."""

import re

import pytest

from bot.model.people import Role
from tests.policy.story import ADMIN, COLLEAGUE, MAINTAINER, OUTSIDER, PARTNER, TRIAGER, Story, app

JOB = 'jobs: {tests: {run: "true"}}\n'
HELD = "review: {approvals: 1}\nland: {via: merge, label: ready, checks: [outside]}\n"
PARTNERS = "trust: {teams: [acme/partners]}\n"


@pytest.mark.parametrize(
    ("author", "pull", "state"),
    [
        (COLLEAGUE, {}, "success"),
        (PARTNER, {}, "success"),
        (app("tester"), {}, "success"),
        (TRIAGER, {}, "queued"),
        (OUTSIDER, {}, "queued"),
        (app("stranger"), {}, "queued"),
        (None, {}, "queued"),
        (COLLEAGUE, {"draft": True}, "queued"),
        (COLLEAGUE, {"borrowed_head": True, "head_owner": "outsider"}, "queued"),
        (COLLEAGUE, {"borrowed_head": True, "head_owner": "Labs"}, "success"),
    ],
)
def test_only_a_trusted_authors_own_branch_is_tested_at_once(author, pull, state):
    trust = 'trust: {teams: [acme/partners], forks: [labs], apps: {"tester[bot]": [test]}}'
    assert Story(JOB + trust, author, **pull).states == {"tests": state}


def test_only_write_access_grants_a_test():
    pull, stranger = Story(JOB), app("stranger")
    assert "it takes someone with write access" in pull.label(TRIAGER, "kokoro:force-run")
    assert "write access" in pull.say(OUTSIDER, f"/test {pull.head}")
    assert "may not be tested yet" in pull.say(OUTSIDER, "/retest")
    pull.label(stranger, "kokoro:force-run")
    assert pull.say(stranger, f"/ok-to-test {pull.head}") == ""
    assert pull.runs == ()
    assert pull.labels == {"size:S"}


@pytest.mark.parametrize(
    ("author", "age", "tested", "approvals"),
    [
        (COLLEAGUE, 5, True, "1 of 1"),
        (PARTNER, 5, True, "0 of 1"),
        (OUTSIDER, 5, False, "0 of 1"),
        (OUTSIDER, 118, False, "0 of 1"),
        (OUTSIDER, 119, True, "1 of 1"),
    ],
)
def test_writers_are_spared_the_two_minutes_wait_and_partners_only_for_tests(author, age, tested, approvals):
    pull = Story(JOB + HELD + PARTNERS, author, age=age)
    answer = pull.say(MAINTAINER, "/test\n/lgtm")
    assert ("`/test`" not in answer) == tested
    assert bool(pull.runs) == tested
    assert approvals in pull.status


def test_a_command_that_names_an_old_or_short_commit_id_is_refused():
    pull = Story(JOB)
    old, head = pull.head, pull.push()
    pull.wait()
    assert f"is not the head; that is now `{head}`" in pull.say(MAINTAINER, f"/test {old}")
    assert "give all of it" in pull.say(MAINTAINER, f"/ok-to-test {head[:12]}")
    assert pull.runs == ()


def test_approval_then_a_push_then_the_label_grants_nothing_and_says_why():
    pull = Story(HELD)
    approved = pull.head
    pull.approve()
    assert "ready" in pull.labels
    pull.push()
    pull.report("outside")
    pull.wait(10)
    assert "adding the label `ready` did not take effect" in pull.label(MAINTAINER, "ready")
    assert f"gave `{approved[:7]}` lapsed: the new head changes `core/new.py`" in pull.status
    assert "ready" not in pull.labels
    assert not pull.merged


def test_the_commands_offered_for_a_refused_ready_label_do_all_that_it_would_have():
    pull = Story("extends: jax\n" + JOB + "land: {via: merge}", age=5)
    refusal = pull.label(MAINTAINER, "pull ready")
    assert not pull.merged
    pull.say(MAINTAINER, "\n".join(re.findall("`(/.*?)`", refusal)))
    assert pull.merged


@pytest.mark.parametrize(
    ("changed", "role", "survives"),
    [((), Role.WRITE, True), (("a.py",), Role.WRITE, False), ((), Role.READ, False), ((), None, False)],
)
def test_grants_survive_a_push_only_if_the_change_is_the_same_and_the_giver_has_the_right(
    changed, role, survives
):
    pull = Story(JOB + HELD)
    pull.say(MAINTAINER, "/lgtm\n/ok-to-test")
    pull.roles[MAINTAINER] = role
    pull.push(changed)
    assert pull.gates["review"] == ("passed" if survives else "waiting")
    assert pull.states["tests"] == ("success" if survives else "queued")


def test_one_permission_to_test_does_not_buy_endless_runs():
    pull = Story('jobs: {tests: {run: "false"}}')
    pull.say(MAINTAINER, "/test")
    for _ in range(7):
        pull.push(changed=())
    assert len(pull.runs) == 6


@pytest.mark.parametrize(
    ("kinds", "lands"), [("test", False), ("land", False), ("approve", False), ("approve, land", True)]
)
def test_an_app_grants_by_the_ready_label_only_what_the_rules_let_it(kinds, lands):
    pull = Story(f"""
        trust: {{apps: {{"helper[bot]": [{kinds}]}}}}
        review: {{approvals: 1}}
        land: {{via: merge, label: ready}}
    """)
    pull.label(app("helper"), "ready")
    assert pull.merged == lands


@pytest.mark.parametrize("giver", [MAINTAINER, COLLEAGUE, ADMIN])
@pytest.mark.parametrize("role", [Role.TRIAGE, None, Role.ADMIN])
def test_nothing_lands_on_a_right_that_was_lost_or_cannot_be_read(giver, role):
    pull = Story("review: {approvals: 1}\nland: {via: merge, auto: false, checks: [lint, outside]}")
    pull.say(MAINTAINER, "/lgtm")
    pull.say(COLLEAGUE, "/merge")
    pull.say(ADMIN, "/override lint it is down")
    pull.roles[giver] = role
    pull.report("outside")
    assert pull.merged == (role == Role.ADMIN)


@pytest.mark.parametrize(
    ("then", "counts"),
    [
        (lambda pull: None, True),
        (lambda pull: pull.push(), False),
        (lambda pull: pull.change("force_pushed"), False),
        (lambda pull: pull.change("base_changed", base="stable"), False),
    ],
)
def test_a_head_that_has_not_moved_since_the_opening_needs_no_wait(then, counts):
    pull = Story(JOB + HELD, age=0)
    pull.announce_opening()
    then(pull)
    assert (pull.approve() + pull.label(MAINTAINER, "kokoro:force-run") == "") == counts
    assert (pull.gates["review"] == "passed", bool(pull.runs)) == (counts, counts)


def test_one_persons_doubted_acts_share_one_answer_whose_commands_do_them_all():
    pull = Story(JOB + "review: {approvals: 1}\nland: {via: merge, auto: false}", age=5)
    pull.approve()
    pull.label(MAINTAINER, "kokoro:force-run")
    pull.say(MAINTAINER, "/merge thanks")
    [answer] = pull.replies
    assert "your approval, adding the label `kokoro:force-run` and `/merge` did not take effect" in answer
    assert "@colleague: `/lgtm` did not" in pull.say(COLLEAGUE, "/lgtm")
    pull.say(MAINTAINER, "\n".join(re.findall(f"`(/[^`]* {pull.head})`", answer)))
    assert pull.merged


def test_a_doubted_act_long_after_the_last_gets_an_answer_of_its_own():
    pull = Story(JOB + HELD + "trust: {settle: 1h}", age=5)
    pull.approve()
    pull.wait(600)
    assert "@maintainer: `/test` did not" in pull.say(MAINTAINER, "/test")


@pytest.mark.parametrize(
    ("keep", "author", "fields", "pushers", "kept"),
    [
        ("true", COLLEAGUE, {}, [None, None], True),
        ("false", COLLEAGUE, {}, [None], False),
        ("true", OUTSIDER, {}, [None], False),
        ("true", COLLEAGUE, {"borrowed_head": True, "head_owner": "outsider"}, [None], False),
        ("true", COLLEAGUE, {}, [MAINTAINER], False),
        ("true", COLLEAGUE, {}, [app("formatter"), None], False),
    ],
)
def test_rules_may_keep_approvals_across_a_writers_own_pushes(keep, author, fields, pushers, kept):
    pull = Story(HELD + f"trust: {{keep_approvals: {keep}}}", author, **fields)
    pull.approve()
    for pusher in pushers:
        pull.push(by=pusher)
    assert (pull.gates["review"] == "passed") == kept


@pytest.mark.parametrize(
    "end",
    [
        lambda pull: pull.say(MAINTAINER, "/lgtm cancel"),
        lambda pull: pull.change("base_changed", base="stable"),
        lambda pull: pull.roles.pop(MAINTAINER),
        lambda pull: pull.roles.pop(COLLEAGUE),
    ],
)
def test_a_kept_approval_ends_like_any_other(end):
    pull = Story(HELD + "trust: {keep_approvals: true}", COLLEAGUE)
    pull.approve()
    pull.push()
    end(pull)
    pull.push()
    assert pull.gates["review"] == "waiting"


@pytest.mark.parametrize(("role", "merged"), [(Role.WRITE, True), (Role.READ, False), (None, False)])
def test_a_kept_approval_lands_only_while_the_author_can_still_write(role, merged):
    rules = "review: {approvals: 1}\nland: {via: merge, checks: [outside]}\ntrust: {keep_approvals: true}"
    pull = Story(rules, COLLEAGUE)
    pull.approve()
    pull.push()
    pull.roles[COLLEAGUE] = role
    pull.report("outside")
    assert pull.merged == merged
