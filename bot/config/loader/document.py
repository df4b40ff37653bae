"""Parses YAML into a tree that records the line and column of each value.

Every scalar stays text until a field gives it a type, so `no`, `on` and `3.10` are not misread.
"""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import yaml

from bot.config.loader import pasted
from bot.model.problems import InvalidFile, Place, Problem

MAX_BYTES = 256 * 1024
MAX_DEPTH = 32
MAX_VALUES = 50_000

_NULLS = ("", "~", "null", "Null", "NULL")
_SYNTAX_HINTS = {
    "'\\t'": "indent with spaces, not tabs",
    "cannot start any token": "put the value in quotes",
    "while scanning an alias": "put a value that starts with * in quotes",
    "mapping values are not allowed": "check the indentation, or put text that holds ': ' in quotes",
    "while parsing a block": "check this line's indentation",
    "while parsing a flow": "a bracket or a comma may be missing",
    "while scanning a quoted": "a closing quote may be missing",
    "unknown escape": "use single quotes around text with backslashes",
    "could not find expected ':'": "write `key: value`, with a space after the colon",
}

Steps = Sequence[str | int]


@dataclass(frozen=True)
class Node:
    """A YAML value and its position in the file. `key` is the position of its key, if it has one."""

    value: "Mapping[str, Node] | tuple[Node, ...] | str | None"
    place: Place
    key: Place | None = None
    blank: bool = False
    """True if nothing is written after the key, not even `null`."""
    written: str = field(default="", compare=False, repr=False)
    """A scalar as it stands in the file, with its quotes and indentation."""

    def place_of(self, word: str, offset: int) -> Place:
        """Return where in the file the first `word` at or after this offset in a scalar's value stands."""
        parts = self.written.split(word)
        earlier = str(self.value).count(word, 0, offset)
        if earlier + 1 >= len(parts):
            return self.place
        *above, start = re.split(r"\r\n?|\n", word.join(parts[: earlier + 1]))
        column = len(start) + (1 if above else self.place.column)
        return Place(self.place.file, self.place.line + len(above), column)

    def child(self, step: str | int) -> "Node | None":
        if isinstance(self.value, Mapping):
            return self.value.get(str(step))
        if isinstance(self.value, tuple) and isinstance(step, int) and step < len(self.value):
            return self.value[step]
        return None

    def nearest(self, steps: Steps) -> "Node":
        """Return the node at a path. Steps that do not exist are skipped."""
        node = self
        for step in steps:
            node = node.child(step) or node
        return node

    def plain(self) -> object:
        """Convert to dictionaries, lists and strings. A key with no value is left out."""
        if isinstance(self.value, Mapping):
            return {key: node.plain() for key, node in self.value.items() if node.value is not None}
        if isinstance(self.value, tuple):
            return [node.plain() for node in self.value]
        return self.value

    def blanks_under(self, keys: Collection[str], inside: bool = False) -> Iterator[Problem]:
        """Report keys that have no value, anywhere below `keys`. Use it where a default is not safe."""
        if isinstance(self.value, Mapping):
            for key, node in self.value.items():
                if inside and node.value is None:
                    yield Problem(node.key or node.place, f"`{key}` has no value; give it one, or remove it")
                yield from node.blanks_under(keys, inside or key in keys)
        elif isinstance(self.value, tuple):
            for node in self.value:
                yield from node.blanks_under(keys, inside)


