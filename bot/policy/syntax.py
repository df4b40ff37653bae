"""Finding commands in a comment: lines of a top-level paragraph that start with a slash."""

import difflib
import re
from dataclasses import dataclass
from functools import lru_cache

from bot.config.commands import ALIASES, COMMANDS
from bot.policy import prose
from bot.policy.prose import TooIntricate as TooIntricate

_COMMAND = re.compile(r"/([A-Za-z][A-Za-z0-9-]{0,39}[,.:;!]?)(?:\s+(.*))?")
_OPENER = re.compile(r"\\.|<!--|`+")
_ARGUMENT = re.compile(r'"([^"]*)"|(\S+)')
# Other bots' commands that are only a slip of the finger away from ours.
_OTHERS = ("reset", "hook", "tests", "unlock", "assist")


_UNDO = {"label": "remove-label", "lgtm": "lgtm cancel", "approve": "approve cancel", "merge": "merge cancel"}


@dataclass(frozen=True)
class Command:
    typed: str
    """In lower case, without the slash."""
    rest: str

    @property
    def name(self) -> str | None:
        """The command that this is, or None if it is not one of ours."""
        return self.typed if self.typed in COMMANDS else ALIASES.get(self.typed)

    @property
    def args(self) -> tuple[str, ...]:
        """Words, where double quotes hold one that has spaces."""
        return tuple(quoted or bare for quoted, bare in _ARGUMENT.findall(self.rest))

    @property
    def near_miss(self) -> str | None:
        if self.name or len(self.typed) < 3 or self.typed in _OTHERS:
            return None
        if self.typed.startswith("un") and self.typed[2:] in (*COMMANDS, *ALIASES):
            return _UNDO.get(self.typed[2:])
        alike = [name for name in (*COMMANDS, *ALIASES) if abs(len(name) - len(self.typed)) <= 2 < len(name)]
        close = difflib.get_close_matches(self.typed, alike, n=1, cutoff=0.8)
        return next(iter(close or [name for name in alike if sorted(name) == sorted(self.typed)]), None)


def _visible_lines(paragraph: str) -> list[str]:
    """A paragraph's lines, less HTML comments. A line that starts inside one, or in a code span, is blank."""
    shown, position = [], 0
    ticks: dict[int, list[int]] = {}
    for run in reversed(list(re.finditer("`+", paragraph))):
        ticks.setdefault(len(run[0]), []).append(run.end())
    while match := _OPENER.search(paragraph, position):
        shown.append(paragraph[position : match.start()])
        position = match.end()
        if match[0] == "<!--":
            close = paragraph.find("-->", match.start() + 2)
            position = len(paragraph) if close < 0 else close + 3
            shown.append(" " + "\n " * paragraph.count("\n", match.start(), position))
            continue
        if match[0].startswith("`"):
            ends = ticks.get(len(match[0]), [])
            while ends and ends[-1] <= position:
                ends.pop()
            position = ends[-1] if ends else position
        shown.append(paragraph[match.start() : position].replace("\n", "\n "))
    return "".join([*shown, paragraph[position:]]).split("\n")


@lru_cache(maxsize=1024)
def _commands(text: str) -> tuple[Command, ...]:
    lines, found = text.split("\n"), {}
    for numbers in prose.paragraphs(lines):
        visible = _visible_lines("\n".join(lines[numbers.start : numbers.stop]))
        for number, line in zip(numbers, visible, strict=True):
            if match := _COMMAND.fullmatch(line.rstrip()):
                # Other commands with a comma are only near misses, but a hold must never be missed.
                typed = "hold" if match[1].lower().rstrip(",.:;!") == "hold" else match[1].lower()
                found[number] = Command(typed, match[2] or "")
    return tuple(found[number] for number in sorted(prose.shown(lines, found)))


def may_hold_commands(body: str) -> bool:
    return body.startswith("/") or "\n/" in body or "\r/" in body


def find_commands(body: str) -> tuple[Command, ...]:
    """Every command in order, ours or not. Raises TooIntricate."""
    return _commands(body.replace("\r\n", "\n").replace("\r", "\n")) if may_hold_commands(body) else ()
