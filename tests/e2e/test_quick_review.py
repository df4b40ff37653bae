"""A review given moments after a pull request was opened or pushed to."""

RULES = "review: {approvals: 1}\nland: {via: merge, auto: false}\ntrust: {keep_approvals: true}\n"


async def test_only_a_push_brings_a_wait_and_its_refusals_share_one_comment(stage):
    await stage.set_up(RULES)
    number = await stage.open(settle=False)
    await stage.wait(5)
    assert await stage.say(stage.maintainer, number, "/lgtm thanks!\n/retitle A better title") == ""
    assert (await stage.pull(number))["title"] == "A better title"

    head = await stage.push(number, {"core/more.py": "x\n"})
    await stage.wait(5)
    await stage.approve(number)
    await stage.say(stage.maintainer, number, "/merge")
    [reply] = await stage.replies(number)
    assert "your approval and `/merge` did not take effect" in reply
    await stage.say(stage.maintainer, number, f"/approve {head}\n/merge {head}")
    assert await stage.merged(number)
    assert "| `/help`" in await stage.say(stage.outsider, number, "/help")


async def test_an_approval_is_kept_across_a_writers_own_push(stage):
    await stage.set_up(RULES)
    number = await stage.open(author=stage.colleague)
    await stage.approve(number)
    await stage.push(number, {"core/more.py": "x\n"})
    await stage.wait()
    await stage.say(stage.maintainer, number, "/merge")
    assert await stage.merged(number)