class _Composer:
    """Builds the tree from PyYAML's events, within the limits on depth and size."""

    def __init__(self, events: Iterator[yaml.Event], name: str) -> None:
        self._events = events
        self._name = name
        self._anchors: dict[str, tuple[Node, int, int]] = {}
        self._values = 0
        self._deepest = 0
        self.problems: list[Problem] = []

    def document(self) -> Node:
        root = Node(None, Place(self._name))
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 0)
                if root.value is None:
                    root = node
                elif node.value is not None:
                    raise self._refusal(node.place, "a second YAML document starts here; remove the `---`")
        return root

    def _refusal(self, place: Place, message: str) -> InvalidFile:
        return InvalidFile([*self.problems, Problem(place, message)])

    def _count(self, place: Place, values: int, depth: int) -> None:
        self._values += values
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise self._refusal(place, f"nested more than {MAX_DEPTH} levels deep; flatten it")
        if self._values > MAX_VALUES:
            raise self._refusal(place, f"more than {MAX_VALUES:,} values once aliases are expanded")

    def _node(self, event: yaml.Event, depth: int) -> Node:
        assert event.start_mark is not None and isinstance(event, yaml.NodeEvent)
        place = Place(self._name, event.start_mark.line + 1, event.start_mark.column + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                hint = "define it earlier, or put a value that starts with * in quotes"
                raise self._refusal(place, f"unknown alias *{event.anchor}; {hint}")
            node, values, height = self._anchors[event.anchor]
            self._count(place, values, depth + height)
            return node
        if isinstance(event, yaml.ScalarEvent) and re.search("[\0\ud800-\udfff]", event.value):
            raise self._refusal(place, "an escape here names no character; write the character itself")
        if isinstance(event, yaml.ScalarEvent) and not event.style and pasted.IN_SYNTAX.match(event.value):
            raise self._refusal(place, str(pasted.odd_space(event.value)))
        tag = getattr(event, "tag", None)
        if tag and not tag.startswith("tag:yaml.org"):
            self.problems.append(Problem(place, "YAML takes a leading ! as a tag; put the value in quotes"))
            if isinstance(event, yaml.ScalarEvent):
                return Node(f"{tag} {event.value}".strip(), place)
        values_before, deepest_before, self._deepest = self._values, self._deepest, 0
        # Long text counts as several values, or a few aliases of it could fill the memory.
        self._count(place, 1 + len(getattr(event, "value", "")) // 100, depth)
        if isinstance(event, yaml.ScalarEvent):
            value = None if not event.style and event.value in _NULLS else event.value
            start, end = event.start_mark, event.end_mark
            written = start.buffer[start.pointer : end.pointer] if start.buffer and end else ""
            node = Node(value, place, blank=value is None and not event.value, written=written)
        elif isinstance(event, yaml.SequenceStartEvent):
            node = Node(tuple(self._children(depth)), place)
        else:
            node = Node(self._mapping(list(self._children(depth))), place)
        if event.anchor:
            self._anchors[event.anchor] = (node, self._values - values_before, self._deepest - depth)
        self._deepest = max(self._deepest, deepest_before)
        return node

    def _children(self, depth: int) -> Iterator[Node]:
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield self._node(event, depth + 1)

    def _mapping(self, children: list[Node]) -> dict[str, Node]:
        own: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        for key, node in zip(children[::2], children[1::2], strict=True):
            if not isinstance(key.value, str):
                self.problems.append(Problem(key.place, "a key must be text; put it in quotes"))
            elif pasted.AROUND_KEY.search(key.value):
                raise self._refusal(key.place, str(pasted.odd_space(key.value)))
            elif key.value == "<<":
                for source in node.value if isinstance(node.value, tuple) else (node,):
                    if isinstance(source.value, Mapping):
                        merged = {**source.value, **merged}
                    else:
                        self.problems.append(Problem(key.place, "`<<` takes a mapping, as in `<<: *name`"))
            elif first := own.get(key.value):
                line = (first.key or first.place).line
                message = f"duplicate key `{key.value}`, first on line {line}; keep one, or join the two"
                self.problems.append(Problem(key.place, message))
            else:
                own[key.value] = replace(node, key=key.place)
        return merged | own


@dataclass(frozen=True)
class Document:
    """A parsed file: its tree, and the problems that did not stop the parsing."""

    root: Node
    problems: tuple[Problem, ...] = ()


def _pasting_problem(error: yaml.MarkedYAMLError, name: str) -> Problem | None:
    """Find a Markdown fence or an odd space that explains a syntax error."""
    if not (mark := error.problem_mark) or not mark.buffer:
        return None
    lines = mark.buffer.lstrip("\ufeff").rstrip("\0").splitlines()
    if any(line.startswith("```") for line in lines[mark.line : mark.line + 1]):
        message = "this line is a Markdown code fence; remove the lines that start with ```"
        return Problem(Place(name, mark.line + 1), message)
    # A line that YAML took for plain text is noticed only on the next one.
    for number, line in list(enumerate(lines, 1))[max(0, mark.line - 1) : mark.line + 1]:
        if found := pasted.BEFORE_VALUE.match(line):
            return Problem(Place(name, number, found.end()), str(pasted.odd_space(found[0])))
    return None


def parse(content: bytes, name: str) -> Document:
    """Read YAML in UTF-8, or UTF-16 with a byte-order mark. Raises InvalidFile if it is not YAML."""
    if len(content) > MAX_BYTES:
        raise InvalidFile([Problem(Place(name), f"the file is larger than {MAX_BYTES // 1024} KiB")])
    try:
        composer = _Composer(yaml.parse(content, Loader=yaml.SafeLoader), name)
        return Document(composer.document(), tuple(composer.problems))
    except yaml.MarkedYAMLError as error:
        if problem := _pasting_problem(error, name):
            raise InvalidFile([problem]) from None
        mark = error.problem_mark or error.context_mark
        place = Place(name, mark.line + 1, mark.column + 1) if mark else Place(name)
        said = f"{error.context} {error.problem}"
        hint = next((f"; {hint}" for sign, hint in _SYNTAX_HINTS.items() if sign in said), "")
        raise InvalidFile([Problem(place, f"not valid YAML: {error.problem}{hint}")]) from None
    except (OverflowError, ValueError):
        raise InvalidFile([Problem(Place(name), "a \\U escape names no character; mend it")]) from None
    except yaml.reader.ReaderError as error:
        place = Place(name, content[: error.position].count(b"\n") + 1)
        message = f"the file is not plain text ({error.reason}); save it as UTF-8"
        raise InvalidFile([Problem(place, message)]) from None


def read_bytes(path: Path) -> bytes:
    """Read a file, up to one byte past the size limit, so that `parse` can tell if it is too large."""
    try:
        with path.open("rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InvalidFile([Problem(Place(str(path)), f"cannot read the file: {error.strerror}")]) from None
