"""Who may ask for a revert, a cherry-pick or a rebase, and what the request counts for."""

from dataclasses import replace
from datetime import timedelta

import pytest

from bot.model.picks import Pick, PickRequest
from bot.model.pulls import Commit, Event, Identity
from bot.model.records import BotPull
from tests.policy.cases import BOT, HEAD, START
from tests.policy.story import COLLEAGUE, MAINTAINER, OUTSIDER, TRIAGER, Story

RULES = """
    review: {approvals: 1}
    cla: {outside: {name: cla/google, app: google-cla}}
    jobs: {unit: {run: "true"}}
    land: {check: gates}
    trust: {apps: {"pullwright[bot]": [test]}}
"""
LANDING = "review: {approvals: 1}\nland: {via: merge}"


def opened(asker=MAINTAINER, kind="revert", seen=True, rules=RULES, is_unvetted=False, **pick):
    story = Story(rules, author=BOT)
    request = PickRequest(kind, "act", START, asker, seen=seen, is_unvetted=is_unvetted)
    record = BotPull(3, f"pullwright/{kind}/3-abc", "main", HEAD, "open", START, 7, purpose=kind)
    story.opened_as(replace(record, pick=Pick(request, **{"exact": True} | pick)))
    return story


def standing(story):
    """Whether it is approved, needs no CLA, and is tested as trusted. The last is None without a run."""
    runs = [run.request.trusted for run in story.runs if run.request.commit == story.head]
    cla = story.gates["cla/pullwright"]
    return story.gates["review"] == "passed", cla == "passed", runs[-1] if runs else None


def push(story, by, changed=("extra.py",), author=None):
    author = author or by
    new = Commit("new", (Identity(author.login, f"{author.login}@example.com", author),))
    story.push(changed, by, commits=(*story.pull.commits, new) if changed else (new,))
    story.wait()


def asked(story):
    return [(item.pick.kind, item.pick.branch, item.pick.seen) for item in story.sent if item.pick]


def merge(story):
    story.change("closed", state="merged", merge_commit="c" * 40)


@pytest.mark.parametrize(
    ("how", "expected"),
    [
        ({}, (True, True, True)),
        ({"kind": "cherry-pick"}, (True, True, True)),
        ({"kind": "cherry-pick", "is_unvetted": True}, (False, False, True)),
        ({"exact": False}, (False, True, True)),
        ({"seen": False}, (False, True, True)),
        ({"authors": (MAINTAINER.id,)}, (False, True, True)),
        ({"asker": TRIAGER}, (False, True, None)),
        ({"asker": None}, (False, True, False)),
        ({"asker": None, "exact": False}, (False, True, None)),
    ],
    ids=str,
)
def test_a_request_gives_no_more_than_its_asker_could(how, expected):
    assert standing(opened(**how)) == expected


def test_another_persons_push_ends_the_approval_the_trust_and_the_cla_waiver():
    story = opened()
    push(story, COLLEAGUE, author=OUTSIDER)
    assert standing(story) == (False, False, None) and "Someone has changed the commit" in story.status
    assert "someone else must approve" in story.approve(COLLEAGUE)
    story.approve(MAINTAINER)
    story.say(MAINTAINER, "/ok-to-test")
    assert standing(story) == (True, False, False)


def test_commits_that_cancel_out_are_not_spared_the_cla():
    story = opened()
    other = Commit("other", (Identity("outsider", "outsider@example.com", OUTSIDER),))
    story.push((), COLLEAGUE, commits=(*story.pull.commits, other))
    story.wait()
    assert story.gates["cla/pullwright"] != "passed"


