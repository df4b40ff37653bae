"""The trust rules: who can grant, to which commit, and for how long."""

import re

from tests.support.stage import lines

JOB = 'jobs: {tests: {run: "true"}}\n'
HELD = "review: {approvals: 1}\nland: {via: merge, label: ready, checks: [outside]}\n"


async def test_force_run_grants_one_commit_and_a_push_needs_a_new_grant(stage):
    await stage.set_up(JOB)
    number = await stage.open()
    first = await stage.head(number)
    await stage.maintainer.label(stage.repo, number, "kokoro:force-run")
    await stage.settle()
    assert await stage.labels(number) == {"size:S"}
    assert await stage.states(number) == {"tests": "success"}
    reported = [call.request["status"] for call in stage.writes() if "check-runs" in call.path]
    assert (reported[0], reported[-1]) == ("queued", "completed")

    await stage.push(number, {"core/new.py": lines(13)})
    await stage.settle()
    assert await stage.states(number) == {"tests": "queued"}
    assert [run.request.commit for run in await stage.runs(number)] == [first]


async def test_only_write_access_grants_a_test(stage):
    await stage.set_up(JOB)
    stranger_app = stage.github.as_app(stage.github.add_app("stranger"), "acme")
    number = await stage.open()
    head = await stage.head(number)
    await stage.triager.label(stage.repo, number, "kokoro:force-run")
    await stage.settle()
    assert "it takes someone with write access" in (await stage.replies(number))[0]
    assert "write access" in await stage.say(stage.outsider, number, f"/test {head}")
    assert "may not be tested yet" in await stage.say(stage.outsider, number, "/retest")
    await stranger_app.label(stage.repo, number, "kokoro:force-run")
    assert await stage.say(stranger_app, number, f"/ok-to-test {head}") == ""
    assert await stage.runs(number) == ()
    assert await stage.labels(number) == {"size:S"}


async def test_writers_and_trusted_teams_are_tested_at_once(stage):
    partner = stage.github.add_user("partner")
    stage.github.add_team("acme/partners", [partner])
    await stage.set_up(JOB + "trust: {teams: [acme/partners]}")
    for author, state in [(partner, "success"), (stage.colleague, "success"), (stage.triager, "queued")]:
        assert await stage.states(await stage.open(author=author)) == {"tests": state}


async def test_a_writer_who_opens_an_outsiders_branch_does_not_lend_it_their_trust(stage):
    await stage.set_up(JOB)
    fork = await stage.outsider.fork(stage.repo)
    await stage.outsider.push(fork, "theirs", {"a.py": "a\n"})
    number = await stage.maintainer.open_pull(stage.repo, fork, "theirs", "Borrowed")
    await stage.settle()
    assert await stage.runs(number) == ()


async def test_an_act_soon_after_a_push_grants_nothing_but_the_offered_command_does(stage):
    await stage.set_up(JOB)
    number = await stage.open()
    head = await stage.push(number, {"core/new.py": "import os\n"})
    await stage.wait(30)
    answer = await stage.say(stage.maintainer, number, "/test tests")
    assert "less than 2 minutes before" in answer
    assert f"`/test tests {head}`" in answer
    assert await stage.runs(number) == ()
    assert await stage.say(stage.maintainer, number, f"/test tests {head}") == ""
    assert await stage.states(number) == {"tests": "success"}


async def test_writers_are_spared_the_wait_and_partners_only_for_tests(stage):
    partner = stage.github.add_user("partner")
    stage.github.add_team("acme/partners", [partner])
    await stage.set_up(JOB + HELD + "trust: {teams: [acme/partners]}")
    for author, approvals in [(stage.colleague, "1 of 1"), (partner, "0 of 1")]:
        number = await stage.open(author=author, settle=False)
        await stage.wait(5)
        answer = await stage.say(stage.maintainer, number, "/test\n/lgtm")
        assert "`/test` did not" not in answer
        assert approvals in await stage.status(number)


