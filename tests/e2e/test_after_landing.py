"""The story after landing: a red nightly, its culprit, the revert, the mended change and its backport."""

import re
import sys
from datetime import timedelta
from pathlib import Path

import pytest
import yaml

from bot.config.server.schema import load_server
from bot.config.settings.environment import read_settings
from bot.service.app import old_rows
from bot.service.app.lifecycle import open_service, working
from tests.e2e.test_culprits import NIGHTLY, bisects, night, nightly_check, noon, push  # noqa: F401
from tests.e2e.test_merge_queue import queue_runs
from tests.e2e.test_notifications import chat, look  # noqa: F401
from tests.e2e.test_picks import files, land
from tests.e2e.test_restore import Disaster
from tests.support import quick
from tests.support.controls import operate
from tests.support.jobs import Latch, rules, summary
from tests.support.mirror_scene import SECRET, export, scene  # noqa: F401
from tests.support.pages import ROOT
from tests.support.postgres import shared_postgres
from tests.support.stage import FOLDER
from tests.support.waiting import until

# ruff: noqa: F811
pytestmark = pytest.mark.skipif(quick.CHOSEN, reason="a long story; `make test ALL=1` runs it")
INSIDE = f"Tune things\n\nBug: {SECRET}-7"


async def add_commit(stage, name, branch="main"):
    """What others land meanwhile: by a push, or inside where there is a mirror."""
    if not stage.internal.exists():
        await stage.admin.push(
            stage.repo, branch, {name: "x\n"}, **{"start": "main"} if branch != "main" else {}
        )
        return await stage.settle()
    inside = stage.commit_internally(
        {f"{FOLDER}/{name}": "x\n", f"{FOLDER}/corp/{SECRET}.py": name}, INSIDE, branch
    )
    await export(stage)
    return inside


@pytest.mark.parametrize("via", ["merge", "mirror"])
async def test_from_a_red_nightly_to_the_backport_of_the_mended_change(stage, chat, request, via):
    """By merge a maintainer says `/revert`. Through the mirror the rules ask for it."""
    latch, started = Latch(stage), stage.folder / "bisects"
    started.touch()
    script = f'if [ "$PULLWRIGHT_BISECT" ]; then echo $KOKORO_BUILD_ID >> {started}; {latch.script}; fi; '
    jobs = {
        "tests": {"run": "true", "triggers": "queue"},
        "nightly": NIGHTLY | {"run": script + NIGHTLY["run"], "accelerator": "v6e-8", "probe": False},
    }
    gates = {"land": {"via": via}, "review": {"approvals": 1}, "trust": {"test_on_approval": True}}
    text = rules(jobs, **gates, culprits={"revert": via == "mirror"})
    server = {"notifications": {"open": chat.destination("open")}}
    if via == "mirror":
        branches = {"branches": {"release/*": "release/*"}}
        await request.getfixturevalue("scene")(text, branches, server=server)
    else:
        await stage.set_up(text, server=server)
    await add_commit(stage, "old", "release/1")
    await night(stage)
    await add_commit(stage, "before")
    number = await land(stage, {"feature": "1\n", "broken": "x\n"})
    culprit = stage.repo.tip("main")
    await add_commit(stage, "after")
    red = stage.repo.tip("main")

    await night(stage, runs=False)
    await until(started.read_text, "the first run of the search")
    await stage.settle(runs=False)
    assert "Searching for the commit" in summary(await nightly_check(stage))
    operate(stage, "pause", "repo", "acme/library", "--reason", "an incident")
    written = len(stage.github.calls)
    latch.open()
    await stage.settle()
    await stage.stop()
    await stage.start()
    await stage.look_again("culprits")
    assert (len(await bisects(stage)), stage.writes(written)) == (1, [])
    operate(stage, "resume", "repo", "acme/library")
    await stage.look_again("culprits")

    named = f"The culprit is `{culprit[:12]}`, from #{number}."
    assert named in summary(await nightly_check(stage, red))
    assert started.read_text().split() == [run.request.id for run in await bisects(stage)]
    await stage.stop()
    await stage.start()
    await stage.look_again("culprits")
    await look(stage)
    assert sum(named in reply for reply in await stage.replies(number)) == 1
    assert "\n".join(chat.texts("open")).count(named.replace("`", "")) == 1

    revert, queued = number + 1, len(await queue_runs(stage))
    if via == "merge":
        assert len(stage.repo.pulls) == 1
        await stage.say(stage.colleague, number, "/revert")
    else:
        assert not await stage.merged(revert)
        await stage.wait()
        await stage.approve(revert)
    assert await stage.merged(revert) and len(await queue_runs(stage)) == queued + 1
    await night(stage)
    assert (await nightly_check(stage))["conclusion"] == "success"

    mended = await land(stage, {"feature": "2\n"})
    await stage.say(stage.colleague, mended, "/backport release/1")
    assert await stage.merged(mended + 1)
    assert files(stage, "release/1") & {"feature", "broken", "after"} == {"feature"}
    if via == "mirror":
        assert stage.git(stage.internal, "show", f"release/1:{FOLDER}/feature").strip() == "2"
    assert len(stage.repo.pulls) == 4 and len(started.read_text().split()) == len(await bisects(stage))


