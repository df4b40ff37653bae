"""Holds what passed through a local GitHub to GitHub's published schemas."""

import functools
import json
import re
from urllib.parse import unquote

import graphql
import jsonschema

from tests.support.programs import TOOLS, tool_file

_FILES = ("openapi.json", "graphql.json", "webhook-examples.json")
# Any route can answer with these, though the description lists them only here and there.
_UNIVERSAL_STATUSES = {301, 304, 307, 400, 401, 403, 404, 409, 422, 429}
# Parameters that GitHub lets span several segments of a path.
_SPANNING = {"path", "ref", "basehead"}
_DROPPED_IN_2026 = re.compile(r"'(merge_commit_sha|assignee)' is a required property")


def available():
    return all((TOOLS / "github-schemas" / name).exists() for name in _FILES)


def _load(name):
    return json.loads(tool_file(f"github-schemas/{name}").read_bytes())


def webhook_examples():
    """Every payload that Octokit has recorded from GitHub, as (event, payload)."""
    for event in _load("webhook-examples.json"):
        for payload in event["examples"]:
            yield event["name"], payload


@functools.cache
def graphql_schema():
    introspection = _load("graphql.json")
    return graphql.build_client_schema(introspection.get("data", introspection), assume_valid=True)


@functools.cache
def _description():
    description = _load("openapi.json")
    _correct(description["components"]["schemas"])
    return description


def _correct(schemas):
    """Mend the places where the description is known to be wrong."""
    # An installation's account is a user or an enterprise, not both.
    account = schemas["installation"]["properties"]["account"]
    account["anyOf"] = account.pop("allOf")
    # A label's description is null here as it is everywhere else.
    schemas["pull-request-simple"]["properties"]["labels"]["items"]["properties"]["description"][
        "nullable"
    ] = True
    # One list of an App's events is older than the merge queue.
    suite = schemas["webhook-check-suite-rerequested"]["properties"]["check_suite"]
    suite["properties"]["app"]["properties"]["events"]["items"]["enum"].append("merge_group")
    # A deleted fork is null.
    for name in ("pull-request", "pull-request-simple"):
        head = schemas[name]["properties"]["head"]["properties"]
        head["repo"] = {"allOf": [head["repo"]], "nullable": True}
    for name, schema in schemas.items():
        if name.startswith("webhook-pull-request-") or name == "webhooks_pull_request_5":
            for variant in schema.get("oneOf", [schema]):
                pull = variant["properties"].get("pull_request", variant)
                if "properties" in pull:
                    pull["properties"]["head"]["properties"]["repo"]["nullable"] = True


def _follow(node):
    while "$ref" in node:
        _, _, section, name = node["$ref"].split("/")
        node = _description()["components"][section][name]
    return node


@functools.cache
def _named(reference, closed):
    return _translate(_follow({"$ref": reference}), closed)


def _translate(schema, closed):
    """OpenAPI 3.0 as JSON Schema. `closed` also refuses properties that it does not list."""
    if "$ref" in schema:
        return _named(schema["$ref"], closed)
    kept = (
        "type",
        "enum",
        "required",
        "maxLength",
        "minLength",
        "maxItems",
        "minItems",
        "minimum",
        "maximum",
    )
    result = {key: schema[key] for key in kept if key in schema}
    if schema.get("format") == "date-time":
        result["pattern"] = r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$"
    if "properties" in schema:
        result["properties"] = {name: _translate(each, closed) for name, each in schema["properties"].items()}
    if "items" in schema:
        result["items"] = _translate(schema["items"], closed)
    extra = schema.get("additionalProperties")
    if isinstance(extra, dict):
        result["additionalProperties"] = _translate(extra, closed)
    elif closed and "properties" in schema and not extra:
        result["additionalProperties"] = False
    # The description's `oneOf` branches overlap, so one match is enough. Beside `properties`, a branch
    # only adds conditions.
    parts = [_translate(each, False) for each in schema.get("allOf", [])]
    for key in ("oneOf", "anyOf"):
        if key in schema:
            parts.append(
                {"anyOf": [_translate(each, closed and "properties" not in schema) for each in schema[key]]}
            )
    if parts:
        result["allOf"] = parts
    if len(schema.get("properties", ())) > 10:
        result = {"remembered": result}
    if schema.get("nullable"):
        return {"if": {"type": "null"}, "else": result}
    return result


_passed = set()


def _remembered(validator, schema, value, _):
    """The same user or repository recurs in nearly every message, so judge it once."""
    key = (id(schema), hash(repr(value)))
    if key not in _passed:
        errors = list(validator.descend(value, schema))
        if not errors:
            _passed.add(key)
        yield from errors


_Validator = jsonschema.validators.extend(jsonschema.Draft7Validator, {"remembered": _remembered})
_validators = {}


def _violations(schema, value, closed=False):
    key = (id(schema), closed)
    if key not in _validators:
        _validators[key] = _Validator(_translate(schema, closed))
    errors = (jsonschema.exceptions.best_match([error]) for error in _validators[key].iter_errors(value))
    return [f"{error.json_path}: {error.message[-300:]}" for error in errors]


