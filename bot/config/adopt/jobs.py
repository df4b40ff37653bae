"""Translates one job of a workflow: into jobs of ours, or else into the outside check that it reports."""

import re
from collections.abc import Mapping

from bot.config.adopt.events import events_of, pull_condition, starts_of, stops_at_slash
from bot.config.adopt.machines import machines_of
from bot.config.adopt.reading import Settings, Untranslatable, flag, pairs, text, texts
from bot.config.adopt.steps import ScriptBuilder
from bot.config.loader.document import Node
from bot.config.rules.expressions import EXPRESSION

_KEYS = (
    "name", "runs-on", "steps", "needs", "strategy", "env", "defaults", "container", "timeout-minutes",
    "continue-on-error", "permissions", "concurrency", "if",
)  # fmt: skip


def _refuse_rights(permissions: Node | None) -> None:
    if permissions and "write" in str(permissions.plain()):
        raise Untranslatable(permissions, "it asks for a token that can write")


def _image(container: Node, differences: list[str]) -> str:
    image = text(pairs(container, ["image"]).get("image") if container.child("image") else container)
    if "${{" in image:
        raise Untranslatable(container, "its image is worked out as it runs")
    name = re.sub(r"[^\w.-]+", "-", image.partition("@")[0].rpartition("/")[2]).removesuffix("-latest")
    differences.append(f"the operator must define the image `{name}` as {image}")
    return name


def _order(job: Mapping[str, Node], names: Mapping[str, str]) -> Settings:
    """Return `needs` and `if`. `names` has our name for each job that was carried over."""
    needs = texts(job.get("needs"))
    if (left := next((need for need in needs if need not in names), None)) is not None:
        raise Untranslatable(job["needs"], f"it needs `{left}`, which stays")
    keys: Settings = {"needs": [names[need] for need in needs]} if needs else {}
    if "if" in job:
        keys["if"] = text(job["if"]).strip().removeprefix("${{").removesuffix("}}").strip()
        if not needs or keys["if"] not in ("always()", "failure()", "success()"):
            raise Untranslatable(job["if"], "its `if` has no exact equivalent")
    return keys


def _limits(job: Mapping[str, Node], has_matrix: bool, differences: list[str]) -> Settings:
    strategy, keys = pairs(job.get("strategy"), ("matrix", "fail-fast", "max-parallel")), Settings()
    optional = flag(job.get("continue-on-error"), False)
    if has_matrix and not optional and flag(strategy.get("fail-fast"), True):
        keys["fail_fast"] = True
    if "max-parallel" in strategy:
        differences.append("the pool's size takes the place of `max-parallel`")
    if "timeout-minutes" in job:
        keys["timeout"] = f"{text(job['timeout-minutes'])}m"
    else:
        differences.append("its `timeout` is 45 minutes, not 6 hours")
    return keys | ({"required": False} if optional else {})


def as_jobs(workflow: Node, node: Node, name: str, names: Mapping[str, str]) -> tuple[Settings, list[str]]:
    """Return the jobs that do what a workflow's job does, and how they differ. Raises Untranslatable."""
    if called := node.child("uses"):
        raise Untranslatable(called, f"it calls the workflow `{text(called)}`")
    starts = starts_of(workflow)
    job, differences = pairs(node, _KEYS), starts.differences
    if "runs-on" not in job or "steps" not in job:
        raise Untranslatable(node, "it lacks `runs-on` or `steps`")
    _refuse_rights(job.get("permissions") or workflow.child("permissions"))
    keys = machines_of(job["runs-on"], pairs(job.get("strategy")).get("matrix"))
    if "container" in job:
        keys["image"] = _image(job["container"], differences)
    else:
        differences.append("the pool's image must have the tools that the runner had")
    if "accelerator" in keys:
        keys["probe"] = False
        differences.append("`probe` is off; to use it, install JAX in `setup`")
    if job.get("concurrency") or workflow.child("concurrency"):
        differences.append("`concurrency` is left out; a push stops a pull request's older runs")
    keys |= {"network": "internet"} | _order(job, names) | _limits(job, "matrix" in keys, differences)
    keys |= {"inputs": starts.inputs} if starts.inputs else {}
    env, defaults = dict[str, Node](), dict[str, Node]()
    for level in (workflow, node):
        env |= pairs(level.child("env"))
        defaults |= pairs(pairs(level.child("defaults")).get("run"), ("shell", "working-directory"))
    keys |= ScriptBuilder(starts.inputs, differences).keys(job["steps"], env, defaults)

    # A job has one schedule, which runs on all its `branches`. Actions' run only on the default branch.
    first, schedules = starts.keys, starts.schedules
    if schedules and first.get("branches", ["main"]) in (["main"], ["master"]):
        first, schedules = first | {"schedule": schedules[0]}, schedules[1:]
    jobs = {name: first | keys}
    for number, cron in enumerate(schedules, 1):
        # Its needs have a copy for this schedule too, and would otherwise run twice.
        needs = {"needs": [f"{need}-schedule-{number}" for need in keys["needs"]]} if "needs" in keys else {}
        jobs[f"{name}-schedule-{number}"] = {"schedule": cron} | keys | needs
    return jobs, differences


def as_outside_check(workflow: Node, job_id: str, job: Node) -> tuple[str, Settings]:
    """Return the name of a job's checks, and the condition for the pull requests that get them.

    Raises Untranslatable if landing should not wait for it, or might wait for ever.
    """
    if not (event := events_of(workflow).get("pull_request")):
        raise Untranslatable(job, "the event `pull_request` does not start it")
    when = pull_condition(event, [])
    # Our `*` also matches a slash, so landing could wait on a branch where the workflow never runs.
    bases = texts(event.child("branches"))
    if wider := [base for base in bases if stops_at_slash(base)]:
        when["base"] = [base.replace("**", "*") for base in bases if base not in wider]
        if not when["base"]:
            raise Untranslatable(event, f"`{wider[0]}` would match more branches here")
    if text(job.child("continue-on-error")).lower() == "true":
        raise Untranslatable(job, "it is allowed to fail")
    title = text(job.child("name"), job_id).strip()
    name = EXPRESSION.sub("*", title)
    if not re.search(r"\w", name):
        raise Untranslatable(job, "its check's name is worked out as it runs")
    has_matrix, is_call = bool(pairs(job.child("strategy")).get("matrix")), bool(job.child("uses"))
    # A skipped job reports its bare name, without its matrix values or the called workflow's jobs.
    if (has_matrix or is_call) and (job.child("if") or job.child("needs") or name != title):
        name += "*"
    elif has_matrix or is_call:
        name += (" (*)" if has_matrix else "") + (" / *" if is_call else "")
    return re.sub(r"\*+", "*", name), when
