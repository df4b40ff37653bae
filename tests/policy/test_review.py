"""Approvals, requests for changes and code owners."""

import pytest

from tests.policy.story import ADMIN, COLLEAGUE, MAINTAINER, OUTSIDER, PARTNER, TRIAGER, Story

HELD = "review: {approvals: 1}\nland: {via: merge, label: ready, checks: [outside]}\n"
OWNERS = "review: {code_owners: true}\nland: {via: merge}"
YES, NO = Story.approve, Story.request_changes


@pytest.mark.parametrize(
    ("reviews", "state"),
    [
        ([], "waiting"),
        ([(YES, MAINTAINER)], "waiting"),
        ([(YES, MAINTAINER), (YES, MAINTAINER)], "waiting"),
        ([(YES, MAINTAINER), (YES, TRIAGER)], "waiting"),
        ([(YES, MAINTAINER), (YES, COLLEAGUE)], "passed"),
        ([(YES, MAINTAINER), (YES, COLLEAGUE), (NO, TRIAGER)], "passed"),
        ([(YES, MAINTAINER), (YES, COLLEAGUE), (NO, ADMIN)], "failed"),
        ([(YES, MAINTAINER), (YES, COLLEAGUE), (NO, COLLEAGUE)], "failed"),
        ([(NO, ADMIN), (YES, MAINTAINER), (YES, COLLEAGUE)], "failed"),
        ([(NO, COLLEAGUE), (YES, MAINTAINER), (YES, COLLEAGUE)], "passed"),
    ],
)
def test_two_approvals_take_two_writers_and_no_writers_objection(reviews, state):
    pull = Story("review: {approvals: 2}")
    for review, person in reviews:
        review(pull, person)
    assert pull.gates["review"] == state


def test_approvals_count_only_from_those_with_the_right_and_never_the_author():
    pull = Story(HELD, COLLEAGUE)
    pull.approve(OUTSIDER)
    pull.approve(TRIAGER)
    assert "cannot approve" in pull.say(COLLEAGUE, "/approve")
    pull.label(COLLEAGUE, "ready")
    assert "0 of 1" in pull.status
    assert "ready" not in pull.labels


def test_a_request_for_changes_blocks_across_pushes_until_it_is_dismissed():
    pull = Story("extends: tensorflow\nland: {via: merge}", paths=["a.py"])
    pull.say(OUTSIDER, "/cc colleague")
    assert "awaiting review" in pull.labels
    pull.request_changes(TRIAGER)
    pull.request_changes(COLLEAGUE)
    objection = pull.last_act
    assert "awaiting review" not in pull.labels
    pull.push(["a.py"])
    pull.wait()
    assert "awaiting review" in pull.labels
    pull.approve()
    assert (
        "1 of 1 approvals (`@maintainer`); changes requested by `@colleague`, and the author" in pull.status
    )
    assert not pull.merged
    pull.dismiss(objection)
    assert pull.merged
    assert "awaiting review" not in pull.labels


@pytest.mark.parametrize(("dismissed", "state"), [(False, "passed"), (True, "waiting")])
def test_an_approval_counts_until_it_is_dismissed(dismissed, state):
    pull = Story(HELD)
    pull.approve()
    if dismissed:
        pull.dismiss(pull.last_act)
    assert pull.gates["review"] == state


@pytest.mark.parametrize(
    ("codeowners", "approvers", "lands"),
    [
        ("* @admin", [MAINTAINER], False),
        ("* @Admin", [ADMIN], True),
        ("* @admin @maintainer", [MAINTAINER], True),
        ("* @admin\n/core/ @acme/core", [ADMIN], False),
        ("* @admin\n/core/ @acme/core", [COLLEAGUE], False),
        ("* @admin\n/core/ @acme/core", [ADMIN, COLLEAGUE], True),
        ("/docs/ @admin", [MAINTAINER], True),
        ("* @partner", [PARTNER, MAINTAINER], False),
        ("* admin@example.com", [ADMIN], False),
        (None, [ADMIN], False),
    ],
)
def test_every_owned_file_needs_an_owner_who_may_approve(codeowners, approvers, lands):
    pull = Story(OWNERS, paths=["core/a.py", "b.py"], codeowners=codeowners)
    for person in approvers:
        pull.approve(person)
    assert pull.merged == lands


def test_files_that_only_the_author_owns_say_so_and_an_admin_can_pass_them():
    pull = Story(OWNERS, COLLEAGUE, codeowners="* @colleague")
    pull.approve()
    assert "Only the author or an e-mail address owns `core/new.py`" in pull.status
    pull.say(ADMIN, "/override code owners the only owner wrote it")
    assert pull.merged
