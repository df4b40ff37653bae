"""A backup is older than what the bot has done since. Restoring it must repeat none of that."""

import asyncio
import io
import shutil
import time

import aiohttp
import pytest

from bot.service.backup import operations as backups
from bot.service.backup import rows as backup_rows
from bot.service.runs import recovery
from bot.service.runs import store as run_store
from bot.store.database import address
from tests.support.command import run_json
from tests.support.controls import operate
from tests.support.jobs import Latch, branch_runs, reaches, rules
from tests.support.mirror_scene import drop_ref, export, internal, scene
from tests.support.postgres import shared_postgres
from tests.support.stage import FOLDER, lines
from tests.support.waiting import until

__all__ = ["scene"]

HOUR, DAY = 3600, 86400


class Disaster:
    """Jobs note each start in a file, which outlives the database and the data folder."""

    def __init__(self, stage, url=None):
        self.stage = stage
        self.url = address(url or f"sqlite:///{stage.folder}/data/pullwright.db")
        self.latch, self._starts = Latch(stage), stage.folder / "starts"
        self._starts.touch()
        self.latch.open()

    def script(self, name):
        return f"echo {name} $KOKORO_GITHUB_PULL_REQUEST_NUMBER >> {self._starts}; {self.latch.script}"

    @property
    def starts(self):
        return self._starts.read_text().splitlines()

    async def back_up(self):
        self._backup = io.BytesIO()
        await asyncio.to_thread(backups.back_up, self.url, self._backup, self.stage.service.now())

    async def strike(self):
        await self.stage.settle(runs=False)
        await self.stage.stop()
        shutil.rmtree(self.stage.folder / "data", ignore_errors=True)

    async def restore(self, resume=True):
        self.stage.clock.ahead += 60
        file, now = io.BytesIO(self._backup.getvalue()), self.stage.service.now()
        await asyncio.to_thread(backups.restore, self.url, file, "backup", "terminal:operator", now, True)
        self.stage.clock.ahead += 5
        if resume:
            operate(self.stage, "resume", "repo", "--all")


@pytest.fixture
def database(request):
    return shared_postgres(request.config).new_database()


@pytest.mark.xdist_group("postgres")
async def test_no_job_import_or_command_is_repeated_and_no_hold_or_revocation_is_lost(database, scene, stage):
    disaster = Disaster(stage, database)
    jobs = {
        "test": {"run": f"{disaster.script('test')}; test ! -e broken"},
        "after": {"run": disaster.script("after"), "needs": ["test"]},
    }
    sections = {"review": {"approvals": 1}, "land": {"via": "mirror", "auto": False}}
    await scene(rules(jobs, **sections, comments={"hello": {"text": "Welcome!"}}), start=False)
    stage.environment["PULLWRIGHT_DATABASE_URL"] = database
    await stage.start()
    maintainer = stage.maintainer
    landing, stopped = [await stage.open({f"core/{name}.py": lines(3)}) for name in ("one", "two")]
    await stage.approve(stopped)
    disaster.latch.close()
    for number in (landing, stopped):
        await stage.say(maintainer, number, "/ok-to-test\n/lgtm\n/merge", runs=False)
        await reaches(stage, number, "test", "in_progress")
    await until(lambda: len(disaster.starts) == 2, "both jobs to start")
    await disaster.back_up()

    await stage.say(maintainer, stopped, "/merge cancel\n/hold", runs=False)
    disaster.latch.open()
    await stage.settle()
    assert await stage.merged(landing)
    failing = await stage.open({"broken": "x"}, author=stage.colleague)
    assert "/help" in await stage.say(stage.colleague, failing, "/retest\n/help\n/assign colleague")
    await stage.say(maintainer, failing, "/unassign colleague")
    await stage.approve(failing)
    numbers = (landing, stopped, failing)

    async def shown():
        return [
            (
                await stage.labels(n),
                await stage.replies(n),
                await stage.states(n),
                (await stage.checks(n))["test"],
            )
            for n in numbers
        ]

    before, starts, imported = await shown(), disaster.starts, internal(stage, "rev-parse", "main")
    assert sorted(starts) == ["after 1", "after 2", "test 1", "test 2", "test 3", "test 3"]
    await disaster.strike()
    await disaster.restore()
    calls = len(stage.github.calls)
    await stage.start()
    await export(stage)

    assert await shown() == before
    assert (disaster.starts, internal(stage, "rev-parse", "main")) == (starts, imported)
    assert [
        call.path for call in stage.writes(calls) if "assignees" in call.path or "graphql" in call.path
    ] == []
    assert "no longer count" in await stage.status(failing)
    assert "no longer count" not in await stage.status(stopped)

    await stage.say(maintainer, stopped, "/unhold")
    assert not await stage.merged(stopped)
    await stage.say(maintainer, stopped, "/merge")
    assert await stage.merged(stopped)
    assert internal(stage, "show", f"main:{FOLDER}/core/two.py") == lines(3).strip()
    assert internal(stage, "rev-list", "--count", f"{imported}..main") == "1"
    await stage.say(stage.colleague, failing, "/retest")
    # The base has moved since the second passed, so the merge queue tested it again.
    assert disaster.starts == [*starts, "test 2", "after 2", "test 3"]


