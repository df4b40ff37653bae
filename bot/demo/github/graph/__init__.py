"""The GraphQL API: graphql-core over `schema.graphql`."""

import functools
import inspect
from importlib import resources
from typing import Any

import graphql

from bot.demo.github.access import Caller
from bot.demo.github.errors import Json, Refusal
from bot.demo.github.graph.connections import Failure
from bot.demo.github.graph.partial import Spoiler
from bot.demo.github.graph.roots import Roots
from bot.demo.github.hub import Hub
from bot.demo.github.objects import OID

_TYPES = {401: "FORBIDDEN", 403: "FORBIDDEN", 404: "NOT_FOUND"}


@functools.cache
def schema() -> graphql.GraphQLSchema:
    return graphql.build_schema(resources.files(__name__).joinpath("schema.graphql").read_text())


@functools.lru_cache(maxsize=256)
def prepare(query: str) -> graphql.DocumentNode | list[graphql.GraphQLError]:
    try:
        document = graphql.parse(query)
    except graphql.GraphQLError as error:
        return [error]
    return graphql.validate(schema(), document) or document


async def execute(hub: Hub, caller: Caller, request: Any) -> Json:
    if not caller.account:
        raise Refusal(401, "This endpoint requires you to be authenticated.")
    if not isinstance(request, dict) or not isinstance(request.get("query"), str):
        return {"errors": [{"message": "A query attribute must be specified and must be a string."}]}
    variables = request.get("variables") or {}
    if not isinstance(variables, dict):
        return {"errors": [{"message": "Variables must be an object."}]}
    document = prepare(request["query"])
    if isinstance(document, list):
        return {"errors": [_describe(error) for error in document]}
    spoiler = None if caller.scripted else Spoiler(hub.faults)
    result = graphql.execute(
        schema(),
        document,
        root_value=Roots(hub, caller).fields(),
        variable_values=variables,
        operation_name=request.get("operationName"),
        context_value=spoiler,
        field_resolver=_resolve,
    )
    if inspect.isawaitable(result):
        result = await result
    if spoiler and spoiler.timeout:
        raise spoiler.timeout
    errors = [_describe(error) for error in result.errors or []]
    if result.errors and not result.errors[0].path:
        return {"errors": errors}
    return {"data": result.data} | ({"errors": errors} if errors else {})


def _resolve(source: Json, info: Any, /, **arguments: Any) -> Any:
    """Resolve a field. A node is a dictionary, whose expensive fields are functions of their arguments."""
    value = source[info.field_name]
    given = {name: argument for name, argument in arguments.items() if argument is not None}
    if "oid" in given and not OID.fullmatch(str(given["oid"])):
        raise Failure("INVALID", f"Could not coerce value {given['oid']!r} to GitObjectID")
    if spoiler := info.context:
        spoiler.check_page_size(info.field_name, given)
        if info.field_name == "nodes" and info.path.prev:
            return spoiler.lose_node(info.path.prev.key, value())
    return value(**given) if callable(value) else value


def _describe(error: graphql.GraphQLError) -> Json:
    cause = error.original_error
    if isinstance(cause, Refusal):
        cause = Failure(_TYPES.get(cause.status, "UNPROCESSABLE"), cause.message)
    if isinstance(cause, Failure):
        return {"type": cause.type, **error.formatted, "message": str(cause)}
    if cause and error.path:
        # A bug in this server must not look like one of GitHub's errors.
        raise cause
    return dict(error.formatted)
