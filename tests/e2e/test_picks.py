"""The wiring of `/revert`, `/cherry-pick` and `/rebase`. What they count for is tested in tests/policy."""

from bot.github.errors import Unavailable
from bot.github.pulls import PullsApi
from bot.service.picks.requests import request_revert
from bot.service.shadow import store as shadow_store
from tests.support.controls import operate
from tests.support.stage import FOLDER

RULES = "land: {via: %s}\nreview: {approvals: 1}\ncla: {agreement: acme, exempt: [outsider]}\n"


async def land(stage, files):
    number = await stage.open(files, title="Add things")
    await stage.approve(number)
    assert await stage.merged(number)
    return number


def files(stage, branch="main"):
    return set(stage.git(stage.repo.path, "ls-tree", "--name-only", branch).split())


def own_branches(stage):
    return [ref for ref in stage.repo.refs if ref.startswith("refs/heads/pullwright/")]


async def test_a_revert_lands_through_the_mirror_on_the_askers_word_and_is_opened_once(stage):
    await stage.set_up(RULES % "mirror", mirror={})
    number = await land(stage, {"one": "1\n"})
    inside = stage.commit_internally({f"{FOLDER}/later": "x\n", "other/secret": "x\n"})
    await stage.look_again("land")
    revert = number + 1
    assert f"opened #{revert}, the revert" in await stage.say(stage.colleague, number, "/revert broke @all")
    pull = await stage.pull(revert)
    assert pull["merged"] and pull["title"] == 'Revert "Add things"'
    assert f"Reverts #{number} by @outsider" in pull["body"] and "`broke @all`" in pull["body"]
    assert "one" not in files(stage) and not own_branches(stage)
    assert "later" in files(stage) and inside[:7] not in pull["body"]
    assert "one" not in stage.git(stage.internal, "ls-tree", "--name-only", f"main:{FOLDER}").split()
    assert f"is #{revert}, and has landed" in await stage.say(stage.maintainer, number, "/revert")
    assert len(stage.repo.pulls) == 2


async def test_a_backport_waits_for_the_landing_and_keeps_the_credit_or_names_its_conflict(stage):
    await stage.set_up(RULES % "rebase")
    await stage.admin.push(stage.repo, "release/1", {"old": "x\n"}, start="main")
    await stage.admin.push(stage.repo, "release/2", {"two": "other\n"}, start="main")
    number = await stage.open({"one": "1\n"}, title="Add things", settle=False)
    await stage.push(number, {"two": "2\n"}, message="And more")
    await stage.wait()
    await stage.maintainer.label(stage.repo, number, "backport-to:release/1")
    assert "Once this has landed" in await stage.say(stage.colleague, number, "/backport release/2")
    await stage.approve(number)
    conflict, opened = (await stage.replies(number))[1:]
    assert "conflicts with `release/2` in `two`" in conflict and "git cherry-pick -x " in conflict
    assert f"opened #{number + 1}, the cherry-pick to `release/1`" in opened
    assert await stage.merged(number + 1) and files(stage, "release/1") >= {"old", "one", "two"}
    assert (
        stage.git(stage.repo.path, "log", "-1", "--format=%ae", "release/1").strip() == stage.outsider.email
    )
    assert "there is no branch `nowhere`" in await stage.say(stage.colleague, number, "/cherry-pick nowhere")


