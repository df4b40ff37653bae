"""What GitHub does to a running bot: limits, lost replies, renames and deletions."""

import re
from datetime import timedelta
from pathlib import Path

import aiohttp
import pytest
from prometheus_client.parser import text_string_to_metric_families
from structlog.testing import capture_logs

from bot.demo.github.records import Label
from bot.github.errors import RateLimited, Refused
from bot.github.writer import Writer
from bot.model.mirror_status import Fault, Flow, MirrorStatus
from bot.model.plan import Label as PlannedLabel
from bot.model.writes import AddLabels
from bot.service.runtime.workers import TryAgain
from bot.service.sync import store as sync_store
from bot.store import repos, work_queue
from tests.support.handlers import handle
from tests.support.jobs import Latch, reaches, rules
from tests.support.on_postgres import on_postgres
from tests.support.stage import RULE_FILE, Clock, lines

RULES = """
review: {approvals: 1}
land: {check: ready}
labels: {area/core: {when: {paths: ["core/**"]}}}
board: {project: 1, columns: {review: In review}}
"""


async def measured(stage):
    async with aiohttp.request("GET", f"{stage.url}/metrics", raise_for_status=True) as reply:
        text = await reply.text()
    assert not any(name in text for name in ("acme", "library", '"here"', str(stage.repo.id) + '"'))
    return {
        (sample.name.removeprefix("pullwright_"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


async def sweep_installations(stage):
    await stage.service.db.run(work_queue.make_due, work_queue.Key("installations"))
    stage.service.wake_workers()
    await stage.settle()


async def test_near_the_limit_gates_and_commands_go_on_and_cosmetics_come_after_the_reset(stage):
    github = stage.github
    board = github.add_project("acme", "Pull requests", ["In review"])
    await stage.set_up(RULES)
    for api in ("core", "graphql"):
        github.spend_budget(stage.installation, api, left=500)
    before, number = await measured(stage), await stage.open()
    assert await stage.say(stage.maintainer, number, "/why")
    asked = stage.last_comment
    assert await stage.states(number) == {"ready": "queued"}
    assert (await stage.labels(number), board.items) == (set(), [])
    assert (await stage.status(number), await stage.admin.reactions(stage.repo, asked)) == ("", [])
    calls = len(github.calls)
    await stage.look_again("sweep")
    assert stage.calls(calls) == []

    figures = await measured(stage)
    assert figures["github_budget_ratio", "graphql"] == pytest.approx(0.1, abs=0.01)
    assert (figures["installations_limited", "near"], figures["installations_limited", "at"]) == (1, 0)
    for name in ("deferred_total", "sweep"), ("lag_seconds_count", "pull"):
        assert figures[name] > before.get(name, 0)
    assert 3000 < (await stage.service.db.run(work_queue.waits))["pull"] <= 3600

    github.faults.skew_clock(3600)
    await stage.look_again("pull", number)
    assert await stage.labels(number) >= {"size:S", "area/core"}
    assert await stage.status(number)
    assert await stage.admin.reactions(stage.repo, asked) == ["+1"]
    assert board.items


async def test_each_kind_of_write_takes_effect_once_when_its_reply_is_lost(stage):
    github = stage.github
    board = github.add_project("acme", "Pull requests", ["In review"])
    await stage.set_up(RULES)
    faults = [
        github.faults.hang_up("POST", "/check-runs$", after_effect=True),
        github.faults.fail("POST", "library/labels$", after_effect=True),
        github.faults.fail("POST", r"\d/labels$", 504, after_effect=True),
        github.faults.hang_up("POST", "/comments$", times=2, after_effect=True),
        github.faults.fail("POST", "/graphql", after_effect=True, body_contains="addProjectV2ItemById"),
        github.faults.fail("POST", "/graphql", after_effect=True, body_contains="addReaction"),
        github.faults.fail("POST", "/requested_reviewers", after_effect=True),
    ]
    number = await stage.open({RULE_FILE: "version: 1\nsise: {}\n"}, settle=False)
    asked = await stage.maintainer.comment(stage.repo, number, "/why\n/cc @colleague")
    await stage.settle()
    assert [fault.hits for fault in faults] == [fault.times for fault in faults]
    runs = [run for suite in stage.repo.suites[await stage.head(number)] for run in suite.runs]
    assert len(runs) == len({run.name for run in runs})
    assert sorted(len(run.annotations) for run in runs)[-1] == 1
    assert await stage.status(number)
    [reply] = await stage.replies(number)
    assert (len(board.items), await stage.admin.reactions(stage.repo, asked)) == (1, ["+1"])
    assert [one.login for one in stage.repo.pulls[number].requested] == ["colleague"]

    # A write that GitHub took late, after the bot had looked and sent it again.
    await github.as_app(stage.app, "acme").comment(stage.repo, number, reply)
    await stage.look_again("pull", number)
    assert await stage.replies(number) == [reply]


async def test_a_merge_that_finds_itself_done_succeeds_and_an_archived_label_keeps_no_other_off(stage):
    await stage.set_up()
    number = await stage.open()
    context = await stage.service.contexts.open(await stage.service.db.run(repos.find, stage.repo.id))
    repo, pull = await context.reader.pull(number)
    writer = Writer(context.client, repo, pull)
    stage.repo.labels.append(Label(1, "old", archived_at=1))
    with pytest.raises(Refused, match="old: Validation Failed: invalid"):
        await writer.write(AddLabels((PlannedLabel("old", True, ""), PlannedLabel("new", True, ""))))
    assert await stage.labels(number) == {"size:S", "new"}

    stage.github.faults.hang_up("PUT", "/merge$", after_effect=True)
    await writer.merge("squash", pull.head)
    assert [call.status for call in stage.calls() if call.method == "PUT"] == [0, 405]
    with pytest.raises(Refused):
        await writer.merge("squash", "0" * 40)


async def test_the_bot_follows_a_rename_and_a_transfer_and_leaves_the_old_names_heir_alone(stage):
    agreements = {"acme": {"version": "1", "text": "cla.md", "repos": "acme/first"}}
    await stage.set_up(server={"agreements": agreements, "accounts": [stage.github.add_org("elsewhere").id]})
    github, number = stage.github, await stage.open()
    with capture_logs() as logged:
        await sweep_installations(stage)
    assert [line["repos"] for line in logged if "renamed?" in line["event"]] == [["acme/first"]]
    github.faults.drop_webhooks()
    github.move_repo(stage.repo, "acme/renamed")
    await stage.push(number, {"core/new.py": lines(60)})
    await stage.look_again("pull", number)
    assert await stage.labels(number) == {"size:M"}

    heir = await github.add_repo("acme/library", {"a": "a\n"})
    github.set_role(heir, stage.admin, "admin")
    await stage.admin.push(heir, "other", {"a": "b\n"}, start="main")
    assert await stage.admin.open_pull(heir, heir, "other", "Another") == number
    await stage.look_again("pull", number)
    assert await stage.admin.labels(heir, number) == set()

    github.faults.clear()
    github.install(stage.app, "elsewhere")
    stale = next(one for one in github.deliveries if one.action == "synchronize")
    github.move_repo(stage.repo, "elsewhere/library")
    await stage.settle()
    # This one still names the old installation.
    github.redeliver(stale)
    await stage.settle(failing=True)
    known = await stage.service.db.run(repos.find, stage.repo.id)
    assert (known.name, known.installation != stage.installation.id) == ("elsewhere/library", True)
    await stage.push(number, {"core/new.py": lines(300)})
    await stage.settle()
    assert await stage.labels(number) == {"size:L"}


async def test_a_repository_that_takes_over_a_name_runs_no_job_until_the_operator_gives_its_id(
    stage, request
):
    pool = {"runner": "local", "accelerators": "cpu", "repos": "Acme/Library", "sandbox": False}
    jobs = rules({"test": {"run": "true"}})
    await on_postgres(stage, request, jobs, server={"pools": {"here": pool}})
    github = stage.github
    github.move_repo(stage.repo, "acme/renamed")
    stage.repo = await github.add_repo("acme/library", {RULE_FILE: "version: 1\n" + jobs})
    for person in (stage.admin, stage.colleague):
        github.set_role(stage.repo, person, "write")
    await stage.wait(5)
    number = await stage.open(author=stage.colleague)
    check = (await stage.checks(number))["test"]
    assert (check["conclusion"], "a name that was another" in str(check["output"])) == ("failure", True)

    await stage.stop()
    with (stage.folder / "server.yaml").open("a") as file:
        file.write(f"repo_ids: {{acme/LIBRARY: {stage.repo.id}}}\n")
    await stage.start()
    await stage.colleague.rerun_check(stage.repo, check["id"])
    await stage.settle()
    assert await stage.states(number) == {"test": "success"}


async def test_an_installation_that_cannot_be_listed_keeps_its_repositories_and_spares_no_others(stage):
    await stage.set_up(server={"accounts": [stage.github.add_org("other").id]})
    github, service = stage.github, stage.service
    await github.add_repo("other/tool", {"a": "a\n"})
    leaving = github.install(stage.app, "other")
    await stage.wait(5)
    github.faults.drop_webhooks()
    github.uninstall(leaving)
    github.faults.expire_tokens()
    github.faults.fail("POST", "/access_tokens", 403, message="The organisation has an IP allow list")
    with pytest.raises(TryAgain, match="IP allow list"):
        await handle(service, work_queue.Key("installations"))
    assert [one.name for one in await service.db.run(repos.active)] == ["acme/library"]

    # A limit is no failure, so it does not lead to parking.
    github.faults.primary_rate_limit("GET", "/installation/repositories", reset_in=120)
    with pytest.raises(RateLimited):
        await handle(service, work_queue.Key("installations"))


async def test_deleted_forks_and_users_and_an_ended_installation_leave_no_failing_work(stage):
    await stage.set_up("review: {approvals: 1}\nland: {check: ready}")
    github, number = stage.github, await stage.open()
    await stage.approve(number)
    github.delete_user(stage.outsider)
    await stage.look_again("pull", number)
    assert await stage.states(number) == {"ready": "success"}

    await stage.wait(5)
    github.suspend(stage.installation)
    await stage.settle()
    assert await stage.service.db.run(repos.active) == []
    ignored = await stage.colleague.comment(stage.repo, number, "/shrug")
    await stage.admin.unlabel(stage.repo, number, "size:S")
    await stage.wait(5)
    github.suspend(stage.installation, False)
    await stage.settle()
    assert "size:S" in await stage.labels(number)
    assert await stage.admin.reactions(stage.repo, ignored) == []

    await stage.wait(5)
    github.delete_user(stage.maintainer)
    github.faults.drop_webhooks()
    github.uninstall(stage.installation)
    await stage.look_again("pull", number)
    await sweep_installations(stage)
    assert await stage.service.db.run(repos.active) == []
    assert (await measured(stage))["backlog", "pull", "failing"] == 0


async def test_a_slow_clock_does_not_make_a_fresh_head_look_settled(stage):
    await stage.set_up("review: {approvals: 1}\nland: {check: ready}", start=False)
    stage.github.faults.skew_clock(600)
    stage.clock.ahead, stage.clock = 600, Clock()
    await stage.start()
    number = await stage.open(settle=False)
    await stage.push(number, {"core/more.py": "x\n"})
    await stage.settle()
    assert await stage.head(number) in await stage.say(stage.maintainer, number, "/approve")
    assert await stage.states(number) == {"ready": "queued"}
    assert (await measured(stage))["clock_skew_seconds",] == pytest.approx(600, abs=5)


async def test_the_metrics_count_runs_and_mirrors_without_naming_them(stage, request):
    latch, pool = (
        Latch(stage),
        {"runner": "local", "accelerators": "cpu", "repos": "acme/*", "sandbox": False},
    )
    jobs = rules({"slow": {"run": latch.script}, "waiting": {"run": latch.script}})
    await on_postgres(stage, request, jobs, server={"pools": {"here": pool | {"slots": 1}}})
    await reaches(stage, await stage.open(author=stage.colleague, settle=False), "slow", "in_progress")
    now = stage.service.now()
    drifted = Flow(ok_at=now - timedelta(hours=1), fault=Fault("drift", "", "library", now))
    status = MirrorStatus(stage.repo.id, "main", now, drifted, Flow(1, now - timedelta(minutes=5)))
    await stage.service.db.run(sync_store.put_status, status)
    figures = await measured(stage)
    latch.open()
    assert (figures["pool_runs", "1", "running"], figures["pool_runs", "1", "queued"]) == (1, 1)
    assert [figures["mirror_branches", state] for state in ("ok", "drift", "failing")] == [0, 1, 0]
    assert [figures["mirror_lag_seconds", way] for way in ("in", "out")] == pytest.approx([300, 3600], abs=60)
    manual = (Path(__file__).parents[2] / "docs/reference/metrics.md").read_text()
    names = {re.sub("_(bucket|count|sum)$", "", key[0]) for key in figures if not key[0].endswith("_created")}
    assert [
        name for name in names if f"`{name}`" not in manual and not name.startswith(("py", "process"))
    ] == []


async def test_a_landing_waits_for_a_check_that_github_failed_to_take(stage):
    await stage.set_up("review: {approvals: 1}\nland: {via: merge, check: all-gates}")
    number = await stage.open()
    stage.github.faults.fail("PATCH", "/check-runs", times=3, body_contains="all-gates")
    await stage.approve(number)
    assert await stage.merged(number)
    assert (await stage.states(number))["all-gates"] == "success"
