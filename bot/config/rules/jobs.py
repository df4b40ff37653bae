"""The `jobs` section of a rule file."""

import graphlib
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Annotated, Literal, Self

from cronsim import CronSim
from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, model_validator

from bot.config.loader.fields import BranchPattern, Duration, Many, Trimmed
from bot.config.loader.job_fields import (
    Cron,
    Name,
    Text,
    Variable,
    WorkspacePaths,
    accelerator_name,
    architecture,
    operator_name,
)
from bot.config.loader.sizes import Size
from bot.config.loader.validation import Section
from bot.config.rules import job_if
from bot.config.rules.conditions import Condition
from bot.config.rules.job_inputs import MAX_INPUTS, Input, InputOrValue, variable
from bot.config.rules.job_sections import MAX_SERVICES, CheckoutRule, ServiceName, ServiceRule
from bot.config.rules.matrix import Matrix, has_placeholder
from bot.model.people import Account
from bot.model.subjects import Subject, Trigger

if TYPE_CHECKING:
    from bot.model.runs import RunRequest

MAX_FUNCTIONS = 32
MAX_ROUNDS = 500
MAX_SHARDS = 64
FILLED = (
    "accelerator", "run", "setup", "env", "image", "inputs", "needs", "caches", "artifacts", "reports",
    "arch", "test_files", "services",
)  # fmt: skip
_SCRIPT_ONLY = (
    "setup", "env", "cpu", "memory", "image", "network", "caches", "secrets", "identity", "artifacts",
    "reports", "probe", "rehearse", "reuse", "services", "test_files",
)  # fmt: skip


def _once_filled(check: Callable[[str], str]) -> AfterValidator:
    """Run `check` on a value, unless it has a matrix placeholder: that is checked after it is filled in."""
    return AfterValidator(lambda text: text if has_placeholder(text) else check(text))


_Name = Annotated[str, _once_filled(operator_name)]
_TagPattern = Annotated[Trimmed, AfterValidator(lambda name: name.removeprefix("refs/tags/"))]


def _if(text: str) -> str:
    job_if.parse(text)
    return text


def _function(text: str) -> str:
    if len(text) > 200 or not re.fullmatch(r"(\w[\w.-]*/)*\w[\w-]*\.py:[A-Za-z_]\w*", text, re.ASCII):
        raise ValueError(
            f"`{text[:70]}` is not a file in the repository and a name, as in `bench/dot.py:bf16`"
        )
    return text


def _percentage(text: object) -> str:
    if not (isinstance(text, str) and re.fullmatch(r"\d{1,4}(\.\d{1,4})? ?%", text, re.ASCII)):
        raise ValueError("expected a percentage, such as `5%`")
    return text


class Benchmarks(Section):
    functions: Many[Annotated[str, AfterValidator(_function)]]
    """Each is `FILE:NAME`. It takes no arguments, and returns either arrays or the function to time."""
    rounds: int = Field(80, ge=10, le=MAX_ROUNDS)
    """How many times to measure the base and the head. Four times as many halve the confidence interval."""
    max_slowdown: Annotated[str, BeforeValidator(_percentage)] | None = None
    """Fail if a function is confidently slower by more than this, such as `5%`."""

    @model_validator(mode="after")
    def _names_each_once(self) -> Self:
        if not 0 < len(set(self.functions)) == len(self.functions) <= MAX_FUNCTIONS:
            raise ValueError(f"`functions` takes 1 to {MAX_FUNCTIONS} functions, each named once")
        return self

    @property
    def allowed_slowdown(self) -> float | None:
        return float(self.max_slowdown.removesuffix("%")) / 100 if self.max_slowdown else None