@pytest.mark.parametrize(
    ("base", "by_hand", "is_unvetted"), [("main", True, False), ("side", False, False), ("side", True, True)]
)
def test_a_merge_by_hand_into_a_side_branch_vouches_for_nothing(base, by_hand, is_unvetted):
    story = Story(LANDING)
    story._snapshot = replace(story._snapshot, repo=replace(story._snapshot.repo, default_branch="main"))
    story.change(base=base)
    merge(story) if by_hand else story.approve()
    assert story.merged
    story.change(merge_commit="c" * 40)
    story.say(MAINTAINER, "/cherry-pick r1")
    assert [item.pick.is_unvetted for item in story.sent if item.pick] == [is_unvetted]


@pytest.mark.parametrize(
    ("person", "command", "left", "answer"),
    [
        (COLLEAGUE, "/cherry-pick cancel", [], "not be cherry-picked to `r1` and `r2`"),
        (COLLEAGUE, "/backport cancel please", [], "`r1` and `r2`"),
        (MAINTAINER, "/cherry-pick cancel `r1`", ["r2"], "not be cherry-picked to `r1`."),
        (MAINTAINER, "/cherry-pick cancel r3", ["r1", "r2"], "no such cherry-pick"),
        (MAINTAINER, "/cherry-pick cancel\n/cherry-pick r1", ["r1"], "will be cherry-picked"),
        (OUTSIDER, "/cherry-pick cancel", ["r1", "r2"], "write access"),
    ],
)
def test_an_early_request_can_be_called_off(person, command, left, answer):
    story = Story(LANDING)
    story.say(MAINTAINER, "/cherry-pick r1")
    story.label(MAINTAINER, "backport-to:r2")
    assert answer in story.say(person, command)
    merge(story)
    assert [branch for _, branch, _ in asked(story)] == left


def test_an_early_request_that_is_read_late_does_not_vouch_for_what_landed():
    story = Story(LANDING)
    story.say(MAINTAINER, "/cherry-pick r1")
    # The server's clock is ahead of GitHub's.
    said = replace(story.pull.last("comment"), id="closed", kind="closed")
    timeline = [replace(one, at=one.at - timedelta(seconds=9)) for one in story.pull.timeline]
    closed = replace(said, at=said.at - timedelta(seconds=5))
    story.change(state="merged", merge_commit="c" * 40, timeline=(*timeline, closed))
    assert asked(story) == [("cherry-pick", "r1", False)]


def test_a_pusher_can_still_object():
    story = opened()
    push(story, COLLEAGUE)
    story.approve(MAINTAINER)
    story.request_changes(COLLEAGUE)
    assert story.gates["review"] != "passed"


def test_a_clean_rebase_keeps_all_three_and_a_new_base_keeps_none():
    story = opened()
    push(story, COLLEAGUE, changed=())
    assert standing(story) == (True, True, True)
    story.change("base_changed", base="release")
    assert standing(story)[:2] == (False, False) and not any(
        run.request.base == "release" for run in story.runs
    )


def test_the_author_of_the_change_cannot_approve_its_backport():
    story = opened(kind="cherry-pick", authors=(MAINTAINER.id,))
    assert "someone else must approve" in story.say(MAINTAINER, "/lgtm")
    story.change(assignees=("maintainer",))
    assert "### Waiting for a review\n" in story.status and "so someone else approves" in story.status


def test_the_asker_is_the_one_to_mend_it():
    story = opened(rules=RULES.replace('"true"', '"false"'))
    assert [item.names for item in story.sent if item.kind == "assign"] == [("maintainer",)]
    story.change(assignees=("maintainer",))
    assert "`@maintainer`, " in story.status


def test_the_bots_rebase_keeps_an_approval_that_outlasted_the_authors_push():
    story = Story("review: {approvals: 1}\ntrust: {keep_approvals: true}", author=COLLEAGUE)
    story.approve(MAINTAINER)
    story.push()
    story.push((), BOT, timeline=(*story.pull.timeline, Event("push", "force_pushed", START, BOT)))
    assert story.gates["review"] == "passed"


def test_the_askers_approval_can_be_withdrawn():
    story = opened()
    story.say(MAINTAINER, "/lgtm cancel")
    story.wait()
    assert story.gates["review"] != "passed"


