"""The merge queue's wiring. What it decides is tested in tests/policy, and kills in tests/chaos."""

import itertools

import pytest

from bot.config.rules.schema import RULE_FILE
from bot.github.errors import Unavailable
from bot.service.landing.worker import LandingTurn
from bot.service.queue import store as queue_store
from bot.service.runs import store as run_store
from bot.store import audit
from tests.e2e.test_notifications import chat  # noqa: F401
from tests.support.controls import invoke, operate
from tests.support.jobs import Latch, rules
from tests.support.stage import FOLDER
from tests.support.waiting import until

# ruff: noqa: F811
# It fails if the files `left` and `right` meet, or if there is one named `broken`.
CLASH = "! test -e left -a -e right && ! test -e broken"


async def set_up(stage, via="squash", run=CLASH, server=None, check=None, **job):
    text = rules({"tests": {"run": run, **job}}, land={"via": via, "check": check}, review={"approvals": 1})
    await stage.set_up(text, server=server, mirror={} if via == "mirror" else None)


async def open_each(stage, *names):
    numbers = [await stage.open({name: f"{name}\n"}, stage.colleague, settle=False) for name in names]
    await stage.wait()
    return numbers


async def queue_together(stage, numbers, **how):
    """Let pull requests join while landing is paused, so that one decision finds them all."""
    operate(stage, "pause", "landing", "--all", "--reason", "gathering")
    for number in numbers:
        await stage.approve(number)
        await stage.wait(1)
    operate(stage, "resume", "landing", "--all")
    await stage.look_again("land", **how)


async def queue_runs(stage):
    return await stage.service.db.run(run_store.of_queue, stage.repo.id, "main", 100)


async def candidates(stage):
    return [[number for number, _ in run.request.heads] for run in await queue_runs(stage)]


async def audited(stage, action):
    return await stage.service.db.run(lambda connection: audit.page(connection, actions=[action]))


def files(stage):
    return set(stage.git(stage.repo.path, "ls-tree", "--name-only", "main").split())


async def test_a_lone_pull_request_costs_no_run_and_its_twin_is_told_that_it_is_not_needed(stage):
    await set_up(stage, "rebase")
    (number,) = await open_each(stage, "left")
    twin = await stage.open({"left": "left\n"}, stage.colleague, message="The same change")
    await stage.approve(number)
    assert await stage.merged(number) and await candidates(stage) == []
    assert f"Landed as `{stage.repo.tip('main')[:7]}`" in await stage.status(number)
    await stage.approve(twin)
    assert "already has its change" in (await stage.replies(twin))[0] and await candidates(stage) == []
    before = len(stage.github.calls)
    await stage.look_again("land")
    assert stage.calls(before) == []


async def test_of_two_that_clash_one_lands_and_the_other_is_told_and_can_come_back(stage):
    await set_up(stage, "mirror")
    left, right = await open_each(stage, "left", "right")
    await queue_together(stage, [left, right])
    assert files(stage) & {"left", "right"} == {"left"}
    (told,) = await stage.replies(right)
    assert "Out of the merge queue" in told and f"may clash with #{left}" in told
    assert (await stage.states(right))["tests"] == "failure"

    stage.commit_internally({f"{FOLDER}/left": None})
    await stage.wait()
    assert not await stage.merged(right)
    await stage.say(stage.colleague, right, "/retest")
    assert await stage.merged(right) and len(await stage.runs(right)) == 1


async def test_a_batch_shares_one_run_which_a_hold_stops_and_the_front_is_on_record(stage):
    latch = Latch(stage)
    await set_up(stage, "merge", latch.script, triggers=["queue"])
    one, two, three = await open_each(stage, "a", "b", "c")
    assert (await stage.states(one))["tests"] == "neutral" and await stage.runs(one) == ()
    await stage.say(stage.maintainer, three, "/prioritise the release waits")
    await queue_together(stage, [one, two], runs=False)
    await stage.say(stage.maintainer, two, "/hold", runs=False)
    assert (await queue_runs(stage))[0].cancelled == f"#{two} left the merge queue"
    await stage.approve(three, runs=False)
    latch.open()
    await stage.settle()
    assert (await candidates(stage))[:3] == [[one, two], [one], [three]]
    assert [await stage.merged(number) for number in (one, two, three)] == [True, False, True]
    assert [(await stage.states(number))["tests"] for number in (one, two)] == ["success", "neutral"]
    (entry,) = await audited(stage, "prioritise")
    assert (entry.actor, entry.pull, entry.detail) == ("maintainer", three, "the release waits")