@functools.cache
def _operations(method):
    """(pattern, operation) for each path, the most literal first."""

    def group(match):
        name = match[1].replace("-", "_")
        return f"(?P<{name}>{'.+' if name in _SPANNING else '[^/]+'})"

    found = [
        (-len(re.sub(r"\{[^}]*\}", "", template)), re.sub(r"\{([^}]*)\}", group, template), item[method])
        for template, item in _description()["paths"].items()
        if method in item
    ]
    return [(pattern, operation) for _, pattern, operation in sorted(found, key=lambda each: each[0])]


@functools.lru_cache(maxsize=4096)
def _operation(method, raw_path):
    # The root folder is documented as an empty path.
    raw_path = re.sub(r"^(/repos/[^/]+/[^/]+/contents)$", r"\1/.", raw_path)
    for pattern, operation in _operations(method.lower()):
        if raw_path.startswith(pattern.partition("(")[0]) and (
            match := _compiled(pattern).fullmatch(raw_path)
        ):
            return operation, {name: unquote(value) for name, value in match.groupdict().items()}
    return None, {}


_compiled = functools.cache(re.compile)


def _json_schema(holder):
    return _follow(holder).get("content", {}).get("application/json", {}).get("schema")


def request_problems(method, raw_path, query, body):
    operation, path_values = _operation(method, raw_path)
    if not operation:
        return ["GitHub has no such route"]
    problems = []
    parameters = {each["name"]: each for each in map(_follow, operation.get("parameters", []))}
    for name, text in [*path_values.items(), *query.items()]:
        if name not in parameters:
            problems.append(f"unknown parameter {name}")
            continue
        schema = parameters[name]["schema"]
        typed = _follow(schema).get("type") in ("integer", "boolean") and re.fullmatch(
            r"\d+|true|false", text
        )
        problems += [f"{name}: {each}" for each in _violations(schema, json.loads(text) if typed else text)]
    expected = _follow(operation.get("requestBody", {}))
    if body is None:
        return problems + ["the body is missing"] * bool(expected.get("required"))
    if not expected:
        return problems + ["this route takes no body"] * bool(body)
    return problems + [f"request {each}" for each in _violations(_json_schema(expected), body, closed=True)]


def reply_problems(method, raw_path, status, body):
    operation, _ = _operation(method, raw_path)
    if not operation:
        return []
    response = operation["responses"].get(str(status))
    if not response:
        return [] if status in _UNIVERSAL_STATUSES else [f"GitHub never answers this with {status}"]
    schema = _json_schema(response)
    if isinstance(body, bytes) or status == 304:
        return []
    if not schema:
        return ["the reply should be empty"] * (status < 300 and body is not None)
    return [f"reply {each}" for each in _violations(schema, body)]


@functools.cache
def query_problems(query):
    try:
        return [error.message for error in graphql.validate(graphql_schema(), graphql.parse(query))]
    except graphql.GraphQLError as error:
        return [error.message]


def _graphql_problems(call):
    request = call.request if isinstance(call.request, dict) else {}
    problems = query_problems(str(request.get("query")))
    # GitHub refuses bad variables and page sizes as this server does, whose schema is held to GitHub's.
    errors = call.reply.get("errors", []) if call.status == 200 else []
    return problems or [each["message"] for each in errors if "PAGINATION" in each.get("type", "PAGINATION")]


def webhook_problems(event, payload):
    name = "-".join(filter(None, [event, payload.get("action")])).replace("_", "-")
    webhook = _description()["x-webhooks"].get(name)
    if not webhook:
        return [f"GitHub sends no {name}"]
    return _violations(_json_schema(webhook["post"]["requestBody"]), payload)


def call_problems(call):
    if call.status == 500 and not call.injected:
        return ["the local GitHub crashed"]
    if call.path == "/graphql":
        return [] if call.request is None and call.status in (0, 401) else _graphql_problems(call)
    problems = request_problems(call.method, call.raw_path, call.query, call.request)
    if call.status and not call.injected:
        replied = reply_problems(call.method, call.raw_path, call.status, call.reply)
        newer = call.headers.get("x-github-api-version") == "2026-03-10"
        problems += [each for each in replied if not (newer and _DROPPED_IN_2026.search(each))]
    return problems


def assert_conforms(github):
    """Fail on any recorded request, reply, query or webhook that GitHub's schemas rule out."""
    for name in _FILES:
        tool_file(f"github-schemas/{name}")
    problems = [f"{call.method} {call.path}: {each}" for call in github.calls for each in call_problems(call)]
    for delivery in github.deliveries:
        found = webhook_problems(delivery.event, delivery.payload)
        problems += [f"webhook {delivery.event} {delivery.action or ''}: {each}" for each in found]
    assert not problems, "GitHub's schemas rule out:\n" + "\n".join(list(dict.fromkeys(problems))[:40])
