"""Dispatching workflows, and their runs."""

import re
import zlib
from typing import Any

import yaml

from bot.demo.github.errors import Json, Refusal, malformed
from bot.demo.github.records import WorkflowRun
from bot.demo.github.rest.routing import REPO, Reply, Request, found, route
from bot.demo.github.shapes import node_id
from bot.demo.github.world import iso

MAX_INPUTS = 25
_FOLDER = ".github/workflows"
_WORKFLOW = f"{REPO}/actions/workflows/{{workflow}}"
_INPUT = re.compile(r"\$\{\{\s*(?:github\.event\.)?inputs\.([\w-]+)\s*\}\}")


async def _workflow(request: Request, branch: str) -> Json:
    name = f"{found(request.repo.tip(branch))}:{_FOLDER}/{request.args['workflow']}"
    try:
        # This loader leaves every scalar a string, the key `on` included.
        workflow = yaml.load(found(await request.repo.objects.entry(name)).data, yaml.BaseLoader)
    except yaml.YAMLError:
        return {}
    return workflow if isinstance(workflow, dict) else {}


def _accepted_inputs(workflow: Json, given: Json) -> Json:
    triggers: Any = workflow.get("on") or []
    if "workflow_dispatch" not in ([triggers] if isinstance(triggers, str) else triggers):
        raise Refusal(422, "Workflow does not have 'workflow_dispatch' trigger")
    trigger = (triggers["workflow_dispatch"] if isinstance(triggers, dict) else None) or {}
    declared = {name: spec or {} for name, spec in (trigger.get("inputs") or {}).items()}
    if unexpected := [name for name in given if name not in declared]:
        raise Refusal(422, f"Unexpected inputs provided: {unexpected}".replace("'", '"'))
    inputs = {name: spec["default"] for name, spec in declared.items() if "default" in spec} | given
    for name, spec in declared.items():
        if spec.get("required") == "true" and name not in inputs:
            raise Refusal(422, f"Required input '{name}' not provided")
    return inputs


def _shape(request: Request, run: WorkflowRun) -> Json:
    repo, shapes = request.repo, request.shapes
    api, workflow_id = shapes.api(repo), zlib.crc32(f"{repo.id}/{run.workflow}".encode())
    url, actor = f"{api}/actions/runs/{run.id}", shapes.user(run.actor)
    namesakes = [each for each in repo.workflow_runs if each.workflow == run.workflow]
    return {
        "id": run.id, "node_id": node_id("WFR", run.id), "event": "workflow_dispatch",
        "display_title": run.title, "path": f"{_FOLDER}/{run.workflow}", "workflow_id": workflow_id,
        "run_number": namesakes.index(run) + 1, "status": run.status, "conclusion": run.conclusion,
        "head_branch": run.branch, "head_sha": run.commit.oid, "head_commit": shapes.short_commit(run.commit),
        "created_at": iso(run.created_at), "updated_at": iso(run.created_at), "pull_requests": [],
        "actor": actor, "triggering_actor": actor,
        "repository": shapes.repo(repo), "head_repository": shapes.repo(repo),
        "url": url, "html_url": f"{repo.url}/actions/runs/{run.id}",
        "check_suite_url": f"{api}/check-suites/{run.id}",
        "workflow_url": f"{api}/actions/workflows/{workflow_id}",
        **{f"{part}_url": f"{url}/{part}" for part in ("jobs", "logs", "artifacts", "cancel", "rerun")},
    }  # fmt: skip


@route("POST", f"{_WORKFLOW}/dispatches", "actions=write", "write")
async def dispatch_workflow(request: Request) -> Reply:
    repo, body = request.repo, request.body
    await _workflow(request, repo.default_branch)
    branch, given = body.require("ref", str).removeprefix("refs/heads/"), body.get("inputs", dict) or {}
    wants_details = body.get("return_run_details", bool)
    if len(given) > MAX_INPUTS:
        raise malformed(f"No more than {MAX_INPUTS} properties are allowed; {len(given)} were supplied.")
    if not (tip := repo.tip(branch)):
        raise Refusal(422, f"No ref found for: {branch}")
    workflow, file = await _workflow(request, branch), request.args["workflow"]
    inputs = _accepted_inputs(workflow, given)
    title = str(workflow.get("run-name") or workflow.get("name") or f"{_FOLDER}/{file}")
    run = WorkflowRun(
        request.world.new_id(), file, _INPUT.sub(lambda match: str(inputs.get(match[1], "")), title), branch,
        await repo.objects.commit(tip), inputs, request.actor, request.world.now(),
    )  # fmt: skip
    repo.workflow_runs.append(run)
    if request.world.enterprise or not wants_details:
        return Reply(204)
    shape = _shape(request, run)
    return Reply(200, {"workflow_run_id": run.id, "run_url": shape["url"], "html_url": shape["html_url"]})


@route("GET", f"{_WORKFLOW}/runs", "actions=read")
async def list_workflow_runs(request: Request) -> Reply:
    await _workflow(request, request.repo.default_branch)
    query = request.query
    runs = [
        run
        for run in reversed(request.repo.workflow_runs)
        if run.workflow == request.args["workflow"]
        and query.get("event") in (None, "workflow_dispatch")
        and query.get("actor") in (None, run.actor.login)
        and query.get("status") in (None, run.status, run.conclusion)
    ]
    return request.page(runs, lambda run: _shape(request, run), "workflow_runs")


@route("GET", f"{REPO}/actions/runs/{{id}}", "actions=read")
async def get_workflow_run(request: Request) -> Json:
    return _shape(request, request.by_id(request.repo.workflow_runs))


@route("POST", f"{REPO}/actions/runs/{{id}}/cancel", "actions=write", "write", 202)
async def cancel_workflow_run(request: Request) -> Json:
    run = request.by_id(request.repo.workflow_runs)
    if run.status == "completed":
        raise Refusal(409, "Cannot cancel a workflow run that is completed.")
    run.status, run.conclusion = "completed", "cancelled"
    return {}
