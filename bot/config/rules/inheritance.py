"""Loads a rule file, merged over the files that it extends and the `default` preset."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import islice
from pathlib import Path

from bot.config.loader.document import Document, Node, parse, read_bytes
from bot.config.loader.validation import did_you_mean, validate
from bot.config.rules import expressions, never_matching
from bot.config.rules.consistency import Findings, cross_check
from bot.config.rules.schema import Rules
from bot.model.digests import Tagged, stable_hash
from bot.model.problems import InvalidFile, Problem

MAX_EXTENDS = 5
MAX_EXPRESSIONS = 100

_PACKAGE = Path(__file__).parents[2]
# A wheel carries the presets inside the package; a checkout has them beside it.
PRESETS = _PACKAGE / "presets" if (_PACKAGE / "presets").is_dir() else _PACKAGE.parent / "rules"
_REMOTE = re.compile(r"[\w-]+/[\w.-]+:[^:]+\.ya?ml", re.ASCII)


@dataclass(frozen=True)
class RuleFiles:
    """A rule file, together with the files from other repositories that it extends."""

    name: str
    content: bytes
    extended: tuple[tuple[str, bytes | None], ...] = ()
    """Each file's content by `owner/repo:path`, or None if it is missing or may not be read."""

    @property
    def digest(self) -> str:
        return stable_hash(Tagged("RuleFiles", name=self.name, content=self.content, extended=self.extended))

    def with_file(self, reference: str, content: bytes | None) -> "RuleFiles":
        return replace(self, extended=(*self.extended, (reference, content)))


NO_RULE_FILE = RuleFiles("(no rule file)", b"version: 1\n")


class NeedsFile(InvalidFile):
    """The rules extend another repository's file. The caller should add it with `with_file`, and retry."""

    def __init__(self, reference: str, node: Node) -> None:
        hint = f"pass a copy of it with --extends {reference}=FILE"
        super().__init__([Problem(node.place, f"`{reference}` is in another repository; {hint}")])
        self.reference = reference


def preset_names() -> list[str]:
    return sorted(path.stem for path in PRESETS.glob("*.yaml"))


def _preset(name: str) -> Document:
    return parse((PRESETS / f"{name}.yaml").read_bytes(), f"rules/{name}.yaml")


def _parent(files: RuleFiles, extends: Node, seen: list[str]) -> Document:
    reference = str(extends.value)
    if reference in seen:
        message = f"`extends` goes round in a cycle: {' -> '.join([*seen, reference])}; remove one"
    elif len(seen) >= MAX_EXTENDS:
        message = f"`extends` goes more than {MAX_EXTENDS} files deep; extend a nearer one"
    elif reference in preset_names():
        return _preset(reference)
    elif not _REMOTE.fullmatch(reference):
        hint = did_you_mean(reference, preset_names())
        message = f"`{reference}` is neither a preset nor owner/repo:path.yaml; {hint}"
    elif reference not in dict(files.extended):
        raise NeedsFile(reference, extends)
    elif (content := dict(files.extended)[reference]) is not None:
        return parse(content, reference)
    else:
        message = (
            f"cannot read `{reference}`; it must be on the default branch of a public repository or, "
            "for a private repository's rules, of its owner's `.github` repository"
        )
    raise InvalidFile([Problem(extends.place, message)])


def _overlay(base: Node, top: Node, path: tuple[str, ...] = ()) -> Node:
    """Merge `top` over `base`. Mappings merge by key; lists, conditions and size labels are replaced."""
    whole = path == ("size", "labels") or path[-1:] in (("when",), ("remove_when",), ("matrix",))
    if whole or not isinstance(base.value, Mapping) or not isinstance(top.value, Mapping):
        # A section whose keys are all commented out keeps what it inherits.
        return base if top.value is None and len(path) == 1 else top
    merged = dict(base.value)
    for key, node in top.value.items():
        merged[key] = _overlay(merged[key], node, (*path, key)) if key in merged else node
    return replace(top, value=merged)


@lru_cache(maxsize=256)
def build_rules(files: RuleFiles, stored: bool = False) -> Rules:
    """Merge and validate the rule files. Raises InvalidFile with every problem, or NeedsFile.

    `stored` files were valid when they were saved, so they skip the checks for rules that can never match
    and for Actions' expressions.
    """
    chain = [parse(files.content, files.name)]
    problems: list[Problem] = []
    seen: list[str] = []
    while (extends := chain[-1].root.child("extends")) and isinstance(extends.value, str):
        try:
            chain.append(_parent(files, extends, seen))
        except NeedsFile:
            raise
        except InvalidFile as invalid:
            problems += invalid.problems
            break
        seen.append(extends.value)
    root = _preset("default").root
    for document in reversed(chain):
        problems += document.problems
        top = document.root
        if not isinstance(top.value, Mapping):
            problems.append(Problem(top.place, "expected `key: value` pairs, starting with `version: 1`"))
            continue
        if not (version := top.child("version")) or version.value is None:
            problems.append(Problem(top.place, "`version` is missing; add `version: 1`"))
        problems += () if stored else never_matching.blank_gates(top, root)
        root = _overlay(root, top)
    # In a condition, a key that is left out would silently mean "always".
    problems += root.blanks_under(("when", "remove_when"))
    problems += () if stored else islice(expressions.left_over(root), MAX_EXPRESSIONS)

    def check(rules: Rules) -> Findings:
        yield from cross_check(rules)
        yield from () if stored else never_matching.mistakes(rules.located(root))

    rules = validate(Rules, Document(root, tuple(problems)), check).located(root)
    if never := [] if stored else list(never_matching.contradictions(rules)):
        raise InvalidFile([Problem(rules.place(*steps) or root.place, said) for steps, said in never])
    return rules


def load_rules(path: Path, extended: Mapping[str, Path] | None = None) -> Rules:
    copies = tuple((reference, read_bytes(copy)) for reference, copy in (extended or {}).items())
    return build_rules(RuleFiles(str(path), read_bytes(path), copies))
