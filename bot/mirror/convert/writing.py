"""Writes settings as a commented mirror file, and remembers which call each line came from."""

from pathlib import Path
from typing import Any

import yaml

from bot.mirror.convert.calls import Call
from bot.mirror.convert.files import TranslatedStep
from bot.model.problems import Place, Problem

_WIDTH = 110
_COMMENTS = {
    "public": "Git's credential helpers are not used. Give each side a `token: {env: NAME}` or an `ssh_key`.",
    "source_of_truth": "The workflow fills a folder from another repository, so `mirror follow` runs it.",
    "import_to": "Changes that come in wait for review. For `review`, give a `review.hook` that opens it.",
    "glob_syntax": "Globs are Copybara's, but start at `internal.path`. The last match decides.",
    "include": "Only these internal files are mirrored.",
    "internal_only": "These stay internal.",
    "public_only": "The mirror leaves these public files alone.",
    "binary_matches": "Copybara edits binary files too. The mirror cannot, so it stops at one that matches.",
    "export_submodules": "Copybara leaves submodules out.",
    "allow_markers": "Copybara strips nothing unasked. Remove this to strip BEGIN-INTERNAL everywhere.",
    "export_to": "Exports go to a pull request, which is updated in place.",
    "trailer": "The mirror carries on from the last commit that has this trailer.",
    "squash": "Waiting commits become one. `changes` is `hide`, `subjects` or `messages`.",
    "skip_commits": "A commit with such a label gets none of its own. Its changes go with the next.",
    "authors": "Who is named as an author.",
    "messages": "What is changed in commit messages. Copybara tells only a merge's own message and author.",
    "forbid": "Nothing that goes out may match: files, their names, or messages.",
}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_text(self, text: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if text.isprintable() else '"')


_Dumper.add_representer(str, _Dumper.represent_text)


def _flow(value: Any) -> str:
    options: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True}
    return str(yaml.dump([value], Dumper=_Dumper, width=2**30, **options)).strip()[1:-1]


def _lines(start: str, value: Any, indent: str) -> list[str]:
    """Write a value after `start`: on the same line if it fits, and otherwise below, after `indent`."""
    if len(line := f"{start} {_flow(value)}") <= _WIDTH or not isinstance(value, dict | list):
        return [line]
    if isinstance(value, list):
        return [start, *(f"{indent}- {_flow(item)}" for item in value)]
    rest = (_lines(f"{indent}{_flow(key)}:", item, indent + "  ") for key, item in value.items())
    return [start, *(line for lines in rest for line in lines)]


def _comment(text: str) -> str:
    return "# " + "".join(char if char.isprintable() else " " for char in text)


def _where(place: Place) -> str:
    return f"{Path(place.file).name}:{place.line}"


def render(
    workflow: Call, title: str, settings: dict[str, Any], notes: list[Problem]
) -> list[tuple[str, Call]]:
    """Return the file's lines, each with the call to blame if it is not valid."""
    head = [
        title,
        *["It differs from Copybara in these ways, none of which changes a public file:"] * bool(notes),
    ]
    head += [f"  {_where(note.place)}: {note.message}" for note in notes]
    lines = [(_comment(text), workflow) for text in head]
    for key, value in settings.items():
        if key in _COMMENTS:
            lines += [("", workflow), (_comment(_COMMENTS[key]), workflow)]
        if key != "transforms":
            lines += [(line, workflow) for line in _lines(f"{key}:", value, "  ")]
            continue
        lines += [("", workflow), ("transforms:", workflow)]
        for kind, rule, call in map(TranslatedStep._make, value):
            source = _comment(f"{_where(call.place)}, {call.name}")
            lines += [(line, call) for line in (f"  {source}", *_lines(f"  - {kind}:", rule, " " * 6))]
    return lines