@pytest.mark.parametrize("mishap", ["hold", "push"])
async def test_a_batch_that_is_interrupted_has_its_tip_tested(stage, mishap):
    await set_up(stage, triggers=["queue"])
    one, two = await open_each(stage, "a", "b")
    merge = stage.github.faults.delay(60, "PUT", f"/pulls/{one}/merge")
    operate(stage, "pause", "landing", "--all", "--reason", "gathering")
    for number in (one, two):
        await stage.approve(number)
    operate(stage, "resume", "landing", "--all")
    await until(lambda: merge.hits, "the first merge")
    if mishap == "hold":
        await stage.maintainer.comment(stage.repo, two, "/hold")
    else:
        await stage.admin.push(stage.repo, "main", {"c": "c\n"})
    merge.lifted.set()
    await stage.settle()
    expected = {"hold": [[one, two], []], "push": [[one, two], [], [two]]}
    assert await candidates(stage) == expected[mishap]
    assert len(await audited(stage, "untested")) == 1
    assert await stage.merged(two) == (mishap != "hold")


async def test_a_red_base_holds_the_queue_is_announced_and_lets_its_fix_through(stage, chat):
    server = {"notifications": {"team": chat.destination("team")}}
    await set_up(stage, server=server, when={"not": {"title": "Docs"}})
    (innocent,) = await open_each(stage, "a")
    await stage.admin.push(stage.repo, "main", {"broken": "x\n"})
    (victim,) = await open_each(stage, "b")
    await stage.approve(innocent)
    assert "The base branch is red" in await stage.status(innocent) and not await stage.replies(innocent)
    assert "A maintainer lands a fix" in await stage.status(innocent)
    assert "the merge queue is held" in chat.texts("team")[0]

    ungranted = await stage.open({"notes": "x\n"}, title="Docs")
    await stage.say(stage.maintainer, ungranted, "/approve\n/ok-to-test cancel\n/prioritise")
    assert "The base branch is red" in await stage.status(ungranted)
    await stage.approve(await stage.open({"broken": None}, stage.colleague))
    assert files(stage) & {"a", "notes", "broken"} == {"a", "notes"}
    assert not any(ungranted in numbers for numbers in await candidates(stage))
    assert (await stage.states(victim))["tests"] == "success"
    await stage.wait()
    await stage.look_again("land")
    assert all(
        one.is_idle for one in (await stage.service.db.run(queue_store.of_repo, stage.repo.id)).values()
    )
    assert "moves again" in chat.texts("team")[-1]


async def test_in_shadow_it_says_what_it_would_do_and_runs_nothing(stage):
    modes = {"modes": {"acme/*": {"mode": "live", "features": {"landing": "shadow"}}}}
    await set_up(stage, server=modes, triggers=["queue"])
    one, two = await open_each(stage, "a", "b")
    for number in (one, two):
        await stage.approve(number)
    said = invoke(stage.environment, "shadow", "report", "--all").output
    assert f"tests in the merge queue, on main with #{one} and #{two}" in said
    assert await candidates(stage) == [] and not await stage.merged(one)


async def test_a_squash_does_not_bring_back_what_the_next_member_took_out(stage):
    await set_up(stage, triggers=["queue"])
    (one,) = await open_each(stage, "left")
    two = await stage.copy(one, settle=False)
    await stage.push(two, {"left": None, "right": "right\n"})
    await stage.wait()
    await queue_together(stage, [one, two])
    assert (await candidates(stage))[0] == [one, two]
    assert files(stage) & {"left", "right"} == {"left"} and not await stage.merged(two)