async def test_an_act_never_applies_to_a_head_that_moved_after_it(stage):
    await stage.set_up(HELD)
    number = await stage.open(author=stage.colleague)
    stage.github.faults.hold_webhooks()
    await stage.maintainer.comment(stage.repo, number, "/lgtm")
    await stage.push(number, {"core/new.py": "import os\n"})
    stage.clock.ahead += 600
    stage.github.faults.release_webhooks()
    await stage.settle()
    assert "cannot be shown to have been there" in (await stage.replies(number))[0]
    assert "0 of 1" in await stage.status(number)


async def test_a_head_that_went_away_and_came_back_has_moved_again(stage):
    await stage.set_up(JOB)
    number = await stage.open()
    harmless = await stage.head(number)
    harmful = await stage.push(number, {"core/new.py": "import os\n"})
    await stage.wait()
    stage.github.faults.drop_webhooks("pull_request")
    await stage.force(number, harmless)
    stage.clock.ahead += 600
    await stage.force(number, harmful)
    assert "did not take effect" in await stage.say(stage.maintainer, number, "/test")
    assert await stage.runs(number) == ()


async def test_approval_then_a_push_then_the_label_grants_nothing_and_says_why(stage):
    await stage.set_up(HELD)
    number = await stage.open()
    approved = await stage.head(number)
    await stage.approve(number)
    assert "ready" in await stage.labels(number)
    head = await stage.push(number, {"core/new.py": "import os\n"})
    await stage.admin.set_status(stage.repo, head, "outside")
    await stage.wait(10)
    await stage.maintainer.label(stage.repo, number, "ready")
    await stage.settle()
    assert "adding the label `ready` did not take effect" in (await stage.replies(number))[0]
    assert f"gave `{approved[:7]}` lapsed: the new head changes `core/new.py`" in await stage.status(number)
    assert "ready" not in await stage.labels(number)
    assert not await stage.merged(number)


async def test_an_approval_survives_a_rebase_only_if_the_tree_is_exact(stage):
    await stage.set_up(JOB + HELD)
    code = "if allowed:\n    check()\n{}launch()\n"
    number = await stage.open({"core/new.py": code.format("")})
    await stage.say(stage.maintainer, number, "/lgtm\n/ok-to-test")
    await stage.admin.push(stage.repo, "main", {"other.py": "other\n"})
    for indent, survives in (("", True), ("    ", False)):
        await stage.push(number, {"core/new.py": code.format(indent)}, start="upstream/main", force=True)
        await stage.settle()
        assert ("1 of 1" in await stage.status(number)) == survives
        assert (await stage.states(number))["tests"] == ("success" if survives else "queued")


async def test_another_base_voids_a_grant_even_after_changing_back(stage):
    await stage.set_up(HELD)
    await stage.admin.push(stage.repo, "release", {"version": "1\n"})
    number = await stage.open()
    await stage.approve(number)
    for base in ("release", "main"):
        await stage.outsider.edit_pull(stage.repo, number, base=base)
        await stage.settle()
        assert "0 of 1" in await stage.status(number)
        assert "lapsed when the base branch changed" in await stage.status(number)
    await stage.wait()
    await stage.approve(number)
    assert "1 of 1" in await stage.status(number)


async def test_a_command_that_names_an_old_or_short_commit_id_is_refused(stage):
    await stage.set_up(JOB)
    number = await stage.open()
    old = await stage.head(number)
    head = await stage.push(number, {"core/new.py": "import os\n"})
    await stage.wait()
    assert f"is not the head; that is now `{head}`" in await stage.say(
        stage.maintainer, number, f"/test {old}"
    )
    assert "give all of it" in await stage.say(stage.maintainer, number, f"/ok-to-test {head[:12]}")
    assert await stage.runs(number) == ()


async def test_approvals_count_only_from_those_with_the_right_and_never_the_author(stage):
    await stage.set_up(HELD)
    number = await stage.open(author=stage.colleague)
    await stage.approve(number, stage.outsider)
    await stage.approve(number, stage.triager)
    assert "cannot approve" in await stage.say(stage.colleague, number, "/approve")
    await stage.colleague.label(stage.repo, number, "ready")
    await stage.settle()
    assert "0 of 1" in await stage.status(number)
    assert "ready" not in await stage.labels(number)