async def test_the_rules_revert_survives_a_pause_and_a_lost_reply_and_a_pusher_cannot_approve_it(
    stage, monkeypatch
):
    await stage.set_up(RULES % "merge")
    number, real = await land(stage, {"one": "1\n"}), PullsApi.open

    async def lose_the_reply(*args):
        await real(*args)
        raise Unavailable("lost")

    monkeypatch.setattr(PullsApi, "open", lose_the_reply)
    operate(stage, "pause", "repo", "--all", "--reason", "stop")
    await stage.service.db.run(request_revert, stage.repo.id, number, "hunt", "red", stage.service.now())
    await stage.look_again("pull", number)
    assert not own_branches(stage)
    operate(stage, "resume", "repo", "--all")
    await stage.look_again("pull", number, failing=True)
    await stage.stop()
    await stage.start()
    await stage.look_again("pull", number)
    (told,), revert = await stage.replies(number), number + 1
    assert f"Opened #{revert}" in told and len(stage.repo.pulls) == 2
    assert (await stage.states(revert))["cla/pullwright"] == "success" and not await stage.merged(revert)

    await stage.colleague.push(stage.repo, (await stage.pull(revert))["head"]["ref"], {"extra": "x\n"})
    await stage.wait()
    assert (await stage.states(revert))["cla/pullwright"] != "success"
    assert "someone else must approve" in await stage.say(stage.colleague, revert, "/lgtm")


async def test_one_that_was_merged_before_the_bot_came_can_be_reverted(stage):
    await stage.set_up("", start=False)
    number = await stage.open({"one": "1\n"}, settle=False)
    await stage.admin.merge(stage.repo, number, "squash")
    await stage.github.drain()
    await stage.start()
    await stage.wait()
    assert "opened #2" in await stage.say(stage.colleague, number, "/revert")


async def test_shadow_mode_only_notes_a_revert_and_a_backport(stage):
    await stage.set_up(server={"modes": {"acme/library": "shadow"}})
    await stage.wait()
    number = await stage.open({"one": "1\n"})
    await stage.say(stage.colleague, number, "/cherry-pick r1")
    await stage.admin.merge(stage.repo, number)
    await stage.wait()
    await stage.say(stage.colleague, number, "/revert")
    noted, _ = await stage.service.db.run(shadow_store.find, stage.repo.id, number)
    assert {("revert", "main"), ("cherry-pick", "r1")} <= {
        (one.step.kind, one.step.subject) for one in noted.deeds
    }
    assert stage.writes() == [] and not own_branches(stage)


async def test_a_rebase_keeps_the_approval_or_says_why_the_branch_was_left_alone(stage):
    await stage.set_up("review: {approvals: 1}\nland: {check: gates}")
    number = await stage.open({"one": "1\n"})
    await stage.approve(number)
    before = await stage.head(number)
    assert "already has everything" in await stage.say(stage.outsider, number, "/rebase")
    tip = await stage.admin.push(stage.repo, "main", {"two": "2\n"})
    await stage.outsider.edit_pull(stage.repo, number, maintainer_can_modify=False)
    assert "the fork does not allow it" in await stage.say(stage.maintainer, number, "/rebase")
    assert await stage.head(number) == before

    await stage.outsider.edit_pull(stage.repo, number, maintainer_can_modify=True)
    assert await stage.say(stage.outsider, number, "/update-branch") == ""
    assert stage.git(stage.repo.path, "rev-parse", f"{await stage.head(number)}^").strip() == tip
    assert (await stage.states(number))["gates"] == "success"

    await stage.admin.push(stage.repo, "main", {"one": "clash\n"})
    await stage.wait()
    assert "conflicts with `main` in `one`" in await stage.say(stage.outsider, number, "/rebase")


async def test_a_rebase_leaves_a_newer_push_and_a_protected_branch_alone(stage, monkeypatch):
    await stage.set_up()
    number, real, pushed = await stage.open({"one": "1\n"}), PullsApi.rebase, []
    await stage.admin.push(stage.repo, "v2", {"new": "x\n"}, start="main")
    stage.github.protect(stage.repo, "v2")
    protected = await stage.admin.open_pull(stage.repo, stage.repo, "v2", "Bring in v2")
    await stage.admin.push(stage.repo, "main", {"two": "2\n"})
    await stage.wait()

    async def overtaken(*args):
        pushed.append(await stage.push(number, {"newer": "x\n"}))
        await real(*args)

    monkeypatch.setattr(PullsApi, "rebase", overtaken)
    assert "the head has moved" in await stage.say(stage.outsider, number, "/rebase")
    assert [await stage.head(number)] == pushed
    assert "long-lived" in await stage.say(stage.maintainer, protected, "/rebase")
