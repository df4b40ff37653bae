"""Record what a release stores: `python -m tests.upgrade.record COMMIT`.

The commit's own `pullwright` command lives through the story, against today's local GitHub. It runs with
this environment's packages, unless `--python` names another. The result goes to `releases/COMMIT/`.
"""

import argparse
import asyncio
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
import zipfile
from contextlib import closing
from pathlib import Path

import aiohttp

from tests.support import network
from tests.support.pages import ROOT
from tests.support.waiting import until
from tests.upgrade import story

_SIGNERS = "login,id,date\nearly-bird,4242,2020-02-03T04:05:06Z\nno-id-yet,,2021-02-03T04:05:06Z\n"
_KEPT = ("data/pullwright.db", "data/jobs/runs/**/*", "data/jobs/caches/**/*", "objects/**/*")


class Release:
    """An earlier commit's `pullwright` command."""

    def __init__(self, stage, source, python):
        self._stage, self._source, self._python = stage, source, python
        self._server = None

    async def _spawn(self, *args, **how):
        environment = {name: text for name, text in os.environ.items() if not name.startswith("PULLWRIGHT_")}
        environment["PYTHONPATH"] = os.pathsep.join([str(self._source), os.environ["PYTHONPATH"]])
        environment |= self._stage.environment | {"USER": "operator", "LOGNAME": "operator"}
        return await asyncio.create_subprocess_exec(
            self._python, "-m", "bot", *args, cwd=self._stage.folder, env=environment, **how
        )

    async def run(self, *args):
        process = await self._spawn(*args, stdout=subprocess.PIPE)
        output, _ = await process.communicate()
        assert process.returncode == 0, args
        return output.decode()

    async def start(self):
        self._server = await self._spawn("serve", "--port", str(self._stage.port), stdout=subprocess.DEVNULL)

        async def ready():
            try:
                async with aiohttp.request("GET", f"{self._stage.url}/readyz") as reply:
                    return reply.ok
            except aiohttp.ClientError:
                return False

        await until(ready, "the release to start", timeout=90)

    async def stop(self):
        if self._server and self._server.returncode is None:
            self._server.terminate()
            await self._server.wait()

    def query(self, sql, *values):
        with closing(sqlite3.connect(self._stage.folder / "data/pullwright.db")) as database:
            return database.execute(sql, values).fetchall()

    async def settle(self):
        async def quiet():
            await self._stage.github.drain()
            calls = len(self._stage.github.calls)
            await asyncio.sleep(1.5)
            due = "SELECT 1 FROM work WHERE kind != 'runs' AND (owner IS NOT NULL OR due_at < ?)"
            busy = self.query(due, time.time() + 2) or self.query("SELECT 1 FROM runs WHERE state != 'done'")
            return not busy and calls == len(self._stage.github.calls)

        await until(quiet, "the release to finish", timeout=120)


def _write(call):
    made = call.reply.get("id") if call.status == 201 and isinstance(call.reply, dict) else None
    return {"method": call.method, "path": call.raw_path, "json": call.request, "id": made}


async def _live_through(stage, release):
    steps, faults = [], stage.github.faults
    story.begin_step(stage, 0, int(time.time()))
    async for name in story.steps(stage):
        print(name, file=sys.stderr)
        first_call = len(stage.github.calls)
        if name == "the operator adds an object store":
            await release.stop()
            story.add_object_store(stage)
        if name in ("the server starts", "the operator adds an object store"):
            await release.start()
        faults.release_webhooks()
        await release.settle()
        writes = [_write(call) for call in stage.writes(first_call) if call.status < 300]
        steps.append({"name": name, "at": stage.clock.now, "writes": writes})
        # People finish their step before the bot hears of it, so the two never race for ids.
        faults.hold_webhooks()
        story.begin_step(stage, len(steps), int(time.time()) + 1)
    return steps


async def _export(stage, release):
    """Run the release's commands that write files, and note what it says of them."""
    (stage.folder / "signers.csv").write_text(_SIGNERS)
    await release.run("cla", "import", "signers.csv", "--agreement", "acme")
    await release.run("cla", "revoke", "early-bird", "--reason", "Asked to")
    await release.run("cla", "export", "--output", "cla.json")
    await release.run("plan", f"{stage.repo.url}/pull/{story.FAILED}", "--save", "snapshot.json")
    return {
        "plan": json.loads(await release.run("plan", "--replay", "snapshot.json", "--json")),
        "signers": json.loads(await release.run("cla", "list", "--json")),
        "backup": json.loads(await release.run("db", "backup", "backup.gz", "--json"))["tables"],
    }


def _pack(folder, target):
    private = [os.fsencode(text) for text in (folder, ROOT, "PRIVATE KEY", "ghs_")]
    with zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as archive:
        for pattern in (*_KEPT, "backup.gz", "cla.json", "snapshot.json"):
            for file in sorted(filter(Path.is_file, folder.glob(pattern))):
                content = file.read_bytes()
                assert not [text for text in private if text in content], f"{file} has a local path or a key"
                archive.writestr(str(file.relative_to(folder)), content)


async def record(commit, python, folder):
    source, target = folder / "source", Path(__file__).with_name("releases") / commit
    archive = subprocess.run(["git", "archive", commit], cwd=ROOT, stdout=subprocess.PIPE, check=True)
    source.mkdir()
    subprocess.run(["tar", "-x"], cwd=source, input=archive.stdout, check=True)
    started = int(time.time())
    async with story.opening_scene(folder, started) as stage:
        release = Release(stage, source, python)
        try:
            steps = await _live_through(stage, release)
        finally:
            await release.stop()
        recording = {"started": started, "steps": steps, "shown": await story.shown(stage)}
        recording |= await _export(stage, release)
        results = release.query("SELECT id, request ->> 'job', result ->> 'conclusion' FROM runs")
        recording["runs"] = {id: [job, conclusion] for id, job, conclusion in results}
        release.query("VACUUM")
    target.mkdir(parents=True, exist_ok=True)
    _pack(folder, target / "files.zip")
    (target / "recording.json").write_text(json.dumps(recording, separators=(",", ":")) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit")
    parser.add_argument("--python", default=sys.executable)
    arguments = parser.parse_args()
    network.allow_loopback_only()
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(record(arguments.commit, arguments.python, Path(scratch)))
