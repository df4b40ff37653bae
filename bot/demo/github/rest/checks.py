"""Check runs and suites."""

from datetime import datetime

from bot.demo.github import checks
from bot.demo.github.access import not_accessible
from bot.demo.github.errors import Json, Refusal, invalid, malformed, not_found
from bot.demo.github.records import App, CheckRun, CheckSuite
from bot.demo.github.rest.fields import Fields
from bot.demo.github.rest.repos import named_commit
from bot.demo.github.rest.routing import REPO, Reply, Request, route
from bot.demo.github.world import iso

MAX_OUTPUT_BYTES = 65535
MAX_RUNS_OF_A_NAME = 1000
_CONCLUSIONS = ("action_required", "cancelled", "failure", "neutral", "success", "skipped", "timed_out")
_RUN = f"{REPO}/check-runs/{{id}}"


def _app(request: Request) -> App:
    if not request.caller.app:
        raise Refusal(403, "You must authenticate via a GitHub App.")
    return request.caller.app


def _suites(request: Request) -> list[CheckSuite]:
    return [suite for suites in request.repo.suites.values() for suite in suites]


def _run(request: Request) -> tuple[CheckSuite, CheckRun]:
    for suite in _suites(request):
        for run in suite.runs:
            if run.id == int(request.args["id"]):
                return suite, run
    raise not_found()


def _time(fields: Fields, name: str) -> str | None:
    text = fields.get(name, str)
    try:
        return iso(datetime.fromisoformat(text).timestamp()) if text else None
    except ValueError:
        raise malformed(f"For 'properties/{name}', {text} is not a valid date-time.") from None


def _annotation(given: Json) -> Json:
    fields = Fields(given)
    start, end = fields.require("start_line", int), fields.require("end_line", int)
    columns = {name: fields.get(name, int) for name in ("start_column", "end_column")}
    if end < start or (start != end and any(columns.values())):
        raise invalid("CheckRun", "annotations")
    fields.require("message", str)
    level = fields.choice("annotation_level", ("notice", "warning", "failure"), required=True)
    return {
        "path": fields.require("path", str), "start_line": start, "end_line": end, **columns,
        "annotation_level": level,
        "title": fields.text("title", 255), "message": fields.text("message", 65536),
        "raw_details": fields.text("raw_details", 65536),
    }  # fmt: skip


def _action(given: Json) -> Json:
    fields, limits = Fields(given), {"label": 20, "description": 40, "identifier": 20}
    return {name: fields.text(name, limit) or fields.require(name, str) for name, limit in limits.items()}


def _output(fields: Fields, run: CheckRun, creating: bool) -> Json:
    if "output" not in fields.values:
        return {}
    output = Fields(fields.require("output", dict))
    changes: Json = {
        "title": output.require("title", str) if creating else output.get("title", str),
        "summary": output.require("summary", str),
        "text": output.get("text", str),
    }
    for name in ("summary", "text"):
        if len((changes[name] or "").encode(errors="replace")) > MAX_OUTPUT_BYTES:
            raise invalid(
                "CheckRun", name, "custom", f"{name} exceeds a maximum bytesize of {MAX_OUTPUT_BYTES}"
            )
    return changes | {
        "annotations": run.annotations + [_annotation(each) for each in output.each("annotations", dict, 50)]
    }


def _write(request: Request, run: CheckRun, creating: bool) -> None:
    """Validate the whole request, and only then apply it to the check run."""
    fields = request.body
    status = fields.choice("status", ("queued", "in_progress", "completed"))
    conclusion, completed_at = fields.choice("conclusion", _CONCLUSIONS), _time(fields, "completed_at")
    if not conclusion and (status == "completed" or completed_at):
        raise malformed('"conclusion" wasn\'t supplied.')
    changes = _output(fields, run, creating) | {"started_at": _time(fields, "started_at")}
    changes |= {name: fields.get(name, str) for name in ("name", "external_id", "details_url")}
    if "actions" in fields.values:
        changes["actions"] = [_action(each) for each in fields.each("actions", dict, 3)]
    if conclusion:
        completed_at = completed_at or iso(request.world.now())
        changes |= {"status": "completed", "conclusion": conclusion, "completed_at": completed_at}
    elif status and run.status != "completed":
        # A completed run cannot be reopened, and GitHub reports no error for trying.
        changes["status"] = status
    for name, value in changes.items():
        if value is not None:
            setattr(run, name, value)