class JobRule(Section):
    accelerator: Annotated[str, _once_filled(accelerator_name)] = "cpu"
    """A TPU slice such as `v6e-8`, GPUs such as `h100-8`, `cpu`, any one `gpu`, or `custom/NAME`."""
    arch: Annotated[str, _once_filled(architecture)] = "amd64"
    """The CPU's architecture: `amd64` or `arm64`."""
    run: Text = ""
    """The bash script to run in the checkout. The job fails if it fails, or reports a failed test."""
    when: Condition = Condition()
    """Which pull requests need the job. For the others its check is reported as skipped."""
    timeout: Duration = Field(timedelta(minutes=45), ge=timedelta(seconds=1))
    """How long the job may run. Waiting for a machine does not count."""
    timeouts: dict[Trigger, Annotated[Duration, Field(ge=timedelta(seconds=1))]] = Field(default_factory=dict)
    """Another timeout for some triggers, as in `{schedule: 3h}`. `queue` defaults to `pull_request`'s."""
    required: bool = True
    """Whether landing waits for the job to pass."""
    setup: Text = ""
    """A script to run first, in the same shell, so what it exports or activates applies to `run`."""
    env: dict[Variable, Text] = Field(default_factory=dict)
    """Environment variables."""
    cpu: float | None = Field(None, ge=0.001, le=1024)
    """How many CPU cores each VM needs."""
    memory: Size | None = None
    """How much memory each VM needs, such as `16Gi`."""
    image: _Name | None = None
    """A container image that the operator has named. By default, the pool's."""
    network: Name | None = None
    """A network profile that the operator has named. By default, no network."""
    caches: Many[_Name] = ()
    """Folders that are kept between runs, by the operator's names."""
    secrets: Many[Name] = ()
    """Secrets, by the operator's names."""
    identity: Name | None = None
    """A workload identity that the operator has named."""
    needs: Many[str] = ()
    """Jobs or checks that must pass first. Their artifacts arrive in `$KOKORO_GFILE_DIR/CHECK_NAME`."""
    if_: Annotated[str, AfterValidator(_if)] | None = Field(None, alias="if")
    """Whether to run once the needs have ended: `always()`, `failure()`, `needs.JOB.outputs.KEY == 'x'`."""
    checkout: CheckoutRule = CheckoutRule()
    """What the job gets besides the commit's files."""
    services: dict[ServiceName, ServiceRule] = Field(default_factory=dict, max_length=MAX_SERVICES)
    """Containers that run beside the script on each VM, in a Kubernetes pool."""
    shards: int = Field(1, ge=1, le=MAX_SHARDS)
    """Split the job into this many runs, which report as one check. All jobs together may make 1,000."""
    test_files: WorkspacePaths = ()
    """The files to divide among the shards, by their recorded times. See `$PULLWRIGHT_TEST_FILES`."""
    retries: int = Field(0, ge=0, le=5)
    """How many times to repeat a failed run or shard. Each attempt is charged."""
    fail_fast: bool = False
    """When a shard or a matrix entry has failed for good, stop the others."""
    artifacts: WorkspacePaths = ()
    """Files to keep, from the checkout or `$KOKORO_ARTIFACTS_DIR`."""
    reports: WorkspacePaths = ()
    """JUnit files to read, besides any whose name ends in `sponge_log.xml`."""
    matrix: Matrix | None = None
    """Makes one check for each combination. `${{ matrix.AXIS }}` stands for its value."""
    triggers: Many[Trigger] = ()
    """Any of `pull_request`, `queue`, `landed`, `tag` and `manual`. By default, `pull_request`, unless there
    is a `schedule`."""
    branches: Many[BranchPattern] = ()
    """The branches for `landed` and `schedule`. Their commits, tagged or not, are trusted with its secrets.
    If the default branch is protected, that takes a ruleset on them. `*` is any text. By default, the
    default branch."""
    tags: Many[_TagPattern] = ()
    """The tags for `tag`, by default all. `*` is any text. Only a tag on the default branch or on one of
    `branches` gets the job's secrets."""
    schedule: Cron | None = None
    """When to run on its `branches`, as five cron fields in UTC."""
    logs: Literal["public", "members"] = "public"
    """Who may read the log and the artifacts."""
    probe: bool | None = None
    """Check JAX's devices after `setup`. On by default, unless the accelerator is `cpu`."""
    rehearse: bool = False
    """Run first on CPUs that stand in for the slice, and take chips only if that passes."""
    reuse: bool | None = None
    """Reuse an identical run that passed. On by default, unless the job has a network, secret or identity."""
    bisect: bool | None = None
    """Find the commit that turns it red. On by default, except with a secret, identity or outside system."""
    benchmarks: Benchmarks | None = None
    """JAX functions to time on the base and the head, after `run`."""
    workflow: Annotated[str, Field(pattern=r"^[\w-][\w.-]*\.ya?ml$")] | None = None
    """In place of `run`: the file name of a GitHub Actions workflow to dispatch."""
    endpoint: Name | None = None
    """In place of `run`: the operator's name for an outside CI system."""
    inputs: dict[Name, InputOrValue] = Field(default_factory=dict)
    """What a person may set when starting it, read as `$INPUT_NAME`. A workflow or an endpoint is passed
    these, and plain values too."""

    _fails_with: str = PrivateAttr("")
    _decides_others: bool = PrivateAttr(False)

    def _script_keys(self) -> Iterator[str]:
        """Yield the keys that are set, and that only a job with a script of its own can use."""
        yield from (key for key in _SCRIPT_ONLY if getattr(self, key))
        for key in ("shards", "checkout", "arch"):
            if getattr(self, key) != type(self).model_fields[key].default:
                yield key

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(map(bool, (self.run.strip() or self.benchmarks, self.workflow, self.endpoint))) != 1:
            raise ValueError("a job needs `run`, or else `benchmarks`, or one of `workflow` and `endpoint`")
        if self.is_external and (stray := next(self._script_keys(), None)):
            raise ValueError(f"`{stray}` does nothing for a job that runs elsewhere; pass `inputs`")
        if not self.is_external and len(self.inputs) > len(self.declared_inputs):
            raise ValueError(
                "plain `inputs` are for a `workflow` or an `endpoint`; a script takes `env`, "
                "or inputs such as `{default: x}`"
            )
        if "schedule" in self.triggers and not self.schedule:
            raise ValueError("the trigger `schedule` needs the key `schedule`, as in `17 3 * * *`")
        if "queue" in self.triggers and "pull_request" not in self.triggers and not self.required:
            raise ValueError("the merge queue runs only required jobs; remove `required: false`, or `queue`")
        if self.rehearse and not self.run.strip():
            raise ValueError("`rehearse` needs `run`; benchmarks are not rehearsed")
        if self.rehearse and self.accelerator == "cpu" and not self.matrix:
            raise ValueError("`rehearse` does nothing on `cpu`; name the `accelerator` to stand in for")
        return self

    @model_validator(mode="after")
    def _keys_fit_together(self) -> Self:
        if self.shards > 1 and self.benchmarks:
            raise ValueError("`shards` would repeat the benchmarks; give them a job of their own")
        if self.test_files and self.shards == 1:
            raise ValueError("`test_files` are divided among `shards`; add that, as in `shards: 4`")
        if self.if_ and not self.needs:
            raise ValueError("`if` asks about the jobs in `needs`; paths, labels and authors go in `when`")
        asked = {term.value for term in job_if.terms(self.if_) if term.equals and not term.output}
        if asked & {"failure", "cancelled"} and not self.runs_after_failure:
            raise ValueError("a job does not start after a failed need; begin its `if` with `always() &&`")
        holders = sum(service.accelerator for service in self.services.values())
        if holders > 1:
            raise ValueError("only one service can have the `accelerator`")
        if holders and self.accelerator == "cpu" and not self.matrix:
            raise ValueError("a service has `accelerator: true`, but the job names no `accelerator`")
        if holders and self.rehearse:
            raise ValueError("a rehearsal has no chips to give to a service; remove `rehearse`")
        return self

    @model_validator(mode="after")
    def _keys_fit_triggers(self) -> Self:
        by_hand, inputs = self.runs_on("manual"), self.declared_inputs
        if self.branches and not (by_hand or self.schedule or self.runs_on("landed") or self.runs_on("tag")):
            raise ValueError("`branches` is for `landed` and `schedule`; for pull requests use `when.base`")
        if self.tags and not self.runs_on("tag"):
            raise ValueError("`tags` needs the trigger `tag`, as in `triggers: [tag]`")
        if any(pattern.startswith("!") for pattern in (*self.branches, *self.tags)):
            raise ValueError("`branches` and `tags` take no `!`; list the names that should match")
        if len(inputs) > MAX_INPUTS or len(set(map(variable, inputs))) < len(inputs):
            raise ValueError(f"a job takes up to {MAX_INPUTS} `inputs`, each with a variable of its own")
        unset = next((name for name, one in inputs.items() if one.required and not one.value), None)
        if unset and (self.schedule or set(self.triggers) != {"manual"}):
            raise ValueError(f"only a start by hand can set the input `{unset}`; give it a `default`")
        return self

    @property
    def declared_inputs(self) -> dict[str, Input]:
        return {name: one for name, one in self.inputs.items() if isinstance(one, Input)}

    @property
    def input_values(self) -> dict[str, str]:
        return {name: one if isinstance(one, str) else one.value for name, one in self.inputs.items()}

    def with_inputs(self, values: Mapping[str, str]) -> "JobRule":
        """Return the rule with these checked values for those of its inputs that they name."""
        given = {
            name: one.model_copy(update={"default": values[name]})
            for name, one in self.declared_inputs.items()
            if name in values
        }
        return self.model_copy(update={"inputs": self.inputs | given}) if given else self

    @property
    def definition(self) -> str:
        """The rule as it is stored with a run. Two runs are of the same job only if this is the same."""
        return self.model_dump_json(by_alias=True, exclude_defaults=True)

    @property
    def has_parts(self) -> bool:
        """Whether its run only gathers the results of other runs: one for each attempt at each shard."""
        return self.shards > 1 or self.retries > 0

    @property
    def runs_after_failure(self) -> bool:
        """Whether its `if` is asked even when a need has failed."""
        return any(term.function in ("always", "failure") for term in job_if.terms(self.if_))

    @property
    def chip_holder(self) -> str | None:
        """The service that has the job's chips, if the script does not."""
        return next((name for name, service in self.services.items() if service.accelerator), None)

    def for_trigger(self, trigger: Trigger) -> "JobRule":
        """Return the rule with the timeout that applies to this trigger."""
        if not self.timeouts:
            return self
        fallback = self.timeouts.get("pull_request" if trigger == "queue" else trigger, self.timeout)
        return self.model_copy(update={"timeout": self.timeouts.get(trigger, fallback), "timeouts": {}})

    @property
    def has_credentials(self) -> bool:
        """Whether it has a secret or an identity, or runs in a system that may have its own."""
        return bool(self.secrets or self.identity or self.is_external)

    @property
    def is_external(self) -> bool:
        return bool(self.workflow or self.endpoint)

    @property
    def runs_for_pulls(self) -> bool:
        """Whether it tests pull requests, at each push or in the merge queue."""
        return self.runs_on("pull_request") or self.runs_on("queue")

    def runs_on(self, trigger: Trigger) -> bool:
        if trigger == "schedule":
            return self.schedule is not None
        return trigger in (self.triggers or (() if self.schedule else ("pull_request",)))

    def run_request(
        self,
        id: str,
        job: str,
        subject: Subject,
        *,
        commit: str,
        base: str,
        base_commit: str,
        trusted: bool,
        needs: tuple[tuple[str, str], ...],
        author: Account | None = None,
        reusable: bool = False,
    ) -> "RunRequest":
        """Build a request to run this job. It carries a copy of the rule, so later edits do not affect it."""
        # Not at the top: the model of runs is slow to load, and checking a file needs none of it.
        from bot.model.runs import RunRequest

        return RunRequest(
            id=id,
            job=job,
            accelerator=self.accelerator,
            commit=commit,
            base=base,
            base_commit=base_commit,
            definition=self.for_trigger(subject.trigger).definition,
            trusted=trusted,
            trigger=subject.trigger,
            needs=needs,
            author=author,
            reusable=reusable and not self._decides_others,
            fails_with=self._fails_with,
        )

    def next_scheduled(self, after: datetime) -> datetime | None:
        return next(CronSim(self.schedule, after.astimezone(UTC)), None) if self.schedule else None


def with_needs(checks: Mapping[str, JobRule], names: Iterable[str]) -> list[str]:
    """Return these checks and all that they need, in dependency order, whatever their triggers."""
    graph: dict[str, tuple[str, ...]] = {}
    waiting = list(names)
    for name in waiting:
        if name not in graph:
            graph[name] = checks[name].needs
            waiting.extend(graph[name])
    return list(graphlib.TopologicalSorter(graph).static_order())