async def test_an_exported_culprit_is_named_by_its_public_commit_except_to_a_private_chat(scene, chat):
    destinations = {"open": chat.destination("open"), "team": chat.destination("team", private=True)}
    text = rules({"nightly": NIGHTLY}, land={"via": "mirror"}, culprits={"revert": True})
    stage = await scene(text, server={"notifications": destinations})
    await night(stage)
    inside = await add_commit(stage, "broken")
    await night(stage)
    await look(stage)
    named = f"The culprit is `{stage.repo.tip('main')[:12]}`, which came with no pull request."
    assert named in summary(await nightly_check(stage)) and not stage.repo.pulls
    public = "\n".join([*chat.texts("open"), *(str(call.request) for call in stage.writes())])
    assert named.replace("`", "") in public and inside[:7] not in public and SECRET not in public
    assert f"internal commit {inside}" in "\n".join(chat.texts("team"))


async def test_going_back_to_shadow_mode_ends_the_search_with_no_write(stage):
    latch = Latch(stage)
    script = f'[ -z "$PULLWRIGHT_BISECT" ] || {{ {latch.script}; }}; {NIGHTLY["run"]}'
    await stage.set_up(rules({"nightly": NIGHTLY | {"run": script}}, culprits={"revert": True}))
    await night(stage)
    await add_commit(stage, "broken")
    await night(stage, runs=False)
    await until(lambda: bisects(stage), "the first run of the search")
    await stage.settle(runs=False)
    await stage.stop()
    with (stage.folder / "server.yaml").open("a") as file:
        file.write("modes: {acme/library: shadow}\n")
    written = len(stage.github.calls)
    await stage.start()
    await night(stage)
    await stage.look_again("culprits")
    assert [run.result.conclusion for run in await bisects(stage)] == ["cancelled"]
    assert stage.writes(written) == []


async def test_a_restore_repeats_no_search_and_leaves_its_finding_on_github(stage):
    disaster = Disaster(stage)
    script = f'[ -z "$PULLWRIGHT_BISECT" ] || {{ {disaster.script("bisect")}; }}; {NIGHTLY["run"]}'
    await stage.set_up(rules({"nightly": NIGHTLY | {"run": script}}))
    await night(stage)
    await push(stage, "broken")
    disaster.latch.close()
    await night(stage, runs=False)
    await until(lambda: disaster.starts, "the first run of the search")
    await stage.settle(runs=False)
    await disaster.back_up()
    disaster.latch.open()
    await stage.settle()
    starts = disaster.starts
    await disaster.strike()
    await disaster.restore()
    await stage.start()
    await stage.look_again("culprits")
    await stage.look_again("branch")
    assert disaster.starts == starts and "The culprit is" in summary(await nightly_check(stage))


async def test_the_manuals_job_runs_only_the_failing_tests_and_in_rehearsal_takes_no_chip(stage):
    example = yaml.safe_load(
        re.findall(r"(?s)```yaml\n(.*?)```", (ROOT / "docs/using/culprits.md").read_text())[0]
    )
    setup = f"export PATH={Path(sys.executable).parent}:$PATH PYTEST_DISABLE_PLUGIN_AUTOLOAD=1"
    job = example["jobs"]["nightly"] | {"setup": setup, "rehearse": True, "probe": False}
    tests = "import os, pytest\ndef test_adds(): pass\n@pytest.mark.parametrize('x', ['a.b'])\n"
    tests += "def test_multiplies(x): assert not os.path.exists('broken')\n"
    await stage.set_up(rules({"nightly": job}, culprits={"chip_hours": 0}), {"test_dot.py": tests})
    await night(stage)
    await push(stage, "broken")
    await night(stage)
    assert re.search(r"(?s)The culprit is .* took \d rehearsals\.", summary(await nightly_check(stage)))
    assert {
        (run.result.tests, run.result.chip_hours, run.placement.rehearsal) for run in await bisects(stage)
    } == {(1, 0, True)}


