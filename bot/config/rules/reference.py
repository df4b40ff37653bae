"""Generates the JSON Schema and the reference tables from the rule models."""

import ast
import inspect
import re
from collections.abc import Iterator
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema
from pydantic_core.core_schema import ModelSchema

from bot.config.loader.validation import Section
from bot.config.rules.schema import Rules


@cache
def _docstrings(section: type) -> dict[str, str]:
    """Return the docstring of each field that a class itself declares."""
    (definition,) = ast.parse(inspect.getsource(section)).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                found[name] = inspect.cleandoc(text)
    return found


class _WithDocstrings(GenerateJsonSchema):
    """Describes each key by its docstring. `use_attribute_docstrings` would parse them at every start."""

    def model_schema(self, schema: ModelSchema) -> dict[str, Any]:
        described, section = super().model_schema(schema), schema["cls"]
        for owner in reversed(section.__mro__[: section.__mro__.index(Section)]):
            for name, text in _docstrings(owner).items():
                if field := section.model_fields.get(name):
                    described["properties"][field.alias or name]["description"] = text
        return described


def _allow_bare_values(schema: Any) -> Any:
    """Make the schema accept what the loader does: one value in place of a list, and null to undo a key."""
    if isinstance(schema, list):
        return [_allow_bare_values(part) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(default := schema.get("default"), str) and re.fullmatch(r"P(\d+D|T\d+[HMS])", default):
        schema = {**schema, "default": default.lstrip("PT").lower()}  # pydantic writes durations in ISO 8601
    schema = {key: _allow_bare_values(part) for key, part in schema.items()}
    if schema.pop("takes_one", False):
        notes = {key: schema.pop(key) for key in ("title", "description", "default") if key in schema}
        return {**notes, "anyOf": [schema, schema["items"]]}
    if isinstance(entry := schema.get("additionalProperties"), dict) and "$ref" in entry:
        schema["additionalProperties"] = {"anyOf": [entry, {"type": "null"}]}
    return schema


def json_schema() -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **_allow_bare_values(Rules.model_json_schema(schema_generator=_WithDocstrings)),
    }


def _section_name(schema: Any) -> str | None:
    if isinstance(schema, dict) and "$ref" in schema:
        return str(schema["$ref"].rpartition("/")[2])
    parts = schema.values() if isinstance(schema, dict) else schema if isinstance(schema, list) else ()
    return next(filter(None, map(_section_name, parts)), None)


def _default(field: dict[str, Any]) -> str:
    value = field.get("default")
    if isinstance(value, bool):
        return f"`{str(value).lower()}`"
    return f"`{value}`" if isinstance(value, str | int) and value != "" else ""


def _rows(schema: dict[str, Any], section: dict[str, Any], prefix: str) -> Iterator[str]:
    for key, field in section["properties"].items():
        meaning = " ".join(field.get("description", "").split()).replace("|", "\\|")
        default = "required" if key in section.get("required", ()) else _default(field)
        yield f"| `{prefix}{key}` | {default} | {meaning} |"
        if (name := _section_name(field)) and name != "Condition":
            each = ".NAME" if isinstance(field.get("additionalProperties"), dict) else ""
            yield from _rows(schema, schema["$defs"][name], f"{prefix}{key}{each}.")


def key_table(section: str | None = None) -> str:
    """A Markdown table of the whole rule file's keys, or of one section's by its class name."""
    schema = json_schema()
    rows = _rows(schema, schema["$defs"][section] if section else schema, "")
    return "\n".join(["| Key | Default | Meaning |", "|---|---|---|", *rows])
