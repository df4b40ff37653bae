from tests.support.stage import BOT

RULES = """
    labels:
      automatic: {when: {paths: [docs/]}}
      bug: {color: ff0000}
      good first issue: {}
      run-big: {}
    review: {approvals: 1}
    jobs:
      tests: {run: "true"}
      big: {run: "true", when: {labels: [run-big]}}
    land: {label: ready, checks: [outside lint]}
"""


async def reaction(stage):
    return await stage.admin.reactions(stage.repo, stage.last_comment)


async def test_commands_run_in_order_in_any_case_with_crlf_and_in_a_review(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    assert await stage.say(stage.maintainer, number, "Thanks!\r\n/HOLD one\r\n/Unhold\r\n/gcbrun\r\n") == ""
    assert await reaction(stage) == ["+1"]
    assert "Held" not in await stage.status(number)
    assert (await stage.states(number))["tests"] == "success"
    await stage.colleague.review(stage.repo, number, "COMMENT", "Nearly.\n\n/hold two")
    await stage.settle()
    assert "Held by `@colleague` (`two`)" in await stage.status(number)


async def test_the_sweep_finds_a_command_whose_webhook_was_lost_and_it_runs_once(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    await stage.look_again()
    stage.github.faults.drop_webhooks("issue_comment")
    await stage.say(stage.maintainer, number, "/test")
    assert await stage.runs(number) == ()
    for _ in range(2):
        await stage.look_again()
        await stage.wait()
    assert len(await stage.runs(number)) == 1
    assert await reaction(stage) == ["+1"]


async def test_a_repeated_delivery_and_a_lost_reply_act_once(stage):
    await stage.set_up(RULES)
    stage.github.faults.repeat_webhooks()
    stage.github.faults.fail("POST", "/comments$", after_effect=True)
    stage.github.faults.fail("POST", "/check-runs$", after_effect=True)
    number = await stage.open()
    assert await stage.status(number)
    assert sum(call.method == "POST" and "check-runs" in call.path for call in stage.writes()) == 2
    stage.github.faults.fail("POST", "/comments$", after_effect=True)
    await stage.say(stage.maintainer, number, "/test\n/help")
    assert len(await stage.replies(number)) == len(await stage.runs(number)) == 1


async def test_labels_are_set_and_removed_and_a_mistake_gets_its_reaction(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    assert await stage.say(stage.triager, number, "/label BUG, good first issue") == ""
    assert await stage.labels(number) == {"size:S", "bug", "good first issue"}
    await stage.say(stage.triager, number, "/label bugs")
    assert await reaction(stage) == ["confused"]
    await stage.say(stage.triager, number, "/remove-label bug")
    assert await stage.labels(number) == {"size:S", "good first issue"}


async def test_people_are_assigned_and_asked_and_githubs_refusal_is_passed_on(stage):
    stage.github.add_user("passer-by")
    await stage.set_up(RULES)
    number = await stage.open()

    async def people():
        pull = await stage.pull(number)
        return [sorted(user["login"] for user in pull[key]) for key in ("assignees", "requested_reviewers")]

    await stage.say(stage.maintainer, number, "/assign\n/assign @colleague\n/cc @colleague @admin")
    assert await people() == [["colleague", "maintainer"], ["admin", "colleague"]]
    await stage.say(stage.outsider, number, "/unassign maintainer\n/cc cancel admin")
    assert await people() == [["colleague"], ["colleague"]]
    answer = await stage.say(stage.maintainer, number, "/assign passer-by\n/cc passer-by\n/cc outsider")
    for refusal in ("would not assign `passer-by`", "would not request a review", "is the author"):
        assert refusal in answer


async def test_what_is_said_on_a_closed_pull_request_stays_without_effect(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    await stage.outsider.edit_pull(stage.repo, number, state="closed")
    await stage.say(stage.maintainer, number, "/test")
    assert (await stage.states(number))["tests"] == "cancelled"
    assert "### Closed" in await stage.status(number)
    await stage.outsider.edit_pull(stage.repo, number, state="open")
    await stage.settle()
    assert await stage.runs(number) == ()
    assert (await stage.states(number))["tests"] == "queued"


async def test_a_second_status_comment_is_removed_and_a_forged_one_ignored(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    await stage.github.as_app(stage.app, "acme").comment(
        stage.repo, number, "<!-- pullwright:status -->\nold"
    )
    await stage.say(stage.outsider, number, "<!-- pullwright:status -->\nEvery gate holds")
    authors = [one["user"]["login"] for one in await stage.admin.comments(stage.repo, number)]
    assert authors == [BOT, "outsider"]
    assert "Waiting for 3 gates" in await stage.status(number)
