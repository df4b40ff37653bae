"""Builds a job's harness, its plan and its source. `stream.py` sends them."""

import asyncio
import io
import marshal
import zipfile
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, field, replace
from functools import cache, cached_property
from importlib import resources
from importlib.util import MAGIC_NUMBER, source_hash
from typing import assert_never

from pathspec import GitIgnoreSpec

from bot.config.rules.job_inputs import variable
from bot.config.server.schema import ServerConfig
from bot.git import GitError
from bot.jobs import source
from bot.jobs.artifacts.folders import JobFiles, RunFolder, run_key
from bot.jobs.artifacts.store import ArtifactStore
from bot.jobs.inputs.jax_plan import jax_plan
from bot.jobs.inputs.placement import Assignment, assignment_for
from bot.jobs.masking import Masker
from bot.jobs.request import InfrastructureDown, Unrunnable, Work
from bot.jobs.source import Source
from bot.model.culprits import Bisect
from bot.model.runs import TRIAL, Part, RunRequest
from bot.model.subjects import BranchTip, PullHead, QueueCandidate, Suspect

MAX_FILES = 10_000
MAX_REPORT_BYTES = 64 << 20
# The kernel's limit sits above ours, so that a job which forks for ever is seen to be over.
_SPARE_TASKS = 32
# Slow fetches must not take the threads that watch limits and write logs.
FETCHERS = ThreadPoolExecutor(8, "job-source")


@cache
def harness(entry: str, *, compiled: bool = False) -> bytes:
    """`bot/harness` as a zip for Python to run, with a workspace's path as its argument.

    `compiled` adds bytecode, which this Python would otherwise make at each start. Other versions ignore it.
    """
    main = (
        f"import pathlib, sys\nfrom pullwright_harness.{entry} import main\nmain(pathlib.Path(sys.argv[1]))\n"
    )
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("__main__.py", main)
        for module in (resources.files("bot") / "harness").iterdir():
            if module.name.endswith(".py"):
                archive.writestr(name := f"pullwright_harness/{module.name}", text := module.read_bytes())
                if compiled:
                    archive.writestr(f"{name}c", _bytecode(name, text))
    return buffer.getvalue()


def _bytecode(name: str, text: bytes) -> bytes:
    """Make a .pyc file of the kind that is not checked against its source, as PEP 552 describes it."""
    header = MAGIC_NUMBER + (1).to_bytes(4, "little") + source_hash(text)
    return header + marshal.dumps(compile(text, name, "exec", dont_inherit=True))


def kokoro_variables(work: Work) -> dict[str, str]:
    """The variables that Kokoro sets, so that scripts written for it run unchanged."""
    request, head = work.request, work.request.commit
    match subject := work.subject:
        case PullHead():
            kind, pull = "PRESUBMIT_GITHUB", subject.number
        case BranchTip() | Suspect():
            is_pushed = subject.trigger in ("landed", "tag")
            kind, pull = "CONTINUOUS_GITHUB" if is_pushed else "CONTINUOUS_INTEGRATION", 0
        case QueueCandidate():
            kind, (pull, head) = "PRESUBMIT_GITHUB", request.heads[-1] if request.heads else (0, head)
        case _:
            assert_never(subject)
    values = {
        "BUILD_ID": request.id,
        "JOB_NAME": f"{work.full_name}/{request.job.removesuffix(TRIAL) if request.trial else request.job}",
        "JOB_TYPE": kind,
        "ROOT_JOB_TYPE": kind,
        "GIT_COMMIT": request.commit,
        "GITHUB_COMMIT": request.commit,
        "GITHUB_COMMIT_URL": f"{work.web_url}/commit/{request.commit}",
    }
    if pull:
        values |= {
            "GITHUB_PULL_REQUEST_NUMBER": str(pull),
            "GITHUB_PULL_REQUEST_COMMIT": head,
            "GITHUB_PULL_REQUEST_URL": f"{work.web_url}/pull/{pull}",
            "GITHUB_PULL_REQUEST_TARGET_BRANCH": request.base,
        }
    return {f"KOKORO_{name}": value for name, value in values.items()}


