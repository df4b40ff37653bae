"""The `jobs` section of a rule file."""

import graphlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any, Literal, Self

from cronsim import CronSim
from pydantic import AfterValidator, Field, ValidationError, model_validator

from bot.config.conditions import Condition
from bot.config.document import Steps
from bot.config.fields import Duration, Many
from bot.config.job_fields import Cron, Name, Text, Variable, WorkspaceGlob, accelerator_name, operator_name
from bot.config.matrix import MAX_CELLS, Cell, Matrix, fill, has_placeholder
from bot.config.sizes import Size
from bot.config.validation import Section, did_you_mean
from bot.model.runs import Trigger

MAX_NAME = 100
_FILLED = ("accelerator", "run", "setup", "env", "image", "inputs", "needs", "caches", "artifacts", "reports")
_SCRIPT_ONLY = (
    "setup", "env", "cpu", "memory", "image", "network", "caches", "secrets", "identity", "artifacts",
    "reports",
)  # fmt: skip


def _once_filled(check: Callable[[str], str]) -> AfterValidator:
    """A value with a placeholder is checked for each combination, when it has been filled in."""
    return AfterValidator(lambda text: text if has_placeholder(text) else check(text))


_Name = Annotated[str, _once_filled(operator_name)]


class JobRule(Section):
    accelerator: Annotated[str, _once_filled(accelerator_name)] = "cpu"
    """A TPU slice such as `v6e-8`, or `cpu` or `gpu`, or `custom/NAME` for one that the operator added."""
    run: Text = ""
    """The bash script to run in the checkout. The job fails if it fails, or reports a failed test."""
    when: Condition = Condition()
    """Which pull requests need the job. For the others its check is reported as skipped."""
    timeout: Duration = Field(timedelta(minutes=45), ge=timedelta(seconds=1))
    """How long the job may run. Waiting for a machine does not count."""
    required: bool = True
    """Whether landing waits for the job to pass."""
    setup: Text = ""
    """A script to run first, in the same shell, so what it exports or activates holds for `run`."""
    env: dict[Variable, Text] = Field(default_factory=dict)
    """Environment variables."""
    cpu: float | None = Field(None, ge=0.001, le=1024)
    """How many CPU cores each VM needs."""
    memory: Size | None = None
    """How much memory each VM needs, such as `16Gi`."""
    image: _Name | None = None
    """The operator's name for a container image. Without it, the pool's."""
    network: Name | None = None
    """The operator's name for a network profile. Without it, no network."""
    caches: Many[_Name] = ()
    """The operator's names for folders that are kept between runs."""
    secrets: Many[Name] = ()
    """The operator's names for secrets."""
    identity: Name | None = None
    """The operator's name for a workload identity."""
    needs: Many[str] = ()
    """Jobs or checks that must pass first. Their artifacts arrive in `$KOKORO_GFILE_DIR/CHECK_NAME`."""
    artifacts: Many[WorkspaceGlob] = ()
    """Files to keep, from the checkout or `$KOKORO_ARTIFACTS_DIR`."""
    reports: Many[WorkspaceGlob] = ()
    """JUnit files to read, besides any whose name ends in `sponge_log.xml`."""
    matrix: Matrix | None = None
    """Makes one check for each combination. `${{ matrix.AXIS }}` stands for its value."""
    triggers: Many[Trigger] = ()
    """When to run. Without it: on the schedule if there is one, and otherwise for pull requests."""
    schedule: Cron | None = None
    """When to run on the default branch, as five cron fields in UTC."""
    logs: Literal["public", "members"] = "public"
    """Who may read the log and the artifacts."""
    workflow: Annotated[str, Field(pattern=r"^[\w-][\w.-]*\.ya?ml$")] | None = None
    """In place of `run`: the file name of a GitHub Actions workflow to dispatch."""
    endpoint: Name | None = None
    """In place of `run`: the operator's name for an outside CI system."""
    inputs: dict[Name, str] = Field(default_factory=dict)
    """Values for the workflow or the endpoint."""

    @model_validator(mode="after")
    def _is_one_kind(self) -> Self:
        if sum(map(bool, (self.run.strip(), self.workflow, self.endpoint))) != 1:
            raise ValueError("a job needs `run`, or else one of `workflow` and `endpoint`")
        if not self.run and (stray := next((key for key in _SCRIPT_ONLY if getattr(self, key)), None)):
            raise ValueError(f"`{stray}` does nothing for a job that runs elsewhere; pass `inputs`")
        if self.run and self.inputs:
            raise ValueError("`inputs` are for a `workflow` or an `endpoint`; a script takes `env`")
        if "schedule" in self.triggers and not self.schedule:
            raise ValueError("the trigger `schedule` needs the key `schedule`, as in `17 3 * * *`")
        return self

    def runs_on(self, trigger: Trigger) -> bool:
        if trigger == "schedule":
            return self.schedule is not None
        return trigger in (self.triggers or (() if self.schedule else ("pull_request",)))

    def next_scheduled(self, after: datetime) -> datetime | None:
        return next(CronSim(self.schedule, after.astimezone(UTC)), None) if self.schedule else None


