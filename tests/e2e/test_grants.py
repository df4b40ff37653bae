"""The trust rules through the server: what it reads and stores for them. tests/policy has the decisions."""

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


async def test_rules_that_ask_for_no_approval_still_land_nothing_without_a_grant(stage):
    await stage.set_up("land: {via: rebase}")
    number = await stage.open()
    assert not await stage.merged(number)
    await stage.say(stage.maintainer, number, "/merge")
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