async def test_a_freeze_that_the_backup_lacks_lets_nothing_run_or_land(stage):
    disaster = Disaster(stage)
    await stage.set_up(rules({"test": {"run": disaster.script("test")}}, land={"via": "squash"}))
    number = await stage.open(author=stage.colleague)
    await disaster.back_up()
    operate(stage, "pause", "landing", "acme/library", "--reason", "A freeze")
    await disaster.strike()
    await disaster.restore(resume=False)
    await stage.start()
    await stage.say(stage.maintainer, number, "/test\n/merge")
    assert (await stage.merged(number), disaster.starts) == (False, ["test 1"])
    assert "restored from a backup" in await stage.status(number)

    operate(stage, "resume", "repo", "--all")
    await stage.look_again("pull", number)
    assert (await stage.merged(number), disaster.starts) == (True, ["test 1"] * 2)


async def test_an_import_that_the_internal_review_turned_down_is_not_made_again(scene, stage):
    disaster, branch = Disaster(stage), "pullwright/third_party-library-main/pr-1"
    jobs = {"test": {"run": disaster.script("test")}}
    await scene(rules(jobs, review={"approvals": 1}, land={"via": "mirror"}), {"import_to": "review"})
    number = await stage.open()
    disaster.latch.close()
    await stage.say(stage.maintainer, number, "/ok-to-test\n/lgtm", runs=False)
    await disaster.back_up()
    disaster.latch.open()
    await stage.settle()
    drop_ref(stage, branch)
    await export(stage)
    assert (await stage.states(number))["import/pullwright"] == "failure"

    await disaster.strike()
    await disaster.restore()
    await stage.start()
    assert internal(stage, "branch", "--list", branch) == ""
    await stage.say(stage.maintainer, number, "/sync")
    # A check does not say which tree passed, so the merge queue has to test it.
    assert (internal(stage, "branch", "--list", branch), disaster.starts) == (branch, ["test 1", "test 1"])


async def test_a_run_waits_until_github_can_be_asked_and_one_that_never_ended_is_owed(stage):
    disaster = Disaster(stage)
    await stage.set_up(rules({"test": {"run": disaster.script("test")}}))
    owed, withdrawn = await stage.open(), await stage.open({"core/other.py": "x\n"})
    disaster.latch.close()
    for number in (owed, withdrawn):
        await stage.say(stage.maintainer, number, "/ok-to-test", runs=False)
    await until(lambda: len(disaster.starts) == 2, "both jobs to start")
    await disaster.back_up()
    await disaster.strike()
    await stage.maintainer.comment(stage.repo, withdrawn, "/ok-to-test cancel")
    disaster.latch.open()
    await disaster.restore()
    with backup_rows.transaction(disaster.url, "the database", alone=False) as connection:
        assert recovery.doubted(connection) == {run.request.id for run in run_store.live(connection)} != set()

    await stage.start()
    assert disaster.starts[2:] == [f"test {owed}"]
    assert (await stage.states(owed))["test"] == "success"
    assert [run.result.conclusion for run in await stage.runs(withdrawn)] == ["cancelled"]


