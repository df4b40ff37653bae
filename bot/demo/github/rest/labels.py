"""A repository's labels, and those on a pull request."""

import re

from bot.demo.github.access import grants
from bot.demo.github.errors import Json, Refusal, invalid, not_found
from bot.demo.github.records import Label
from bot.demo.github.rest.fields import Fields
from bot.demo.github.rest.routing import READ_THREAD, REPO, WRITE_THREAD, Reply, Request, found, route

MAX_NAME = 50
MAX_DESCRIPTION = 100
MAX_ON_ISSUE = 100
_ONE = f"{REPO}/labels/{{name}}"
_ON_ISSUE = f"{REPO}/issues/{{number}}/labels"


def _check_name(name: str) -> None:
    if not name.strip() or len(name) > MAX_NAME:
        raise invalid("Label", "name")


def _require_right_to_create(request: Request) -> None:
    """Require Issues: write. The docs say that Pull requests: write is enough, but users disagree."""
    if request.caller.installation and not grants(request.caller.permissions, "issues=write"):
        raise Refusal(403, "You do not have permission to create labels on this repository.")


def _write(request: Request, label: Label, name: str) -> Json:
    color = request.body.get("color", str) or label.color
    description = request.body.get("description", str)
    _check_name(name)
    if request.repo.label(name) not in (None, label):
        raise invalid("Label", "name", "already_exists")
    if not re.fullmatch(r"[0-9a-fA-F]{6}", color):
        raise invalid("Label", "color")
    if len(description or "") > MAX_DESCRIPTION:
        raise invalid("Label", "description", "custom", "description is too long (maximum is 100 characters)")
    label.name, label.color = name, color
    label.description = label.description if description is None else description
    return request.shapes.label(request.repo, label)


@route("GET", f"{REPO}/labels", READ_THREAD)
async def list_labels(request: Request) -> Reply:
    labels = sorted(request.repo.labels, key=lambda label: label.name.lower())
    return request.page(labels, lambda label: request.shapes.label(request.repo, label))


@route("POST", f"{REPO}/labels", WRITE_THREAD, "write", 201)
async def create_label(request: Request) -> Json:
    _require_right_to_create(request)
    label = Label(request.world.new_id(), "")
    shape = _write(request, label, request.body.require("name", str))
    request.repo.labels.append(label)
    return shape


@route("GET", _ONE, READ_THREAD)
async def get_label(request: Request) -> Json:
    return request.shapes.label(request.repo, found(request.repo.label(request.args["name"])))


@route("PATCH", _ONE, WRITE_THREAD, "write")
async def update_label(request: Request) -> Json:
    label = found(request.repo.label(request.args["name"]))
    return _write(request, label, request.body.get("new_name", str) or label.name)


@route("DELETE", _ONE, WRITE_THREAD, "write", 204)
async def delete_label(request: Request) -> None:
    label = found(request.repo.label(request.args["name"]))
    request.repo.labels.remove(label)
    for pull in request.repo.threads:
        pull.labels = [each for each in pull.labels if each is not label]


@route("GET", _ON_ISSUE, READ_THREAD)
async def list_on_issue(request: Request) -> Reply:
    return request.page(request.pull.labels, lambda label: request.shapes.label(request.repo, label))


def named(request: Request, kept: list[Label]) -> list[Label]:
    """Return `kept` plus the labels that the request names, creating any that are new."""
    repo = request.repo
    given = request.json if isinstance(request.json, list) else request.body.get("labels", list) or []
    names = [
        Fields(each if isinstance(each, dict) else {"name": each}).require("name", str) for each in given
    ]
    for name in names:
        _check_name(name)
        if not repo.label(name):
            _require_right_to_create(request)
        if (label := repo.label(name)) and label.archived_at and label not in kept:
            raise invalid("Label", "name")
    if len({name.lower() for name in names} | {label.name.lower() for label in kept}) > MAX_ON_ISSUE:
        raise invalid("Issue", "labels", "custom", "Issues cannot have more than 100 labels")
    for name in names:
        if not repo.label(name):
            repo.labels.append(Label(request.world.new_id(), name))
    return list(dict.fromkeys(kept + [found(repo.label(name)) for name in names]))


def _become(request: Request, labels: list[Label]) -> list[Json]:
    pull, before = request.pull, request.pull.labels
    pull.labels = labels
    changes = [("unlabeled", label) for label in before if label not in labels]
    for action, label in changes + [("labeled", label) for label in labels if label not in before]:
        request.world.record(pull, f"{action.title()}Event", request.actor, label=label)
        request.hub.announce_pull(pull, action, request.actor, label=request.shapes.label(pull.repo, label))
    return [request.shapes.label(pull.repo, label) for label in labels]


@route("POST", _ON_ISSUE, WRITE_THREAD, "triage")
async def add_to_issue(request: Request) -> list[Json]:
    return _become(request, named(request, request.pull.labels))


@route("PUT", _ON_ISSUE, WRITE_THREAD, "triage")
async def set_on_issue(request: Request) -> list[Json]:
    return _become(request, named(request, []))


@route("DELETE", _ON_ISSUE, WRITE_THREAD, "triage", 204)
async def clear_issue(request: Request) -> None:
    _become(request, [])


@route("DELETE", f"{_ON_ISSUE}/{{name}}", WRITE_THREAD, "triage")
async def remove_from_issue(request: Request) -> list[Json]:
    label = request.repo.label(request.args["name"])
    if label not in request.pull.labels:
        raise not_found("Label does not exist")
    return _become(request, [each for each in request.pull.labels if each is not label])