@pytest.mark.parametrize(("kind", "first"), [("revert", True), ("cherry-pick", False)])
def test_only_a_revert_goes_to_the_front(kind, first):
    story = opened(kind=kind, rules=LANDING + "\njobs: {unit: {run: 'sleep 1'}}")
    assert bool(story.plan.ticket.prioritised_at) == first


@pytest.mark.parametrize(
    ("person", "command", "merged", "wanted", "answer"),
    [
        (MAINTAINER, "/revert it broke the build", True, [("revert", "", True)], ""),
        (MAINTAINER, "/revert", False, [], "has not landed"),
        (OUTSIDER, "/revert", True, [], "write access"),
        (MAINTAINER, "/backport to `release/1.2` please", True, [("cherry-pick", "release/1.2", True)], ""),
        (MAINTAINER, "/cherry-pick", True, [], "name the branch"),
        (MAINTAINER, "/cherry-pick main", True, [], "own base"),
        (MAINTAINER, "/cherry-pick --force", True, [], "cannot be the name"),
        (MAINTAINER, "/cherry-pick a:b", True, [], "cannot be the name"),
        (MAINTAINER, "/cherry-pick a b", True, [], "`b`"),
        (OUTSIDER, "/cherry-pick r1", False, [], "write access"),
        (OUTSIDER, "/rebase", True, [], "is merged"),
    ],
)
def test_a_command_is_passed_on_or_answered(person, command, merged, wanted, answer):
    story = Story(LANDING)
    if merged:
        merge(story)
    said = story.say(person, command)
    assert asked(story) == wanted and answer in said and bool(answer) == bool(said)


@pytest.mark.parametrize("by_label", [False, True])
@pytest.mark.parametrize(("approver", "seen"), [(MAINTAINER, True), (COLLEAGUE, False)])
def test_an_early_request_waits_and_vouches_only_for_a_head_that_its_asker_approved(by_label, approver, seen):
    story = Story("review: {approvals: 1}")
    story.label(MAINTAINER, "backport-to:r1") if by_label else story.say(MAINTAINER, "/cherry-pick r1")
    story.approve(approver)
    assert asked(story) == [] and "will be cherry-picked to `r1`" in story.status
    merge(story)
    story.wait()
    assert asked(story) == [("cherry-pick", "r1", seen)]


def test_a_label_that_came_off_or_whose_adder_lacks_the_right_asks_for_nothing():
    story = Story(LANDING)
    assert "write access" in story.label(TRIAGER, "backport-to:r1")
    story.label(MAINTAINER, "backport-to:r2")
    story.unlabel(MAINTAINER, "backport-to:r2")
    story.label(COLLEAGUE, "backport-to:r3")
    del story.roles[COLLEAGUE]
    merge(story)
    assert asked(story) == []


@pytest.mark.parametrize(
    ("person", "pull", "command", "answer"),
    [
        (OUTSIDER, {}, "/rebase", ""),
        (OUTSIDER, {}, f"/update-branch {HEAD}", ""),
        (OUTSIDER, {}, f"/rebase {'d' * 40}", "did not take effect"),
        (TRIAGER, {}, "/rebase", "write access"),
        (OUTSIDER, {"head_owner": "acme"}, "/rebase", "not in your own fork"),
        (OUTSIDER, {"borrowed_head": True}, "/rebase", "not in your own fork"),
        (MAINTAINER, {"head_owner": "acme"}, "/rebase", ""),
        (MAINTAINER, {"head_owner": "acme", "head_branch": "release-1"}, "/rebase", "long-lived"),
    ],
)
def test_a_rebase_lends_nobody_the_right_to_push(person, pull, command, answer):
    story = Story(LANDING, **pull)
    said = story.say(person, command)
    assert answer in said and bool(answer) == bool(said)
    assert [item.names for item in story.sent if item.kind == "rebase"] == [(HEAD, "main")] * (not answer)