def _announce_completion(request: Request, suite: CheckSuite, run: CheckRun) -> None:
    checks.announce_run(request.hub, request.repo, suite, run, "completed", request.actor)
    if suite.status == "completed":
        checks.announce_suite(request.hub, request.repo, suite, "completed", request.actor)


@route("POST", f"{REPO}/check-runs", "checks=write", status=201)
async def create_run(request: Request) -> Json:
    app, repo, name = _app(request), request.repo, request.body.require("name", str)
    oid = request.body.require("head_sha", str)
    commit = await repo.objects.find_commit(oid)
    if not commit:
        raise Refusal(422, f"No commit found for SHA: {oid}")
    if not name:
        raise invalid("CheckRun", "name", "missing_field")
    run = CheckRun(request.world.new_id(), name, iso(request.world.now()) or "")
    _write(request, run, creating=True)
    suite = checks.suite_for(request.hub, repo, app, commit)
    namesakes = [each for each in suite.runs if each.name == name]
    if len(namesakes) >= MAX_RUNS_OF_A_NAME:
        suite.runs.remove(namesakes[0])
    suite.runs.append(run)
    suite.rerequested = False
    checks.announce_run(request.hub, repo, suite, run, "created", request.actor)
    if run.conclusion:
        _announce_completion(request, suite, run)
    return request.shapes.check_run(repo, suite, run)


@route("PATCH", _RUN, "checks=write")
async def update_run(request: Request) -> Json:
    suite, run = _run(request)
    if suite.app is not _app(request):
        raise Refusal(
            403, f"Invalid app_id `{_app(request).id}` - check run can only be modified by its App."
        )
    before = run.conclusion
    _write(request, run, creating=False)
    suite.rerequested = False
    if run.conclusion != before:
        _announce_completion(request, suite, run)
    return request.shapes.check_run(request.repo, suite, run)


@route("GET", _RUN, "checks=read")
async def get_run(request: Request) -> Json:
    return request.shapes.check_run(request.repo, *_run(request))


@route("GET", f"{_RUN}/annotations", "checks=read")
async def list_annotations(request: Request) -> Reply:
    suite, run = _run(request)
    blobs = f"{request.repo.url}/blob/{suite.commit.oid}"
    return request.page(run.annotations, lambda each: each | {"blob_href": f"{blobs}/{each['path']}"})


async def _suites_at_ref(request: Request) -> list[CheckSuite]:
    commit, app = await named_commit(request, request.args["ref"]), request.query.get("app_id")
    return [suite for suite in request.repo.suites.get(commit.oid, []) if app in (None, str(suite.app.id))]


@route("GET", f"{REPO}/commits/{{ref*}}/check-runs", "checks=read")
async def list_runs(request: Request) -> Reply:
    query = request.query
    runs = [
        (suite, run)
        for suite in await _suites_at_ref(request)
        for run in (suite.runs if query.get("filter") == "all" else suite.latest)
        if query.get("check_name", run.name) == run.name and query.get("status", run.status) == run.status
    ]
    runs.sort(key=lambda pair: -pair[1].id)
    return request.page(runs, lambda pair: request.shapes.check_run(request.repo, *pair), "check_runs")


@route("GET", f"{REPO}/commits/{{ref*}}/check-suites", "checks=read")
async def list_suites(request: Request) -> Reply:
    repository = {"repository": request.shapes.repo(request.repo)}
    suites = await _suites_at_ref(request)
    return request.page(
        suites, lambda suite: request.shapes.suite(request.repo, suite) | repository, "check_suites"
    )


def _reset(request: Request, suite: CheckSuite) -> None:
    """Mark a suite as re-requested. A user's call simulates the Re-run button, which has no route."""
    if request.caller.app not in (None, suite.app):
        raise not_accessible("checks=write")
    suite.rerequested = True


@route("POST", f"{_RUN}/rerequest", "checks=write", "write", 201)
async def rerequest_run(request: Request) -> Json:
    suite, run = _run(request)
    if run.status != "completed":
        raise Refusal(422, "This check run is not rerequestable")
    _reset(request, suite)
    checks.announce_run(request.hub, request.repo, suite, run, "rerequested", request.actor)
    return {}


@route("POST", f"{REPO}/check-suites/{{id}}/rerequest", "checks=write", "write", 201)
async def rerequest_suite(request: Request) -> Json:
    suite = request.by_id(_suites(request))
    _reset(request, suite)
    checks.announce_suite(request.hub, request.repo, suite, "rerequested", request.actor)
    return {}