async def test_two_that_pass_alone_do_not_break_main_even_by_the_merge_button_or_after_a_restart(stage):
    await set_up(stage, check="all")
    stage.github.protect(stage.repo, "main", ["tests", "all"])
    left, right = await open_each(stage, "left", "right")
    await stage.approve(left)
    assert await stage.merged(left) and (await stage.states(left))["all"] == "success"
    operate(stage, "pause", "landing", "--all", "--reason", "to look")
    await stage.approve(right)
    assert await stage.states(right) == {"tests": "success", "all": "queued"}
    await stage.stop()
    operate(stage, "resume", "landing", "--all")
    await stage.start()
    await stage.look_again("land")
    assert files(stage) & {"left", "right"} == {"left"}
    assert f"may clash with #{left}" in (await stage.replies(right))[0]


async def test_a_batch_clears_each_member_in_turn_with_no_read_but_the_checks_and_the_merges(stage):
    await set_up(stage, check="all")
    stage.github.protect(stage.repo, "main", ["tests", "all"])
    numbers = await open_each(stage, "a", "b", "c")
    await queue_together(stage, numbers)
    await until(lambda: not any(stage.repo.pulls[number].open for number in numbers), "all to land")
    calls = stage.calls()
    merges = [index for index, call in enumerate(calls) if call.path.endswith("/merge")]
    between = [call.request or {} for call in calls[merges[-2] : merges[-1]]]
    steps = [
        "read" if "variables" in request else request["conclusion"]
        for request in between
        if request.get("name") == "all" or request.get("variables", {}).get("number") == numbers[-1]
    ]
    assert (len(merges), steps) == (3, ["read", "success", "read"])


async def test_a_batch_lands_although_every_second_read_of_a_member_fails(stage, monkeypatch):
    await set_up(stage)
    numbers = await open_each(stage, "a", "b", "c", "d")
    confirm, fails = LandingTurn.confirm, itertools.cycle([True, False])

    async def unsteady(*arguments):
        if next(fails):
            raise Unavailable("GitHub answered 502")
        return await confirm(*arguments)

    monkeypatch.setattr(LandingTurn, "confirm", unsteady)
    await queue_together(stage, numbers)
    # The first lands on its own pass.
    assert await candidates(stage) == [numbers[1:]]
    assert {"a", "b", "c", "d"} <= files(stage)


async def test_a_batch_is_not_cut_short_while_github_calls_a_member_not_mergeable(stage):
    """It says so while it is slow to decide, and of a member whose merge it does not show yet."""
    await set_up(stage, triggers=["queue"])
    numbers, faults = await open_each(stage, "a", "b", "c"), stage.github.faults
    *slow, lost = (f"/pulls/{number}/merge" for number in numbers)
    for merge in slow:
        faults.fail("PUT", merge, 405, message="Pull Request is not mergeable")
    held = faults.delay(60, "PUT", lost)
    faults.fail("PUT", lost, 503, after_effect=True)
    operate(stage, "pause", "landing", "--all", "--reason", "gathering")
    for number in numbers:
        await stage.approve(number)
    operate(stage, "resume", "landing", "--all")
    await until(lambda: held.hits, "the last merge")
    faults.hold_webhooks()
    faults.read_lag, since = 60, len(stage.github.calls)
    held.lifted.set()
    after_refusal = lost.removesuffix("/merge")
    await until(
        lambda: any(call.path.endswith(after_refusal) and call.status for call in stage.calls(since)),
        "a stale read after the repeated merge",
    )
    faults.read_lag = 0
    faults.release_webhooks()

    async def all_are_audited():
        return sorted(entry.pull for entry in await audited(stage, "merge")) == numbers

    await until(all_are_audited, "the merge to be found")
    await stage.settle()
    assert (await candidates(stage), await audited(stage, "untested")) == ([numbers], [])


async def test_a_pause_before_a_refused_merge_is_repeated_takes_the_green_check_back(stage):
    await set_up(stage, check="ready")
    (number,), faults = await open_each(stage, "a"), stage.github.faults
    held = faults.delay(60, "PUT", "/merge")
    faults.fail("PUT", "/merge", 405, message="Pull Request is not mergeable")
    await stage.maintainer.review(stage.repo, number)
    await until(lambda: held.hits, "the merge")
    operate(stage, "pause", "landing", "--all", "--reason", "a freeze")
    held.lifted.set()
    await stage.look_again("land")
    assert not await stage.merged(number)
    assert (await stage.checks(number))["ready"]["conclusion"] is None

    operate(stage, "resume", "landing", "--all")
    await stage.look_again("land")
    assert await stage.merged(number)