async def test_a_right_that_is_lost_before_landing_lands_nothing(stage):
    await stage.set_up(HELD)
    number = await stage.open()
    await stage.approve(number)
    stage.github.set_role(stage.repo, stage.maintainer, None)
    await stage.admin.set_status(stage.repo, await stage.head(number), "outside")
    await stage.settle()
    assert not await stage.merged(number)
    assert "0 of 1" in await stage.status(number)


async def test_while_a_right_cannot_be_read_the_act_waits_and_nothing_lands(stage):
    await stage.set_up(HELD)
    number = await stage.open()
    await stage.approve(number)
    stage.github.faults.fail("GET", "collaborators/colleague", times=None)
    await stage.colleague.comment(stage.repo, number, "/hold wait")
    await stage.admin.set_status(stage.repo, await stage.head(number), "outside")
    await stage.settle(failing=True)
    assert "cannot be judged until GitHub answers" in await stage.status(number)
    stage.github.faults.clear()
    await stage.settle()
    assert "Held by `@colleague`" in await stage.status(number)
    assert not await stage.merged(number)


async def test_acts_from_before_the_bot_went_live_do_nothing_but_an_objection_stands(stage):
    await stage.set_up(JOB + HELD, start=False)
    number = await stage.open(settle=False)
    head = await stage.head(number)
    await stage.maintainer.comment(stage.repo, number, f"/test {head}\n/lgtm {head}")
    await stage.colleague.review(stage.repo, number, "REQUEST_CHANGES")
    await stage.github.drain()
    stage.clock.ahead += 60
    await stage.start()
    assert "0 of 1 approvals; changes requested by `@colleague`" in await stage.status(number)
    assert await stage.runs(number) == ()
    assert await stage.replies(number) == []


async def test_an_app_grants_by_the_ready_label_only_what_the_rules_let_it(stage):
    await stage.set_up("""
        trust: {apps: {"tester[bot]": [test], "lander[bot]": [land], "keeper[bot]": [approve, land]}}
        review: {approvals: 1}
        land: {via: merge, label: ready}
    """)
    number = await stage.open()
    for name in ("tester", "lander", "keeper"):
        await stage.github.as_app(stage.github.add_app(name), "acme").label(stage.repo, number, "ready")
        await stage.settle()
        assert await stage.merged(number) == (name == "keeper")


async def test_rules_that_ask_for_no_approval_still_land_nothing_without_a_grant(stage):
    await stage.set_up("land: {via: rebase}")
    number = await stage.open()
    assert not await stage.merged(number)
    await stage.say(stage.maintainer, number, "/merge")
    assert await stage.merged(number)


async def test_one_permission_to_test_does_not_buy_endless_runs(stage, monkeypatch):
    monkeypatch.setattr("bot.policy.trust.MAX_TESTED_REBASES", 2)
    await stage.set_up('jobs: {tests: {run: "false"}}')
    number = await stage.open()
    await stage.say(stage.maintainer, number, "/test")
    for _ in range(4):
        await stage.push(number, {})
        await stage.settle()
    assert len(await stage.runs(number)) == 3


async def test_the_commands_offered_for_a_refused_ready_label_do_all_that_it_would_have(stage):
    await stage.set_up("extends: jax\n" + JOB + "land: {via: merge}")
    number = await stage.open(settle=False)
    await stage.wait(5)
    await stage.maintainer.label(stage.repo, number, "pull ready")
    await stage.settle()
    await stage.say(
        stage.maintainer, number, "\n".join(re.findall("`(/.*?)`", (await stage.replies(number))[0]))
    )
    assert await stage.merged(number)


async def test_acts_around_a_close_are_judged_by_when_they_were_made(stage):
    await stage.set_up(HELD)
    number = await stage.open()
    await stage.stop()
    await stage.colleague.comment(stage.repo, number, "/hold not like this")
    await stage.outsider.edit_pull(stage.repo, number, state="closed")
    await stage.maintainer.comment(stage.repo, number, "/lgtm")
    await stage.start()
    await stage.outsider.edit_pull(stage.repo, number, state="open")
    await stage.settle()
    assert "Held by `@colleague`" in await stage.status(number)
    assert "0 of 1" in await stage.status(number)
