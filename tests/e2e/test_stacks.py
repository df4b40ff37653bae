"""Pull requests whose base is another one's branch."""

import pytest

from tests.support.mirror_scene import scene

__all__ = ["scene"]

LANDS = "review: {{approvals: 1}}\nland: {{via: {}}}\n"


async def stack(stage):
    """Open a parent from the branch `lower` and a child on it, and approve the child."""
    author, repo = stage.colleague, stage.repo
    await author.push(repo, "lower", {"core/lower.py": "lower\n"}, "Add the lower part", start="main")
    await author.push(repo, "upper", {"core/upper.py": "upper\n"}, "Add the upper part", start="lower")
    parent = await author.open_pull(repo, repo, "lower", "The lower part")
    child = await author.open_pull(repo, repo, "upper", "The upper part", base="lower")
    await stage.wait()
    await stage.approve(child)
    return parent, child


@pytest.mark.parametrize(
    ("via", "jobs"),
    [("squash", "jobs: {unit: {run: 'true'}}"), ("merge", ""), ("rebase", ""), ("mirror", "")],
)
async def test_a_child_waits_follows_its_parent_and_is_approved_again(stage, scene, via, jobs):
    await (scene if via == "mirror" else stage.set_up)(LANDS.format(via) + jobs)
    parent, child = await stack(stage)
    status = await stage.status(child)
    assert "Waiting for another pull request" in status and f"the branch of #{parent}," in status

    await stage.approve(parent)
    moved = await stage.pull(child)
    assert (moved["base"]["ref"], moved["merged"]) == ("main", False)
    [reply] = await stage.replies(child)
    assert "follows it to `main`" in reply and "needs approving again" in reply
    assert ("git rebase --onto" in reply) == (via != "merge")

    await stage.wait()
    await stage.approve(child)
    assert await stage.merged(child)


async def test_a_closed_parent_strands_its_child_unless_the_branch_is_protected(stage):
    await stage.set_up(LANDS.format("merge"))
    parent, child = await stack(stage)
    await stage.say(stage.colleague, parent, "/close")
    assert "closed without landing" in await stage.status(child)
    await stage.say(stage.colleague, parent, "@pullwright reopen")
    assert "has not landed" in await stage.status(child)

    stage.github.protect(stage.repo, "lower", [])
    await stage.look_again("pull", child)
    assert await stage.merged(child)


async def test_a_forks_branch_of_the_same_name_is_no_parent(stage):
    await stage.set_up(LANDS.format("merge"))
    await stage.open()
    await stage.admin.push(stage.repo, "change-0", {"other.py": "x\n"}, start="main")
    number = await stage.open({"core/second.py": "y\n"}, base="change-0")
    await stage.approve(number)
    assert await stage.merged(number)


async def test_a_strangers_pull_request_from_a_branch_holds_nothing_up(stage):
    await stage.set_up(LANDS.format("merge"))
    await stage.admin.push(stage.repo, "gpu-port", {"other.py": "x\n"}, start="main")
    await stage.outsider.open_pull(stage.repo, stage.repo, "gpu-port", "Not my branch")
    number = await stage.open(base="gpu-port")
    await stage.approve(number)
    assert await stage.merged(number)


async def test_a_child_that_github_moves_itself_needs_approving_again(stage):
    await stage.set_up(LANDS.format("merge"))
    parent, child = await stack(stage)
    await stage.stop()
    await stage.maintainer.merge(stage.repo, parent)
    await stage.github.delete_merged_branch(stage.repo, parent)
    await stage.start()
    await stage.look_again("pull", child)
    moved = await stage.pull(child)
    assert (moved["base"]["ref"], moved["state"], await stage.replies(child)) == ("main", "open", [])
    assert "Waiting for a review" in await stage.status(child)


@pytest.mark.parametrize("was_closed", [False, True])
async def test_a_child_that_github_closes_is_told_a_way_back_that_works(stage, was_closed):
    await stage.set_up(LANDS.format("merge"))
    parent, child = await stack(stage)
    tip = stage.repo.tip("lower")
    if was_closed:
        await stage.say(stage.colleague, child, "/close")
    await stage.stop()
    await stage.maintainer.merge(stage.repo, parent)
    await stage.maintainer.delete_branch(stage.repo, "lower")
    await stage.start()
    await stage.look_again()
    await stage.look_again("pull", child)
    replies = await stage.replies(child)
    assert len(replies) == (not was_closed)
    if not was_closed:
        assert f"**Restore branch** on #{parent}" in replies[0] and "to `main` by itself" in replies[0]
        await stage.maintainer.push_many(stage.repo, "lower", [], start=tip)
        await stage.colleague.edit_pull(stage.repo, child, state="open")
        await stage.settle()
        assert (await stage.pull(child))["base"]["ref"] == "main"
