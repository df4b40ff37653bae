"""Export and `follow` through one pull request, for a branch that the mirror may not push to."""

import pytest

from bot.mirror import Refusal, Stage
from tests.mirror.world import SETTINGS

EXPORT = "pullwright/export/main"
FOLLOW = "pullwright/third_party-widgets-main/follow"


def land(side, branch, how, message="Land it"):
    """What a forge's button does. The branch is left behind."""
    parents = ["-p", "main", *(["-p", branch] if how == "merge" else [])]
    tree = side.git("merge-tree", "--write-tree", "main", branch)
    side.git("update-ref", "refs/heads/main", side.git("commit-tree", *parents, "-m", message, tree))


@pytest.mark.parametrize("how", ["merge", "squash"])
def test_exports_wait_on_one_branch_and_go_on_after_it_lands(world, how):
    world.configure(export_to="pull_request")
    start, pull = world.public.tip(), world.pull(1, {".github/ci": "ci\n"})
    world.internal.commit({"a": "a\n"}, "Add a")
    first = world.mirror.export().proposal
    exported = world.land(pull)
    assert (exported.landed, world.public.tip(), world.public.tip(f"{EXPORT}^")) == ((), start, first.head)
    assert "or #1 will show as closed" in exported.proposal.body
    assert world.mirror.stage(1, pull.commit) == Stage.IMPORTED

    land(world.public, EXPORT, how)
    world.public.commit({".github/more": "m\n"})
    assert world.open("cold").export().proposal is None
    assert f"refs/heads/{EXPORT}" not in world.public.refs()
    assert world.mirror.stage(1, pull.commit) == (Stage.LANDED if how == "merge" else Stage.SQUASHED)
    assert [landed.merged for landed in world.landings()] == [True] * (how == "merge")
    world.configure(export_to="pull_request", internal_only=[*SETTINGS["internal_only"], "a"])
    assert world.mirror.export().proposal.title == "Apply new mirror settings"
    assert world.public.files(EXPORT).keys() == {"README.md", "src/core.py", ".github/ci", ".github/more"}


def test_a_waiting_export_yields_to_foreign_work_drift_and_a_new_forbidden_word(world):
    world.configure(export_to="pull_request")
    world.internal.commit({"a": "zeus\n"})
    before = world.public.refs(), world.internal.refs()
    head = world.open(dry_run=True).export().proposal.head
    with pytest.raises(ZeroDivisionError):
        world.open(guard=lambda side: 1 / 0).export()
    assert (world.public.refs(), world.internal.refs()) == before
    assert world.mirror.export().proposal.head == head
    assert world.open("cold").export().proposal.head == head
    world.public.commit({"mine": "m\n"}, ref=f"refs/heads/{EXPORT}")
    world.refused(Refusal.CONFLICT, world.mirror.export)
    world.public.git("update-ref", f"refs/heads/{EXPORT}", head)
    world.configure(export_to="pull_request", forbid="zeus")
    with pytest.raises(Exception, match="forbidden"):
        world.mirror.export()
    assert world.public.refs().keys() == {"refs/heads/main"}

    world.configure(export_to="pull_request")
    world.public.commit({"hotfix": "h\n"})
    world.refused(Refusal.DRIFT, world.mirror.export)
    assert world.mirror.adopt("internal").review_branch == EXPORT
    land(world.public, EXPORT, "squash")
    assert (world.mirror.export().proposal, world.mirror.verify().differences) == (None, ())


@pytest.mark.parametrize("how", ["merge", "squash"])
def test_follow_keeps_one_branch_up_to_date_with_its_reviewers_work(empty, how):
    world = empty
    world.configure(source_of_truth="public", import_to="pull_request")
    world.internal.commit({"/other": "o\n"})
    world.public.commit({"a": "1\n"})
    first = world.mirror.follow().proposal
    tip = world.internal.commit({"/other": "moved on\n"})
    assert world.mirror.follow().proposal.head == first.head
    world.internal.commit({"corp/BUILD": "b\n"}, ref=f"refs/heads/{FOLLOW}")
    world.public.commit({"a": "2\n"})
    world.mirror.follow()
    assert (world.internal.tip(), world.internal.files(FOLLOW)) == (tip, {"a": "2\n", "corp/BUILD": "b\n"})

    land(world.internal, FOLLOW, how)
    assert world.open("cold").follow().proposal is None
    world.public.commit({"a": "3\n"}, "Three")
    assert world.mirror.follow().proposal.title == "Three"
    assert world.internal.tip(f"{FOLLOW}^") == world.internal.tip()