async def test_on_a_release_branch_only_the_failed_shard_is_repeated_and_the_hunt_is_pruned_last(stage):
    script = f'grep -q b_test "$PULLWRIGHT_TEST_FILES" || exit 0; {NIGHTLY["run"]}'
    job = {
        "run": script,
        "triggers": "landed",
        "branches": "release/*",
        "shards": 2,
        "test_files": "*_test.py",
    }
    await stage.set_up(rules({"soak": job}), {"a_test.py": "\n", "b_test.py": "\n"})
    await add_commit(stage, "old", "release/1")
    await stage.stop()
    commits = [await stage.admin.push(stage.repo, "release/1", {name: "x\n"}) for name in ("broken", "later")]
    await stage.github.drain()
    await stage.start()
    await stage.look_again()
    assert f"The culprit is `{commits[0][:12]}`" in summary(
        (await stage.checks(None, commits[1]))["soak / landed"]
    )
    assert {run.request.part.files for run in await bisects(stage) if run.request.part} == {("b_test.py",)}

    later, db = stage.service.now() + timedelta(days=1), stage.service.db
    assert (await db.run(old_rows.hunts, later, 0)).removed == 0
    await db.run(old_rows.runs, later, 0)
    assert (await db.run(old_rows.hunts, later, 0)).removed == 1


@pytest.mark.xdist_group("postgres")
async def test_two_replicas_search_once_and_open_one_revert(stage, request):
    started = stage.folder / "bisects"
    script = f'[ -z "$PULLWRIGHT_BISECT" ] || echo $KOKORO_BUILD_ID >> {started}; {NIGHTLY["run"]}'
    gates = {"land": {"via": "merge"}, "review": {"approvals": 1}, "culprits": {"revert": True}}
    await stage.set_up(rules({"nightly": NIGHTLY | {"run": script}}, **gates), start=False)
    stage.environment["PULLWRIGHT_DATABASE_URL"] = shared_postgres(request.config).new_database()
    await stage.start()
    settings = read_settings(stage.environment)
    async with open_service(settings, load_server(settings.config), stage.clock) as second, working(second):
        await night(stage)
        number = await land(stage, {"broken": "x\n"})
        await night(stage)
        await stage.say(stage.colleague, number, "/revert")
        named, opened, found = await stage.replies(number)
    assert "The culprit is" in named and f"Opened #{number + 1}" in opened and f"is #{number + 1}" in found
    assert len(stage.repo.pulls) == 2
    assert started.read_text().split() == [run.request.id for run in await bisects(stage)]


async def test_a_restore_opens_no_second_revert_and_no_backport_that_was_called_off(stage):
    disaster = Disaster(stage)
    await stage.set_up(rules({}, land={"via": "merge"}, review={"approvals": 2}))
    await add_commit(stage, "old", "release/1")
    number = await stage.open({"one": "1\n"})
    await stage.say(stage.colleague, number, "/cherry-pick release/1")
    await disaster.back_up()
    await stage.wait()
    assert "will not be" in await stage.say(stage.colleague, number, "/cherry-pick cancel")
    await stage.admin.merge(stage.repo, number)
    await stage.wait()
    await stage.say(stage.colleague, number, "/revert")
    revert = number + 1
    assert "counts as an approval" in await stage.status(revert)
    await disaster.strike()
    await disaster.restore()
    await stage.start()
    await stage.look_again()
    await stage.look_again("pull", number)
    assert f"the revert is #{revert}" in await stage.say(stage.colleague, number, "/revert")
    assert len(stage.repo.pulls) == 2 and "no record of making this commit" in await stage.status(revert)
    await stage.wait()
    await stage.approve(revert)
    assert not await stage.merged(revert)
    await stage.approve(revert, stage.admin)
    assert await stage.merged(revert)
