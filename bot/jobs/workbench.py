"""Runs a job on a contributor's own machine, from a folder, with no server file and no GitHub."""

import asyncio
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import psutil

from bot.config.rules.jobs import JobRule
from bot.config.server.pools import Pool
from bot.config.server.resources import Network
from bot.config.server.schema import ServerConfig
from bot.git import Remote
from bot.jobs.artifacts.blobs import Blob
from bot.jobs.artifacts.folders import digest
from bot.jobs.dispatch import Runners
from bot.jobs.inputs import file_split
from bot.jobs.request import Unrunnable, Work
from bot.jobs.source import copy_commit, snapshot
from bot.model.accelerators import CUSTOM
from bot.model.runs import Part, Run
from bot.model.subjects import UNOPENED

# What only a server can give a job.
OPERATORS_KEYS = ("image", "identity", "secrets", "caches", "network", "services")


async def _save(artifacts: Mapping[str, Blob], folder: Path) -> None:
    for name, blob in artifacts.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            async for chunk in blob.chunks():
                file.write(chunk)
        path.chmod(0o755 if blob.executable else 0o644)


class Workbench:
    """Runs jobs locally on a snapshot of a folder."""

    def __init__(
        self, folder: Path, scratch: Path, *, sandbox: bool, network: bool, base: str | None = None
    ) -> None:
        """Snapshot the folder's files as they are now. Raises GitError if they cannot be read."""
        self._scratch, self._sandbox, self._network = scratch, sandbox, network
        self._name = "local/" + (re.sub(r"[^\w.-]", "-", folder.name) or "repo")
        self._url = folder.as_uri()
        self.has_network = network or not sandbox
        self._commit = snapshot(folder, scratch / "snapshot.git")
        self._base = copy_commit(folder, base, scratch / "snapshot.git") if base else self._commit

    def _runners(self, rule: JobRule) -> Runners:
        memory = psutil.virtual_memory().total >> 20 << 20
        pool = Pool(
            runner="local", accelerators=(rule.accelerator,), repos=("*",), sandbox=self._sandbox,
            memory=max(memory, rule.memory or 0), disk=memory // 2, max_timeout=rule.timeout, arch=rule.arch,
        )  # fmt: skip
        networks = {"host": Network(repos=("*",), share_host=True)}
        return Runners(ServerConfig(version=1, pools={"here": pool}, networks=networks), self._scratch, None)

    async def skip(self, check: str, rule: JobRule) -> None:
        """Note that a check has ended with no artifacts, for the jobs that need it."""
        store = self._runners(rule).store
        await store.gather(digest(check), [])

    async def run(
        self,
        check: str,
        rule: JobRule,
        show: Callable[[bytes], None],
        artifacts_to: Path | None,
        failed_needs: tuple[str, ...] = (),
        quarantine: frozenset[str] = frozenset(),
    ) -> Run:
        """Run one expanded check, after those that it needs, and pass its log to `show` as it grows."""
        if rule.is_external or rule.accelerator.startswith(CUSTOM):
            raise Unrunnable(
                f"Only a server can run {check}: it is for an outside system or a custom accelerator."
            )
        here = {
            key: JobRule.model_fields[key].get_default(call_default_factory=True)
            for key in (*OPERATORS_KEYS, "logs")
        }
        here["checkout"] = rule.checkout.model_copy(update={"submodules": False})
        rule = rule.for_trigger("pull_request").model_copy(
            update=here | {"network": "host" if self._network else None}
        )
        base = "" if self._base == self._commit else "base"
        request = rule.run_request(
            digest(check),
            check,
            UNOPENED,
            commit=self._commit,
            base=base,
            base_commit=self._base,
            trusted=True,
            needs=tuple((need, digest(need)) for need in rule.needs),
        )
        work = Work(
            replace(request, failed_needs=failed_needs),
            0,
            self._name,
            self._url,
            None,
            Remote(str(self._scratch / "snapshot.git")),
            quarantine=quarantine,
        )
        runners, began, shown = self._runners(rule), datetime.now(UTC), 0
        if rule.has_parts:
            # One shard does all the work, once.
            files = file_split.matching(work, rule, runners.store.files.source(0)) if rule.test_files else ()
            work = replace(work, request=replace(work.request, part=Part(request.id, files=tuple(files))))
        # There is no chip to go on to, so a rehearsal is enough unless the job has more to give.
        only_rehearse = rule.rehearse and not (rule.artifacts or rule.benchmarks)
        carry_out = runners.rehearse if only_rehearse else runners.execute
        running = asyncio.create_task(carry_out(work, asyncio.Event(), lambda: asyncio.sleep(0)))
        while not running.done():
            await asyncio.wait([running], timeout=0.1)
            while chunk := runners.folder(request.id).read_log(shown):
                show(chunk)
                shown += len(chunk)
        result = running.result()
        if artifacts_to:
            owner, _ = await runners.store.shown(request.id)
            await _save(await runners.store.artifacts(owner) or {}, artifacts_to)
        if only_rehearse and result.conclusion == "success":
            # Jobs that need this one must find that it has ended, with no artifacts.
            await runners.store.gather(request.id, [])
        return Run(request, 0, None, "done", began, result=result)