def _cells(name: str, rule: JobRule) -> list[tuple[str, Cell]]:
    if rule.matrix is None:
        return [(name, {})]
    return [(f"{name} ({', '.join(cell.values())})", cell) for cell in rule.matrix.cells()]


def check_names(name: str, rule: JobRule) -> list[str]:
    """The checks that one job of the file stands for."""
    return [check for check, _ in _cells(name, rule)]


def _filled(value: Any, cell: Cell) -> Any:
    if isinstance(value, dict):
        return {key: fill(text, cell) for key, text in value.items()}
    return [fill(text, cell) for text in value] if isinstance(value, list) else fill(value, cell)


def _for_cell(rule: JobRule, cell: Cell) -> JobRule:
    data = rule.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude={"matrix"})
    data |= {key: _filled(data[key], cell) for key in _FILLED if key in data}
    if "accelerator" in cell:
        data["accelerator"] = accelerator_name(cell["accelerator"])
    return JobRule.model_validate(data)


def _named(jobs: Mapping[str, JobRule]) -> dict[str, list[str]]:
    """What each name that `needs` may hold stands for."""
    groups = {name: check_names(name, rule) for name, rule in jobs.items()}
    return {check: [check] for checks in groups.values() for check in checks} | groups


def expand(jobs: Mapping[str, JobRule]) -> dict[str, JobRule]:
    """One rule for each check, with no matrix left and `needs` in check names. The jobs must be valid."""
    named, checks = _named(jobs), {}
    for name, rule in jobs.items():
        for check, cell in _cells(name, rule):
            one = _for_cell(rule, cell) if cell else rule
            needs = dict.fromkeys(each for need in one.needs for each in named[need])
            checks[check] = one.model_copy(update={"needs": tuple(needs)})
    return checks


def with_needs(checks: Mapping[str, JobRule], names: Iterable[str]) -> list[str]:
    """These expanded checks and all that they need, whatever its own triggers, each after its needs."""
    graph: dict[str, tuple[str, ...]] = {}
    waiting = list(names)
    for name in waiting:
        if name not in graph:
            graph[name] = checks[name].needs
            waiting.extend(graph[name])
    return list(graphlib.TopologicalSorter(graph).static_order())


def _name_problem(check: str, taken: Mapping[str, str]) -> str | None:
    if not (0 < len(check) <= MAX_NAME and check.isprintable() and check == check.strip()):
        return f"a check's name has 1 to {MAX_NAME} printable characters; `{check[:120]}` does not"
    if check.lower() == "all":
        return "`/test all` means every job; give this one another name"
    if check.lower() in taken:
        return f"the check name `{check}` clashes with one from `{taken[check.lower()]}`; rename one"
    return None


def cross_check(jobs: Mapping[str, JobRule]) -> Iterator[tuple[Steps, str]]:
    if sum(len(_cells(name, rule)) for name, rule in jobs.items()) > MAX_CELLS:
        yield ("jobs",), f"the jobs make more than {MAX_CELLS} checks"
        return
    named = _named(jobs)
    owners: dict[str, str] = {}
    graph: dict[str, list[str]] = {}
    for name, rule in jobs.items():
        for check, cell in _cells(name, rule):
            if problem := _name_problem(check, owners):
                yield ("jobs", name), problem
            owners[check.lower()] = name
            try:
                needs = _for_cell(rule, cell).needs
            except ValueError as error:
                said = error.errors()[0]["msg"] if isinstance(error, ValidationError) else str(error)
                yield ("jobs", name, "matrix"), said.removeprefix("Value error, ")
                continue
            for index, need in enumerate(needs):
                if need not in named:
                    yield ("jobs", name, "needs", index), f"unknown job `{need}`; {did_you_mean(need, named)}"
            graph[check] = [each for need in needs for each in named.get(need, ())]
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        yield (
            ("jobs", owners[cycle[0].lower()], "needs"),
            f"jobs wait for each other: {' needs '.join(cycle)}",
        )