async def test_the_default_branch_is_not_tested_again_for_a_commit_or_a_night(stage):
    stage.clock.ahead = (12 * HOUR - time.time()) % DAY
    disaster = Disaster(stage)
    jobs = {
        "landed": {"run": disaster.script("landed"), "triggers": "landed"},
        "nightly": {"run": disaster.script("nightly"), "schedule": "0 3 * * *"},
    }
    await stage.set_up(rules(jobs))

    async def land(text, **how):
        await stage.maintainer.push(stage.repo, "main", {"README.md": text})
        await stage.settle(**how)

    async def night():
        await stage.wait(DAY)
        await stage.look_again("branch")

    disaster.latch.close()
    await land("Tested across the backup.\n", runs=False)
    await until(lambda: len(disaster.starts) == 2, "the job to start")
    await disaster.back_up()
    disaster.latch.open()
    await stage.settle()
    await land("Tested after the backup.\n")
    await night()
    assert disaster.starts == ["landed", "landed", "landed", "nightly"]
    checks = await stage.checks(None, stage.repo.tip("main"))

    await disaster.strike()
    await disaster.restore()
    await stage.start()
    assert (len(disaster.starts), await stage.checks(None, stage.repo.tip("main"))) == (4, checks)
    assert [run.result.conclusion for run in await branch_runs(stage)] == ["success"]
    await night()
    await land("Tested after the restore.\n")
    assert disaster.starts[4:] == ["nightly", "landed"]


async def test_broken_rules_do_not_bring_back_a_run_of_the_default_branch(stage):
    disaster = Disaster(stage)
    await stage.set_up(rules({"landed": {"run": disaster.script("landed"), "triggers": "landed"}}))
    disaster.latch.close()
    commit = await stage.maintainer.push(stage.repo, "main", {"README.md": "New.\n"})
    await until(lambda: len(disaster.starts) == 2, "the job to start")
    await disaster.back_up()
    disaster.latch.open()
    await stage.settle()
    await stage.set_rules("no_such_key: 1")

    await disaster.strike()
    await disaster.restore()
    await stage.start()
    assert await stage.states(None, commit) == {"landed / landed": "success"}
    assert [run.state for run in await branch_runs(stage, commit)] == ["done"]


@pytest.mark.xdist_group("postgres")
async def test_a_move_forgets_nothing_and_takes_the_logs_to_the_object_store(stage, request):
    disaster, store = Disaster(stage), stage.folder / "store"
    await stage.set_up(rules({"test": {"run": disaster.script("test")}}))
    number = await stage.open(author=stage.colleague)
    [ended] = await stage.runs(number)
    await stage.stop()
    stage.environment["PULLWRIGHT_DATABASE_URL"] = shared_postgres(request.config).new_database()
    stage.environment["PULLWRIGHT_STORAGE_URL"] = store.as_uri()
    store.mkdir()
    assert (await run_json("db", "move", env=stage.environment))["runs_copied"] == 1

    await stage.maintainer.comment(stage.repo, number, "/test")
    shutil.rmtree(stage.folder / "data")
    await stage.start()
    await stage.look_again("pull", number)
    assert disaster.starts == ["test 1", "test 1"]
    async with aiohttp.request("GET", f"{stage.url}/runs/{ended.request.id}/log") as log:
        assert (log.status, "up" in (await log.text()).splitlines()) == (200, True)
