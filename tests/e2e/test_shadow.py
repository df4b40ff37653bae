"""Shadow mode: nothing is written, modes mix safely, and going live replays nothing."""

import json

import pytest
import yaml
from click.testing import CliRunner
from sqlalchemy import func, select

from bot.cli.shadow import command
from bot.github.writer import Writer
from bot.model.writes import PutComment
from bot.service.app.handlers import controlled
from bot.service.controls import modes
from bot.service.pulls.snapshot import evaluate
from bot.store import audit, repos, tables
from bot.store.work_queue import Key
from tests.support.browser import fetch, start_with_sign_in, visiting
from tests.support.jobs import Latch, branch_runs, reaches, rules
from tests.support.stage import FOLDER, lines

DAY = 86400
MARKUP = "<script>alert(1)</script>"


def shadow(stage, *args, status=0):
    result = CliRunner().invoke(command, args, env=stage.environment, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in args else result.output


async def restart(stage, entry):
    await stage.stop()
    file = stage.folder / "server.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"modes": {"acme/*": entry}}))
    await stage.start()


async def go_live(stage):
    shadow(stage, "preview", "acme/library")
    shadow(stage, "go-live", "acme/library")
    await stage.wait(5)


async def rows(stage, *names):
    def count(connection):
        return [connection.scalar(select(func.count()).select_from(getattr(tables, name))) for name in names]

    return await stage.service.db.run(count)


def compared(report, number):
    [pull] = [one for one in report["pulls"] if one["number"] == number]
    return {one["subject"]: (one["would"], one["happened"], one["outcome"]) for one in pull["comparisons"]}


def deeds(seen):
    return {(one["kind"], one["subject"]) for one in seen["would_have"]}


async def test_a_rich_history_in_shadow_writes_nothing_and_is_reported(stage):
    github, maintainer, trace = stage.github, stage.maintainer, stage.folder / "a-job-ran"
    stage.app.permissions = dict.fromkeys(
        ("metadata", "contents", "pull_requests", "issues", "checks", "statuses", "members"), "read"
    )
    board = github.add_project("acme", "PR Queue", ["Assigned Reviewer", "Merged"])
    every_feature = f"""
        extends: tensorflow
        assign: {{all: {{users: [colleague]}}}}
        comments: {{hello: {{text: Thanks}}}}
        cla: {{agreement: acme, exempt: [colleague]}}
        jobs:
          unit: {{run: touch {trace}}}
          nightly: {{run: touch {trace}, schedule: "0 3 * * *", triggers: [schedule, landed]}}
        land: {{via: mirror, check: gates}}
        stale: {{when: {{draft: false}}}}
        board: {{project: {board.number}}}
    """
    await start_with_sign_in(stage, every_feature, mirror={}, server={"modes": {"*": "shadow"}})
    old_bot = github.as_app(github.add_app("old-bot"), "acme")
    stage.commit_internally({f"{FOLDER}/inside.py": "x = 1\n"})

    unsigned = await stage.open(title=MARKUP)
    await old_bot.label(stage.repo, unsigned, "size:XL")
    await old_bot.set_check(stage.repo, await stage.head(unsigned), "cla/google", "failure")
    await stage.say(stage.outsider, unsigned, "/help\n/cla sign\n/hold")
    await maintainer.label(stage.repo, unsigned, "kokoro:force-run")

    approved = await stage.open({"core/other.py": lines(12)}, stage.colleague)
    await old_bot.label(stage.repo, approved, "size:S", "comp:core")
    await old_bot.set_check(stage.repo, await stage.head(approved), "unit")
    await stage.approve(approved)
    before = len(github.calls)
    await stage.say(stage.outsider, approved, "Nice")
    assert len(stage.calls(before)) == 1
    assert not await stage.merged(approved)
    await maintainer.merge(stage.repo, approved)
    await stage.settle()

    refs = [stage.git(path, "for-each-ref") for path in (stage.repo.path, stage.internal)]
    for _ in range(2):
        await stage.wait(15 * DAY)
        await stage.look_again("pull", unsigned)
    for kind in ("branch", "land", "sweep"):
        await stage.look_again(kind)

    assert stage.writes() == []
    assert [stage.git(path, "for-each-ref") for path in (stage.repo.path, stage.internal)] == refs
    assert "inside.py" not in stage.git(stage.repo.path, "log", "--all", "--name-only")
    assert not trace.exists()
    assert not any(
        await rows(stage, "grants", "holds", "rulings", "errands", "runs", "landings", "signatures")
    )

    [report] = shadow(stage, "report", "--json")
    assert compared(report, approved) == {
        "label size:S": ("on", "on", "agrees"),
        "label comp:core": ("on", "on", "agrees"),
        "label ready to pull": ("on", "off", "differs"),
        "check cla/pullwright": ("success", "no such check", "unknown"),
        "job unit": ("run", "unit: success", "agrees"),
        "approval": ("approve", "merged", "agrees"),
        "merge": ("land", "merged", "agrees"),
    }
    assert compared(report, unsigned)["check cla/pullwright"] == ("failure", "cla/google: failure", "agrees")
    assert compared(report, unsigned)["merge"] == ("wait for cla/pullwright, review, hold", "open", "unknown")
    assert {one["feature"]: one["agreement"] for one in report["features"]}["size"] == 0.5
    [first] = [one for one in report["pulls"] if one["number"] == unsigned]
    assert deeds(first) >= {
        ("assign", "colleague"), ("comment", "Thanks"), ("run", "unit"), ("hold", "by outsider"),
        ("grant", "test, by maintainer"),
    }  # fmt: skip
    assert shadow(stage, "preview", "acme/*", "--json")[0]["unseen"] == 0
    assert ("run", f"nightly (schedule, {stage.repo.tip('main')[:7]})") in deeds(report["branch"])
    assert "differs  label size:XL: the bot says off; GitHub shows on" in shadow(
        stage, "report", "acme/library"
    )

    for person, status in ((None, 404), (stage.outsider, 404), (maintainer, 200)):
        async with visiting(stage, person) as client:
            reply = await fetch(client, f"{stage.url}/shadow/acme/library")
            assert reply.status == status
            assert ("acme/library" in (await fetch(client, f"{stage.url}/shadow")).page) == (status == 200)
    assert "&lt;script&gt;" in reply.page
    assert MARKUP not in reply.page


async def test_off_costs_no_call_and_a_write_that_nobody_checked_is_refused(stage):
    await stage.set_up(server={"modes": {"acme/library": "off"}})
    before = len(stage.github.calls)
    number = await stage.open()
    await stage.say(stage.outsider, number, "/help")
    await stage.set_rules("review: {approvals: 1}")
    await stage.look_again()
    assert stage.calls(before) == []

    await restart(stage, "shadow")

    async def careless(key):
        service = stage.service
        context = await service.contexts.open(await service.db.run(repos.find, key.repo_id))
        seen = (await evaluate(context, service.sources, key.pull)).snapshot
        await Writer(context.client, seen.repo, seen.pull).write(PutComment("Hello"))

    with pytest.raises(modes.NotLive):
        await controlled(stage.service, "pull", careless)(Key("pull", stage.repo.id, number))
    assert stage.writes() == []


async def test_live_features_obey_the_repository_while_the_shadow_tries_a_local_file(stage):
    trial = stage.folder / "trial.yaml"
    trial.write_text("version: 1\nsize: {labels: {tiny: 0}}\nlabels: {docs: {when: {paths: '*.md'}}}\n")
    live = dict.fromkeys(("size", "commands", "jobs", "status"), "live")
    await stage.set_up(
        rules(
            {"unit": {"run": "true"}, "costly": {"run": "true", "when": {"not": {"labels": ["prose"]}}}},
            labels={"prose": {"when": {"paths": "*.md"}}},
            cla={"agreement": "acme"},
            review={"approvals": 1},
            land={"via": "merge", "check": "gates", "label": "ready"},
        ),
        server={"modes": {"acme/*": {"mode": "shadow", "features": live, "rules": "trial.yaml"}}},
    )
    number = await stage.open({"notes.md": lines(12)})
    await stage.approve(number)
    assert await stage.say(stage.maintainer, number, "/lgtm\n/merge\n/hold") == ""
    assert await stage.admin.reactions(stage.repo, stage.last_comment) == []
    await stage.say(stage.maintainer, number, "/ok-to-test")

    assert await stage.labels(number) == {"size:S"}
    assert await stage.states(number) == {"unit": "success", "costly": "skipped"}
    assert not await stage.merged(number)
    said = await stage.status(number) + await stage.say(stage.outsider, number, "/why\n/help")
    assert "`unit`" in said
    assert not [word for word in ("cla/", "`review`", "`hold`", "prose", "/merge", "/lgtm") if word in said]
    assert await rows(stage, "grants", "holds") == [1, 0]

    [report] = shadow(stage, "report", "--json")
    assert compared(report, number) == {"label docs": ("on", "off", "differs")}
    [preview] = shadow(stage, "preview", "acme/library", "--json")
    assert [one["subject"] for one in preview["steps"] if one["kind"] == "add label"] == ["prose"]

    trial.write_text("version: 1\nlabelz: {}\n")
    await stage.look_again()
    assert "The rule file is broken: trial.yaml:2" in shadow(stage, "report")
    assert await stage.states(number) == {"unit": "success", "costly": "skipped"}


async def test_going_live_waits_for_a_preview_and_replays_nothing_the_first_time_or_the_second(stage):
    latch, maintainer = Latch(stage), stage.maintainer
    latch.open()
    await stage.set_up(
        rules(
            {"unit": {"run": latch.script}, "nightly": {"run": "true", "schedule": "0 3 * * *"}},
            review={"approvals": 1},
            land={"via": "merge", "label": "ready"},
            stale={"after": "1d", "close_after": "1d"},
            labels={"question": {"awaits_author": True}},
        ),
        server={"modes": {"acme/*": "shadow"}},
    )
    number = await stage.open()

    async def act_in_vain():
        await maintainer.label(stage.repo, number, "kokoro:force-run", "ready", "question")
        await maintainer.review(stage.repo, number)
        await stage.say(maintainer, number, f"/test {await stage.head(number)}\n/assign\n/help")
        await stage.wait(3 * DAY)

    await act_in_vain()
    assert "set `live`" in shadow(stage, "go-live", "acme/library", status=1)
    await restart(stage, "live")
    assert "still in shadow: everything" in shadow(stage, "report")
    assert "shadow preview acme/library" in shadow(stage, "go-live", "acme/library", status=1)
    await stage.look_again("pull", number)
    assert stage.writes() == []
    [report] = shadow(stage, "report", "--json")
    assert ("stale", "comment") in {(one["feature"], one["kind"]) for one in report["pulls"][0]["would_have"]}

    [preview] = shadow(stage, "preview", "acme/library", "--json")
    assert (preview["seen"], preview["unseen"]) == (1, 0)
    assert {(one["kind"], one["subject"]) for one in preview["steps"]} == {
        ("add label", "size:S"), ("remove label", "ready"), ("remove label", "kokoro:force-run"),
        ("check", "unit: pending"), ("status comment", ""),
    }  # fmt: skip
    assert "approve, by maintainer" in [one["subject"] for one in preview["left_behind"]]
    await go_live(stage)

    async def nothing_was_replayed(runs):
        pull = await stage.pull(number)
        assert (pull["state"], pull["assignees"], await stage.replies(number)) == ("open", [], [])
        assert await stage.labels(number) == {"size:S", "question"}
        assert "0 of 1" in await stage.status(number)
        assert len(await stage.runs(number)) == runs
        assert await branch_runs(stage) == ()

    await nothing_was_replayed(runs=0)
    [entry] = await stage.service.db.run(lambda connection: audit.page(connection, actions=["go-live"]))
    assert entry.actor.startswith("terminal:")

    # Real grants, and a run under way, from before a second time in shadow.
    latch.close()
    await stage.say(maintainer, number, "/ok-to-test\n/lgtm", runs=False)
    await reaches(stage, number, "unit", "in_progress")
    await restart(stage, "shadow")
    before = len(stage.github.calls)
    assert [run.result.conclusion for run in await stage.runs(number)] == ["cancelled"]
    latch.open()
    await act_in_vain()
    await restart(stage, "live")
    assert stage.writes(before) == []
    await go_live(stage)
    await nothing_was_replayed(runs=1)

    await stage.say(maintainer, number, "/ok-to-test\n/lgtm")
    assert await stage.merged(number)
