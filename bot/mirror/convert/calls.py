"""The calls that a Copybara file makes, and what the translation has to say about them."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from bot.model.problems import InvalidFile, Place, Problem

MAX_SECONDS = 10


class NoEquivalent(Exception):
    """The mirror cannot do exactly what a call does."""

    def __init__(self, call: "Call", why: str = "has no equivalent") -> None:
        self.problem = Problem(call.place, f"{call.name} {why}")


@dataclass(frozen=True, eq=False)
class Call:
    name: str
    place: Place
    args: list[Any]
    kwargs: dict[str, Any]

    def take(self, harmless: str = "", /, **defaults: Any) -> SimpleNamespace:
        """Bind the arguments to parameters, given in Copybara's order with their defaults.

        A type in place of a default makes a parameter required. Any other argument that is set, and is not
        named in `harmless`, is refused: it may be one that keeps something private.
        """
        if len(self.args) > len(defaults):
            raise NoEquivalent(self, "has too many arguments without a name; name them")
        given = dict(zip(defaults, self.args, strict=False)) | self.kwargs
        if unknown := [key for key in given if given[key] and key not in (*defaults, *harmless.split())]:
            raise NoEquivalent(self, f"has no equivalent for `{'`, `'.join(unknown)}`")
        values = {}
        for key, default in defaults.items():
            value = values[key] = default if given.get(key) is None else given[key]
            kind = default if isinstance(default, type) else type(default)
            if default is not None and (isinstance(value, type) or not isinstance(value, kind)):
                raise NoEquivalent(self, f"needs a {kind.__name__.lower()} for `{key}`")
        return SimpleNamespace(**values)

    def texts(self, values: Any) -> list[str]:
        """Return the items of an argument that must hold only strings."""
        if not all(isinstance(value, str) for value in values):
            raise NoEquivalent(self, "has a value that should be a string")
        return list(values)


@dataclass
class ConversionReport:
    problems: list[Problem] = field(default_factory=list)
    """What could change the public files, or reveal more than Copybara does. Nothing is written then."""
    notes: list[Problem] = field(default_factory=list)
    """Other differences, which the mirror file lists."""

    def note(self, call: Call, text: str) -> None:
        self.notes.append(Problem(call.place, f"{call.name} {text}"))

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """Record a refusal and carry on, so that one run names them all."""
        try:
            yield
        except NoEquivalent as error:
            self.problems.append(error.problem)


def _place(found: dict[str, Any]) -> Place:
    path = Path(found["file"])
    return Place(os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path), found["line"])


def evaluate(file: Path, root: Path | None = None) -> list[Call]:
    """Run a Copybara file, or raise InvalidFile. It may load files under `root`: by default, its checkout."""
    path = file.resolve()
    root = root or next((folder for folder in path.parents if (folder / ".git").exists()), path.parent)
    program = [sys.executable, "-P", "-Wignore", str(Path(__file__).with_name("interpreter.py"))]
    try:
        done = subprocess.run([*program, path, root.resolve()], capture_output=True, timeout=MAX_SECONDS)
    except subprocess.TimeoutExpired:
        raise InvalidFile([Problem(Place(str(file)), f"it runs for over {MAX_SECONDS} seconds")]) from None
    if done.returncode:
        raise InvalidFile([Problem(Place(str(file)), "it needs over 1 GiB of memory, or is nested too deep")])
    result = json.loads(done.stdout)
    if "error" in result:
        raise InvalidFile([Problem(_place(result), result["error"])])
    calls = [Call(found["name"], _place(found), [], {}) for found in result["calls"]]

    def linked(value: Any) -> Any:
        if isinstance(value, dict):
            return calls[value["$call"]] if "$call" in value else {k: linked(v) for k, v in value.items()}
        return list(map(linked, value)) if isinstance(value, list) else value

    for call, found in zip(calls, result["calls"], strict=True):
        call.args.extend(linked(found["args"]))
        call.kwargs.update(linked(found["kwargs"]))
    return calls
