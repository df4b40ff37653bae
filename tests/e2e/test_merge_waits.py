"""Merges that GitHub does not allow yet, or at all, and people whom it will not ask."""

from tests.support.mirror_scene import change_mirror_file, internal, scene
from tests.support.waiting import until

__all__ = ["scene"]

LANDS = "review: {approvals: 1}\nland: {via: squash}\n"


def merges(stage):
    return [call.status for call in stage.calls() if call.path.endswith("/merge")]


async def test_a_merge_waits_for_each_rule_of_the_branch_in_turn_and_other_events_cost_no_try(stage):
    await stage.set_up(LANDS)
    stage.github.protect(stage.repo, "main", ["build"], required_approvals=2)
    number = await stage.open()
    head = await stage.head(number)
    await stage.approve(number)
    assert 'check "build" is expected' in (status := await stage.status(number)) and "by itself" in status

    await stage.admin.set_status(stage.repo, head, "unrelated")
    await stage.say(stage.outsider, number, "Any news?")
    assert merges(stage) == [405]

    await stage.admin.set_status(stage.repo, head, "build")
    await stage.settle()
    assert "2 approving reviews are required" in await stage.status(number)

    await stage.say(stage.colleague, number, "/hold")
    await stage.approve(number, stage.colleague)
    assert merges(stage) == [405, 405]
    await stage.say(stage.colleague, number, "/unhold")
    assert merges(stage) == [405, 405, 200]


async def test_a_merge_goes_on_with_no_event_once_github_has_worked_out_that_it_can_be_made(stage):
    await stage.set_up(LANDS)
    number = await stage.open()
    stage.github.faults.mergeable_lag = 3600
    await stage.approve(number)
    assert "still working out" in await stage.status(number)
    stage.github.faults.clear()
    await until(lambda: stage.merged(number), "the merge")
    await stage.settle()
    assert merges(stage) == [405, 200]


async def test_the_status_says_why_a_stacked_pull_request_is_not_merged(stage):
    await stage.set_up(LANDS)
    stage.github.stack(stage.repo, [number := await stage.open()])
    await stage.approve(number)
    assert "Take it out of the stack" in await stage.status(number)


async def test_a_pull_request_that_github_leaves_open_after_it_has_landed_is_told_and_closed(scene):
    stage = await scene(start=False)
    stage.github.faults.indirect_merges_on_default_only = True
    await stage.admin.push(stage.repo, "r1", {".github/branch": "r1"}, start="main")
    internal(stage, "branch", "release/1", "main")
    change_mirror_file(stage, branches={"r1": "release/1"})
    await stage.start()
    await stage.approve(number := await stage.open(base="r1"))
    await stage.wait()
    await stage.look_again("pull", number)
    assert (await stage.pull(number))["state"] == "closed"
    assert ["has landed on `r1`" in reply for reply in await stage.replies(number)] == [True]
    assert "Landed" in await stage.status(number)


async def test_a_reviewer_who_has_left_is_named_and_the_others_are_asked(stage):
    stage.github.add_user("leaver")
    await stage.set_up("reviewers: {all: {users: [leaver, maintainer], count: 2}}")
    number = await stage.open()
    await stage.say(stage.maintainer, number, "/cc @outsider @colleague")
    assert [one["login"] for one in (await stage.pull(number))["requested_reviewers"]] == [
        "maintainer",
        "colleague",
    ]
    refusal, answer = await stage.replies(number)
    assert "`leaver`" in refusal and "maintainer" not in refusal and "is the author" in answer