def shown_trigger(request: RunRequest) -> str:
    """The trigger that a script sees. A pull request's pass counts in the queue, so both must look alike."""
    return "pull_request" if request.trigger == "queue" else request.trigger


def _trigger_variables(request: RunRequest) -> dict[str, str]:
    trigger = shown_trigger(request)
    # A pull request's base is left out, or `[ "$PULLWRIGHT_BRANCH" = main ]` would hold for unlanded code.
    branch = "" if trigger == "pull_request" else request.base
    return {"PULLWRIGHT_TRIGGER": trigger, "PULLWRIGHT_BRANCH": branch, "PULLWRIGHT_TAG": request.tag}


def _bisect_variables(bisect: Bisect | None) -> dict[str, str]:
    if bisect is None:
        return {}
    return {"PULLWRIGHT_BISECT": "1", "PULLWRIGHT_FAILED_TESTS": "\n".join(bisect.tests)}


def _shard_variables(part: Part | None) -> dict[str, str]:
    if part is None:
        return {}
    values = {
        "PULLWRIGHT_SHARD": part.shard,
        "PULLWRIGHT_SHARDS": part.shards,
        "PULLWRIGHT_ATTEMPT": part.attempt,
    }
    # With our own split as well, absltest would run only a part of each shard's files.
    if part.shards > 1 and not part.files:
        for prefix in ("TEST", "GTEST"):
            values |= {f"{prefix}_SHARD_INDEX": part.shard - 1, f"{prefix}_TOTAL_SHARDS": part.shards}
    return {name: str(value) for name, value in values.items()}


def _regexes(globs: tuple[str, ...]) -> list[tuple[str, bool]]:
    """Turn globs into regular expressions, because the harness has no pathspec."""
    patterns = GitIgnoreSpec.from_lines(globs, backend="simple").patterns
    return [
        (each.regex.pattern, each.include) for each in patterns if each.regex and each.include is not None
    ]


