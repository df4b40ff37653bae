"""A small git repository, and runs of jobs on it."""

import asyncio
import itertools
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from bot.config.rules.jobs import JobRule
from bot.config.server.schema import ServerConfig
from bot.git import Remote
from bot.git.repository import environment
from bot.jobs.dispatch import Work
from bot.model.runs import RunRequest

_ids = itertools.count(1)


class Project:
    def __init__(self, path: Path):
        self.path = path
        path.mkdir(parents=True)
        self.git("init", "--quiet", "--initial-branch=main")
        self.base = self.head = self.commit({"README": "widgets\n"})

    def git(self, *args):
        done = subprocess.run(
            ["git", *args], cwd=self.path, env=environment(), check=True, capture_output=True
        )
        return done.stdout.decode().strip()

    def commit(self, files, onto=None):
        if onto:
            self.git("checkout", "--quiet", "-B", f"branch-{next(_ids)}", onto)
        for name, text in files.items():
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).write_text(text)
        self.git("add", "--all")
        self.git("commit", "--quiet", "-m", "Change")
        self.head = self.git("rev-parse", "HEAD")
        return self.head

    def work(self, rule, pull=7, **changes):
        """`rule` is a script, a job's keys or a JobRule."""
        rule = JobRule.model_validate({"run": rule} if isinstance(rule, str) else rule)
        request = {
            "id": f"run-{next(_ids)}", "job": "tests", "accelerator": rule.accelerator, "commit": self.head,
            "base": "main", "base_commit": self.base, "trusted": True,
            "definition": rule.model_dump_json(by_alias=True, exclude_defaults=True),
        }  # fmt: skip
        remote = Remote(str(self.path), token="the-installation-token")
        url = "https://github.invalid/acme/widgets"
        return Work(RunRequest(**request | changes), 42, "acme/widgets", url, pull, remote)


def server(pool=None, **provisions):
    """A server file with one pool, by default a local one, and with everything allowed to acme."""
    ours = {"repos": ["acme/*"]}
    given = {kind: {name: ours | keys for name, keys in named.items()} for kind, named in provisions.items()}
    pool = {"runner": "local", "accelerators": ["cpu", "v6e"], **ours, **(pool or {})}
    return ServerConfig.model_validate({"version": 1, "pools": {"main": pool}, **given})


@dataclass
class Running:
    """A run in the background. Await it for the result."""

    runners: object
    work: Work
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    starts: int = 0

    def __post_init__(self):
        self.task = asyncio.create_task(self.runners.execute(self.work, self.stop, self._started))

    async def _started(self):
        self.starts += 1

    def __await__(self):
        return asyncio.wait_for(self.task, 90).__await__()

    @property
    def folder(self):
        return self.runners.folder(self.work.request.id)

    @property
    def log(self):
        return self.folder.read_log().decode(errors="replace")

    async def artifacts(self):
        found = await self.runners.store.artifacts(self.work.request.id)
        return {name: (await blob.part(0)).decode() for name, blob in found.items()}

    async def shut_down(self):
        self.task.cancel()
        await asyncio.gather(self.task, return_exceptions=True)
        assert self.task.cancelled()


def processes_naming(text):
    everyone = psutil.process_iter(["cmdline"])
    return [process for process in everyone if text in " ".join(process.info["cmdline"] or ())]


def junit(*cases):
    return f"<testsuite>{''.join(cases)}</testsuite>"