async def test_a_merge_of_the_bots_own_that_it_learns_of_late_is_not_taken_for_one_by_hand(stage):
    await set_up(stage)
    (number,) = await open_each(stage, "a")
    operate(stage, "pause", "landing", "--all", "--reason", "to keep it waiting")
    await stage.approve(number)
    # As if a call that seemed to have failed had gone through.
    await stage.github.as_app(stage.app, "acme").request(
        "PUT", f"/repos/{stage.repo.full_name}/pulls/{number}/merge", {"merge_method": "squash"}
    )
    await stage.settle()
    operate(stage, "resume", "landing", "--all")
    await stage.look_again("land")
    assert "Landed as" in await stage.status(number)
    assert [entry.pull for entry in await audited(stage, "merge")] == [number]


async def test_a_job_that_no_pool_can_run_is_named_to_the_operator_until_it_is_changed(stage, chat):
    server = {"notifications": {"team": chat.destination("team")}}
    await set_up(stage, server=server, triggers=["queue"], arch="arm64", accelerator="v6e-8")
    (number,) = await open_each(stage, "a")
    await stage.approve(number)
    status = await stage.status(number)
    assert "tests cannot run: " in status and "no pool" in status and "The operator provides" in status
    assert ["no pool" in text for text in chat.texts("team")] == [True]
    mended = rules({"tests": {"run": "true"}}, land={"via": "squash"}, review={"approvals": 1})
    await stage.admin.push(stage.repo, "main", {RULE_FILE: f"version: 1\n{mended}"})
    await stage.wait()
    await stage.look_again("land")
    assert await stage.merged(number) and "moves again" in chat.texts("team")[-1]


async def test_a_cancelled_run_stays_cancelled_and_a_merge_by_hand_has_the_tip_tested(stage):
    await set_up(stage, run=Latch(stage).script, triggers=["queue"])
    (number,) = await open_each(stage, "a")
    await stage.approve(number, runs=False)
    operate(stage, "runs", "cancel", (await queue_runs(stage))[0].request.id, "--reason", "a rack is down")
    await stage.look_again("land")
    assert "a rack is down" in (await stage.replies(number))[0] and await candidates(stage) == [[number]]
    await stage.say(stage.colleague, number, "/retest", runs=False)
    await stage.admin.merge(stage.repo, number, "squash")
    await stage.settle(runs=False)
    assert await candidates(stage) == [[number], [number], []]
    assert "was merged past the merge queue" in (await audited(stage, "untested"))[0].detail

    operate(stage, "runs", "cancel", (await queue_runs(stage))[-1].request.id)
    await stage.look_again("land", runs=False)
    assert len(await candidates(stage)) == 3
    (waiting,) = await open_each(stage, "b")
    await stage.approve(waiting)
    assert "cancelled a run of main alone" in await stage.status(waiting)
    await stage.wait(3600)
    await stage.look_again("land", runs=False)
    assert (await candidates(stage))[3:] == [[]]


async def test_cancelling_a_run_spares_the_members_ahead_that_have_passed(stage):
    latch = Latch(stage)
    job = {"run": f"while test -e b; do sleep 0.05; done; {latch.script}", "triggers": ["queue"]}
    land = {"via": "squash", "queue": {"batch": 1}}
    await stage.set_up(rules({"tests": job}, land=land, review={"approvals": 1}))
    ahead, behind = await open_each(stage, "a", "b")
    await queue_together(stage, [ahead, behind], runs=False)
    operate(stage, "pause", "landing", "--all", "--reason", "a rack is down")
    latch.open()

    async def first_has_passed():
        return (await queue_runs(stage))[0].result

    await until(first_has_passed, "the first candidate to pass")
    await stage.look_again("land", runs=False)
    assert await candidates(stage) == [[ahead], [ahead, behind]]
    operate(stage, "runs", "cancel", (await queue_runs(stage))[1].request.id)
    operate(stage, "resume", "landing", "--all")
    await stage.look_again("land")
    assert await stage.merged(ahead) and "Out of the merge queue" in (await stage.replies(behind))[0]
