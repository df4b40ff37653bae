"""Reads values out of another tool's YAML, and refuses what has no exact equivalent."""

from collections.abc import Collection, Mapping
from typing import Any

from bot.config.loader.document import Node, parse
from bot.model.problems import InvalidFile, Problem

Settings = dict[str, Any]
"""A part of a rule file, as plain data."""


class Untranslatable(Exception):
    """Something cannot be carried over as it is. The message says why, and `place` says where."""

    def __init__(self, node: Node, why: str) -> None:
        super().__init__(why)
        self.place = node.key or node.place


def root_of(content: bytes, name: str) -> Node:
    """Parse a file of `key: value` pairs. Raises InvalidFile."""
    document = parse(content, name)
    if document.problems or not isinstance(document.root.value, Mapping | None):
        raise InvalidFile(document.problems or [Problem(document.root.place, "expected `key: value` pairs")])
    return document.root


def pairs(node: Node | None, known: Collection[str] | None = None) -> Mapping[str, Node]:
    """Return a mapping's entries. With `known`, any other key is refused, so that none is lost unseen."""
    if node is None or node.value is None:
        return {}
    if not isinstance(node.value, Mapping):
        raise Untranslatable(node, "a value is not written as `key: value` pairs")
    for key, child in node.value.items():
        if known is not None and key not in known:
            raise Untranslatable(child, f"`{key}` has no exact equivalent")
    return node.value


def items(node: Node | None) -> tuple[Node, ...]:
    if node is None or node.value is None:
        return ()
    return node.value if isinstance(node.value, tuple) else (node,)


def text(node: Node | None, default: str = "") -> str:
    if node is None or node.value is None:
        return default
    if not isinstance(node.value, str):
        raise Untranslatable(node, "a value is not text")
    return node.value


def texts(node: Node | None) -> list[str]:
    return [text(item) for item in items(node)]


def flag(node: Node | None, default: bool) -> bool:
    word = text(node, str(default)).lower()
    if node and word not in ("true", "false"):
        raise Untranslatable(node, f"`{text(node)}` is not plainly true or false")
    return word == "true"
