"""Validates a parsed document against a pydantic model, and reports each error with its line."""

import typing
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from bot.config.loader import pasted
from bot.config.loader.document import Document, Node, Steps, parse, read_bytes
from bot.model.problems import InvalidFile, Problem
from bot.model.spelling import nearest

_MAX_LISTED = 50
_EXPECTED = {
    "bool": "`true` or `false`",
    "int": "a whole number",
    "float": "a number",
    "string": "text",
    "path": "a path",
    "tuple": "a list, such as [a, b]",
    "list": "a list, such as [a, b]",
    "dict": "`key: value` pairs",
    "model": "`key: value` pairs",
}


class Section(BaseModel):
    """A part of a YAML file. A field's docstring is its entry in the schema and the reference."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)


Model = TypeVar("Model", bound=BaseModel)
# A check that spans fields. It yields the path of each bad value, and a message.
CrossCheck = Callable[[Model], Iterable[tuple[Steps, str]]]


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    """Return a hint for an unknown name: a known name that is near it, or else all the known names."""
    known = sorted(choices)
    if meant := nearest(word, known):
        return f"did you mean `{meant}`?"
    more = f", and {len(known) - _MAX_LISTED} more" if known[_MAX_LISTED:] else ""
    return f"known: {', '.join(known[:_MAX_LISTED])}{more}" if known else "none is defined"


def _sections_in(annotation: Any) -> list[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return [annotation]
    return [section for part in typing.get_args(annotation) for section in _sections_in(part)]


def _keys_beside(model: type[BaseModel], steps: Steps) -> list[str]:
    for step in steps[:-1]:
        for name, field in model.model_fields.items():
            if step == (field.alias or name) and (sections := _sections_in(field.annotation)):
                model = sections[0]
                break
    return [field.alias or name for name, field in model.model_fields.items()]


def _problem(model: type[BaseModel], root: Node, error: ErrorDetails) -> Problem:
    steps, kind = error["loc"], error["type"]
    node = root.nearest(steps)
    name = ".".join(step for step in steps if isinstance(step, str) and "[" not in step) or "the file"
    if kind == "extra_forbidden":
        hint = did_you_mean(str(steps[-1]), _keys_beside(model, steps))
        return Problem(node.key or node.place, f"unknown key `{steps[-1]}`; {hint}")
    if kind == "missing":
        example = "`version: 1`" if steps == ("version",) else "it"
        return Problem(node.key or node.place, f"`{name}` is missing; add {example}")
    found = f", not `{node.value[:60]}`" if isinstance(node.value, str) and "[key]" not in steps else ""
    if kind.endswith(("_type", "_parsing")) and (expected := _EXPECTED.get(kind.partition("_")[0])):
        message = f"expected {expected}{found}"
    elif kind == "value_error":
        message = error["msg"].removeprefix("Value error, ")
    else:
        message = error["msg"].replace("Input should be", "expected") + found
    if isinstance(node.value, str) and (odd_space := pasted.odd_space(node.value)):
        message += f"; {odd_space}"
    about_key = "[key]" in steps or isinstance(node.value, Mapping)
    return Problem((about_key and node.key) or node.place, f"{name}: {message}")


def _drop(data: Any, steps: Steps) -> None:
    """Remove an invalid value from the data, so that the rest of the file can still be cross-checked."""
    holder, key = None, None
    for step in steps:
        if isinstance(data, dict) and step in data:
            holder, key, data = data, step, data[step]
        elif isinstance(data, list) and isinstance(step, int) and step < len(data):
            data = data[step]
    if holder is not None:
        del holder[key]


def validate(
    model: type[Model],
    document: Document,
    cross_check: CrossCheck[Model] | None = None,
    folder: Path | None = None,
) -> Model:
    """Convert a document to a model, or raise InvalidFile with all its problems.

    File paths in the document are relative to `folder`.
    """
    root, problems = document.root, list(document.problems)
    data = {} if root.value is None else root.plain()
    value = None
    for attempt in range(4):
        try:
            value = model.model_validate(data, context={"folder": folder})
            break
        except ValidationError as invalid:
            for error in invalid.errors():
                # Do not also call a list too short when its only item is invalid.
                if attempt == 0 and not (error["type"] == "too_short" and error["input"]):
                    problems.append(_problem(model, root, error))
                _drop(data, error["loc"])
    if value is not None and cross_check:
        misread = {problem.place for problem in document.problems}
        for steps, message in cross_check(value):
            if (node := root.nearest(steps)).place not in misread:
                problems.append(Problem(node.key or node.place, message))
    if problems or value is None:
        raise InvalidFile(problems)
    return value


def load(
    model: type[Model], path: Path, cross_check: CrossCheck[Model] | None = None, no_blanks: Steps = ()
) -> Model:
    """Read and validate a file. In the sections that `no_blanks` names, a key with no value is an error."""
    document = parse(read_bytes(path), str(path))
    sections = filter(None, map(document.root.child, no_blanks))
    blanks = [problem for section in sections for problem in section.blanks_under((), inside=True)]
    document = Document(document.root, (*document.problems, *blanks))
    return validate(model, document, cross_check, path.absolute().parent)