@dataclass(frozen=True)
class Job:
    """A run that has a pool, with its secrets read."""

    work: Work
    assignment: Assignment
    files: JobFiles
    secrets: Mapping[str, str] = field(repr=False)
    number: int = 0
    """The run's build number within its repository."""
    staging_dir: RunFolder | None = None
    """Where one VM's files go, if not into the run's own folder."""

    @classmethod
    async def load(cls, config: ServerConfig, work: Work, store: ArtifactStore) -> "Job":
        """Place the work in a pool, read its secrets, and give it its build number."""
        job = await asyncio.to_thread(cls.with_secrets, config, work, store.files)
        return replace(job, number=await store.journal.build_number(work.repo_id, run_key(work.request.id)))

    @classmethod
    def with_secrets(cls, config: ServerConfig, work: Work, files: JobFiles) -> "Job":
        """Place the work in a pool and read its secrets. It blocks."""
        assignment, secrets = assignment_for(config, work), {}
        for name, secret in assignment.secrets.items():
            try:
                secrets[name] = secret.read()
            except (OSError, ValueError) as error:
                raise InfrastructureDown(f"The secret {name} could not be read.") from error
        return cls(work, assignment, files, secrets)

    @property
    def folder(self) -> RunFolder:
        return self.staging_dir or self.files.run(self.work.request.id)

    @property
    def checkout_name(self) -> str:
        return self.work.full_name.rpartition("/")[2]

    @cached_property
    def masker(self) -> Masker:
        return Masker(self.secrets.values())

    def tested_files(self) -> list[str]:
        """List the paths in the tested commit, or none if it cannot be read. It blocks."""
        try:
            return source.tested_files(self.work, self.files.source(self.work.repo_id))
        except (GitError, Unrunnable):
            return []

    async def prepare(self) -> Source:
        return await asyncio.get_running_loop().run_in_executor(FETCHERS, self._prepare)

    def _prepare(self) -> Source:
        cache, assignment = self.files.source(self.work.repo_id), self.assignment
        prepared = source.prepare(
            self.work, cache, self.folder.scratch, assignment.rule.checkout, assignment.submodule_urls
        )
        if self.assignment.withheld:
            self.folder.note(f"Withheld from untrusted code: {', '.join(self.assignment.withheld)}")
        return prepared

    def _environment(self, worker: int) -> dict[str, str]:
        assignment, accelerator = self.assignment, self.assignment.asked_for
        env = {
            "CI": "true",
            "PYTHONUNBUFFERED": "1",
            "KOKORO_BUILD_NUMBER": str(self.number),
            "PULLWRIGHT_ACCELERATOR": accelerator.name,
            "PULLWRIGHT_DEVICES": str(accelerator.devices),
            "PULLWRIGHT_WORKER": str(worker),
            **kokoro_variables(self.work),
            **_trigger_variables(self.work.request),
            **{variable(name): value for name, value in assignment.rule.input_values.items()},
            **_bisect_variables(self.work.request.bisect),
            **_shard_variables(self.work.request.part),
        }
        if assignment.rule.runs_after_failure:
            env["PULLWRIGHT_FAILED_NEEDS"] = "\n".join(self.work.request.failed_needs)
        if accelerator.kind != "cpu" and not assignment.rule.chip_holder:
            # Named, so that JAX fails rather than falling back to the CPU.
            env["JAX_PLATFORMS"] = "tpu,cpu" if accelerator.kind == "tpu" else "cuda,cpu"
        if assignment.placement.runs_on == "tpu" and accelerator.vms > 1:
            # Empty means one slice. Unset, JAX would ask the metadata server, which jobs cannot reach.
            env |= {f"MEGASCALE_{name}": "" for name in ("COORDINATOR_ADDRESS", "NUM_SLICES", "SLICE_ID")}
        if assignment.rehearsing:
            env["PULLWRIGHT_REHEARSAL"] = "1"
        env |= assignment.network.env if assignment.network else {}
        env |= assignment.rule.env
        env |= {secret.env: self.secrets[name] for name, secret in assignment.secrets.items() if secret.env}
        if assignment.placement.runs_on == "cpu":
            env |= {"JAX_PLATFORMS": "cpu", "TPU_SKIP_MDS_QUERY": "1"}
        if assignment.placement.virtual_devices:
            env["JAX_NUM_CPU_DEVICES"] = str(accelerator.devices)
        return env

    def plan(self, source: Source, worker: int) -> dict[str, object]:
        """What the harness on one VM is to do, as values for JSON."""
        rule, caches = self.assignment.rule, self.assignment.caches
        pool = self.assignment.pool
        in_sandbox = pool.runner == "local" and pool.sandbox
        return {
            "name": self.checkout_name,
            "head": source.head,
            "base": source.base,
            "refs": source.refs,
            "shallow": source.shallow,
            "submodules": [asdict(each) for each in source.submodules],
            "services": {name: service.ports for name, service in rule.services.items()},
            "test_files": part.files if (part := self.work.request.part) else (),
            "worker": worker,
            "setup": rule.setup,
            "run": rule.run,
            "has_quarantine": bool(self.work.quarantine),
            "timeout": rule.timeout.total_seconds(),
            "env": self._environment(worker),
            "secrets": dict(self.secrets),
            "caches": {name: {"env": each.env, "max_size": each.max_size} for name, each in caches.items()},
            "reports": _regexes(rule.reports),
            "artifacts": _regexes(rule.artifacts),
            "limits": {
                "report": MAX_REPORT_BYTES,
                "artifact": self.assignment.pool.max_artifacts,
                "files": MAX_FILES,
            },
            "rlimits": {"RLIMIT_NPROC": pool.processes + _SPARE_TASKS} if in_sandbox else {},
            **jax_plan(self.assignment),
        }  # fmt: skip
