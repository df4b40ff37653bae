from bot.config.rules.commands import COMMANDS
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


async def test_quoted_hidden_and_edited_grants_and_the_bots_own_help_give_nothing(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    await stage.say(stage.maintainer, number, "```\n/test\n```\n> /test\n\n<!--\n/test\n-->")
    await stage.maintainer.edit_comment(stage.repo, stage.last_comment, "/test")
    await stage.settle()
    assert "never taken from an edited comment" in (await stage.replies(number))[0]
    answer = await stage.say(stage.outsider, number, "/help")
    assert all(f"`/{name}" in answer for name in COMMANDS)
    await stage.look_again("pull", number)
    assert await stage.runs(number) == ()
    assert len(await stage.replies(number)) == 2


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


async def test_a_near_miss_gets_a_suggestion_and_another_bots_command_silence(stage):
    await stage.set_up(RULES + "    commands: {assign: []}\n")
    number = await stage.open()
    assert "Did you mean `/retest`?" in await stage.say(stage.outsider, number, "/retset")
    assert await reaction(stage) == ["confused"]
    assert "Did you mean `tests`?" in await stage.say(stage.maintainer, number, "/test tets")
    assert await stage.say(stage.outsider, number, "/gemini review\n/close\n/rebase\n/assign") == ""
    assert await reaction(stage) == []


async def test_label_sets_only_labels_that_exist_and_grant_nothing(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    assert await stage.say(stage.triager, number, "/label BUG, good first issue") == ""
    assert await stage.labels(number) == {"size:S", "bug", "good first issue"}
    guarded = ("ready", "kokoro:force-run", "run-big", "automatic", "size:XL")
    answer = await stage.say(stage.admin, number, "\n".join(f"/label {name}" for name in guarded))
    assert answer.count("a command cannot change it") == len(guarded)
    assert "Did you mean `bug`?" in await stage.say(stage.triager, number, "/label bugs")
    assert "triage access" in await stage.say(stage.outsider, number, "/remove-label bug")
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


async def test_cancel_forms_take_grants_back(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    await stage.say(stage.maintainer, number, "/lgtm")
    assert "ready" in await stage.labels(number)
    assert "nothing of yours" in await stage.say(stage.colleague, number, "/approve cancel")
    await stage.say(stage.maintainer, number, "/lgtm cancel")
    assert "ready" not in await stage.labels(number)
    await stage.say(stage.maintainer, number, "/ok-to-test\n/ok-to-test cancel")
    assert await stage.runs(number) == ()


async def test_an_admin_overrides_one_check_on_one_commit_with_a_reason(stage):
    await stage.set_up(RULES)
    number = await stage.open()
    assert "admin access" in await stage.say(stage.maintainer, number, "/override tests because")
    assert "give a reason" in await stage.say(stage.admin, number, "/override tests")
    await stage.say(stage.admin, number, "/override tests no chips today\n/override outside lint it is down")
    assert (await stage.states(number))["tests"] == "success"
    assert "`outside lint` | Overridden by `@admin`: `it is down`" in await stage.status(number)
    assert await stage.runs(number) == ()
    await stage.push(number, {"more.py": "x\n"})
    await stage.settle()
    assert "Overridden" not in await stage.status(number)


async def test_who_may_use_a_command_is_a_rule_that_binds_its_twin_too(stage):
    stage.github.add_team("acme/testers", [stage.triager])
    await stage.set_up(RULES + "    commands: {test: [acme/testers], approve: [admin]}\n")
    number = await stage.open()
    answer = await stage.say(stage.maintainer, number, "/test\n/ok-to-test\n/lgtm")
    assert (answer.count("a member of `acme/testers`"), answer.count("admin access")) == (2, 1)
    assert await stage.say(stage.triager, number, "/test") == ""
    assert len(await stage.runs(number)) == 1


async def test_why_gives_every_gate_and_label_with_its_line(stage):
    await stage.set_up(RULES)
    number = await stage.open({"docs/a.md": "a\n"})
    rows = (await stage.say(stage.outsider, number, "/why")).splitlines()

    def row(name):
        return next(row for row in rows if f"| `{name}` |" in row)

    assert "a changed file matches `docs/` | `.github/pullwright.yaml:4`" in row("automatic")
    assert "write access, other than the author, approves. | `.github/pullwright.yaml:8`" in row("review")
    assert "`.github/pullwright.yaml:10`" in row("tests")
    assert "1 changed line counted | `rules/default.yaml:6`" in row("size:XS")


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
