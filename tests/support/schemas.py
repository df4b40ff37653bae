"""Holds what passed through a local GitHub to GitHub's published schemas."""

import functools
import json
import re
from urllib.parse import unquote

import graphql
import jsonschema_rs
import msgspec

from bot.demo.github import graph
from tests.support.programs import TOOLS, tool_file

_FILES = ("openapi.json", "graphql.json", "webhook-examples.json")
# Any route can answer with these, though the description lists them only here and there.
_UNIVERSAL_STATUSES = {301, 304, 307, 400, 401, 403, 404, 409, 422, 429}
# Parameters that GitHub lets span several segments of a path.
_SPANNING = {"path", "ref", "basehead"}
_KEPT = ("type", "enum", "required", "maxLength", "minLength", "maxItems", "minItems", "minimum", "maximum")
_DROPPED_IN_2026 = re.compile('"(merge_commit_sha|assignee)" is a required property')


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


class _Description(msgspec.Struct):
    """Its parts stay unparsed until they are needed, as few of them ever are."""

    paths: dict[str, dict[str, msgspec.Raw]]
    components: dict[str, dict[str, msgspec.Raw]]
    webhooks: dict[str, msgspec.Raw] = msgspec.field(name="x-webhooks")


@functools.cache
def _description():
    return msgspec.json.decode(tool_file("github-schemas/openapi.json").read_bytes(), type=_Description)


@functools.cache
def _component(section, name):
    component = msgspec.json.decode(_description().components[section][name])
    if section == "schemas":
        _correct(name, component)
    return component


def _correct(name, schema):
    """Mend the places where the description is known to be wrong."""
    properties = schema.get("properties")
    if name == "installation":
        # Its account is a user or an enterprise, not both.
        properties["account"]["anyOf"] = properties["account"].pop("allOf")
    if name == "pull-request-simple":
        # A label's description is null here as it is everywhere else.
        properties["labels"]["items"]["properties"]["description"]["nullable"] = True
    if name == "webhook-check-suite-rerequested":
        # One list of an App's events is older than the merge queue.
        app = properties["check_suite"]["properties"]["app"]
        app["properties"]["events"]["items"]["enum"].append("merge_group")
    # A deleted fork is null.
    if name in ("pull-request", "pull-request-simple"):
        head = properties["head"]["properties"]
        head["repo"] = {"allOf": [head["repo"]], "nullable": True}
    if name.startswith("webhook-pull-request-") or name == "webhooks_pull_request_5":
        for variant in schema.get("oneOf", [schema]):
            pull = variant["properties"].get("pull_request", variant)
            if "properties" in pull:
                pull["properties"]["head"]["properties"]["repo"]["nullable"] = True


def _follow(node):
    while "$ref" in node:
        node = _component(*node["$ref"].split("/")[2:])
    return node


@functools.cache
def _named(reference, closed):
    return _translate(_follow({"$ref": reference}), closed)


def _translate(schema, closed):
    """OpenAPI 3.0 as JSON Schema. `closed` also refuses properties that it does not list."""
    if "$ref" in schema:
        return _named(schema["$ref"], closed)
    result = {key: schema[key] for key in _KEPT if key in schema}
    if schema.get("format") == "date-time":
        result["format"] = "date-time"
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
    if schema.get("nullable"):
        return {"if": {"type": "null"}, "else": result}
    return result


_validators = {}


def _causes(error):
    """Where no branch fits, the complaints of the one that comes closest."""
    if branches := getattr(error.kind, "context", None):
        return [cause for each in min(branches, key=len) for cause in _causes(each)]
    return [f"{'.'.join(map(str, ['$', *error.instance_path]))}: {error.message[-300:]}"]


def _violations(schema, value, closed=False):
    key = (id(schema), closed)
    if key not in _validators:
        _validators[key] = jsonschema_rs.Draft7Validator(_translate(schema, closed), validate_formats=True)
    if _validators[key].is_valid(value):
        return []
    return [cause for error in _validators[key].iter_errors(value) for cause in _causes(error)]


@functools.cache
def _templates(method):
    """Each path with its literal parts, the most literal first."""
    literals = {
        template: re.split(r"\{[^}]*\}", template)
        for template, item in _description().paths.items()
        if method in item
    }
    ordered = sorted(literals, key=lambda template: -len("".join(literals[template])))
    return [(template, literals[template]) for template in ordered]


@functools.cache
def _pattern(template):
    def group(match):
        name = match[1].replace("-", "_")
        return f"(?P<{name}>{'.+' if name in _SPANNING else '[^/]+'})"

    return re.compile(re.sub(r"\{([^}]*)\}", group, template))


@functools.cache
def _described(template, method):
    return msgspec.json.decode(_description().paths[template][method])


@functools.lru_cache(maxsize=4096)
def _operation(method, raw_path):
    # The root folder is documented as an empty path.
    raw_path = re.sub(r"^(/repos/[^/]+/[^/]+/contents)$", r"\1/.", raw_path)
    for template, literals in _templates(method.lower()):
        if all(map(raw_path.__contains__, literals)) and (match := _pattern(template).fullmatch(raw_path)):
            values = {name: unquote(value) for name, value in match.groupdict().items()}
            return _described(template, method.lower()), values
    return None, {}


@functools.cache
def _webhook(name):
    described = _description().webhooks.get(name)
    return None if described is None else _json_schema(msgspec.json.decode(described)["post"]["requestBody"])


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
    # The local schema is held to be a subset of GitHub's, which takes a second to build.
    if isinstance(graph.prepare(query), graphql.DocumentNode):
        return []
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
    schema = _webhook(name)
    return _violations(schema, payload) if schema else [f"GitHub sends no {name}"]


def call_problems(call):
    if call.status == 500 and not call.injected:
        return ["the local GitHub crashed"]
    if ".git/info/lfs/" in call.path:
        return []  # Git LFS is no part of the API that the schemas describe.
    if call.path == "/graphql":
        return [] if call.request is None and call.status in (0, 401, 403) else _graphql_problems(call)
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
