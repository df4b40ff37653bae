"""Finds the commands in a comment, which are lines that start with a slash.

Any command works in a top-level paragraph. Elsewhere only a stop works, and the others are answered.
"""

import difflib
import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from bot.config.rules.commands import ALIASES, COMMANDS
from bot.model.spelling import nearest
from bot.policy.commands import loose_lines, prose
from bot.policy.commands.courtesy import is_courtesy
from bot.policy.commands.prose import TooIntricate as TooIntricate

_COMMAND = re.compile(r"/([A-Za-z][A-Za-z0-9-]{0,39}[,.:;!]?)(?:\s+(.*))?")
# Leaves out paths such as /usr/lib, so that a pasted log need not be parsed.
_LINE_START = re.compile(r"^/[A-Za-z][A-Za-z0-9-]*+(?!/)", re.MULTILINE)
_OPENER = re.compile(r"\\.|<!--|`+")
_ARGUMENT = re.compile(r'"([^"]*)"|([\w.-]++="[^"]*"|\S+)')
# Other bots' commands and everyday paths that are only a slip of the finger away from ours.
_OTHERS = (
    "reset",
    "hook",
    "tests",
    "unlock",
    "assist",
    "old",
    "holder",
    "holdout",
    "clone",
    "closes",
    "open",
)
# Without a slash, words after these may be a sentence, and the command would take them for its arguments.
_TAKE_ANY_WORDS = ("override", "revert", "try", "retitle", "prioritise")
_TAKE_PEOPLE = ("assign", "unassign", "cc")
# Indents, list markers, headings and emphasis, after which a stop still counts.
_BEFORE_NAME = r"(?:[ \t\xa0*_#+-]|\d{1,9}[.)]|\[x\])*+"
_UNDO = {"label": "remove-label", "lgtm": "lgtm cancel", "approve": "approve cancel", "merge": "merge cancel"}
# The commands whose `cancel` form takes a permission back.
_WITHDRAWABLE = ("ok-to-test", "lgtm", "approve", "merge")


@dataclass(frozen=True)
class Command:
    typed: str
    """The command's name as it was typed, in lower case and without the slash."""
    rest: str
    place: Literal["paragraph", "elsewhere", "unclear"] = "paragraph"
    """Where the command is.

    `elsewhere` is any line of the writer's own outside a paragraph. An `unclear` one may be only an example.
    """

    @property
    def name(self) -> str | None:
        """The command that this is, or None if it is not one of ours."""
        name = self.typed if self.typed in COMMANDS else ALIASES.get(self.typed)
        return "help" if name in ("test", "retest") and self.rest.strip() == "?" else name

    @property
    def args(self) -> tuple[str, ...]:
        """The arguments, split into words. Double quotes keep an argument with spaces together."""
        return tuple(quoted or bare for quoted, bare in _ARGUMENT.findall(self.rest))

    @property
    def words(self) -> tuple[str, ...]:
        """The arguments without their punctuation, emphasis and letter case."""
        return tuple(re.findall(r"[^\W_]+", self.rest.lower()))

    @property
    def says_cancel(self) -> bool:
        """Whether the arguments cancel the command.

        For a hold, only a courtesy may follow: "/hold cancel the release first" gives a reason.
        """
        if self.name is None or "cancel" not in COMMANDS[self.name].arguments:
            return False
        first, *others = self.args or ("",)
        if self.name == "hold" and not (others and is_courtesy(" ".join(others))):
            return first.lower() == "cancel" and not others
        return first.lower().rstrip(",.:;!") == "cancel"

    @property
    def cancels(self) -> bool:
        return self.says_cancel or (
            self.name is not None and self.typed in COMMANDS[self.name].cancel_aliases
        )

    @property
    def is_stop(self) -> bool:
        """Whether it is a hold, or takes a permission back."""
        return self.name in _WITHDRAWABLE if self.cancels else self.name == "hold"

    @property
    def near_miss(self) -> str | None:
        if self.name or len(self.typed) < 3 or self.typed in _OTHERS:
            return None
        if self.typed.startswith("hold-"):
            return "hold"
        if self.typed.startswith("un") and self.typed[2:] in (*COMMANDS, *ALIASES):
            return _UNDO.get(self.typed[2:])
        alike = [name for name in (*COMMANDS, *ALIASES) if abs(len(name) - len(self.typed)) <= 2 < len(name)]
        close = difflib.get_close_matches(self.typed, alike, n=1, cutoff=0.8)
        # A mistyped hold is answered even when it is far off, as missing one could land a change.
        close = [name for name in close if name == "hold" or nearest(self.typed, [name])]
        return next(iter(close or [name for name in alike if sorted(name) == sorted(self.typed)]), None)


def _visible_lines(paragraph: str) -> list[str]:
    """Return a paragraph's lines without HTML comments.

    A line that starts inside a comment or a code span is returned blank.
    """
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


def _as_meant(typed: str, rest: str) -> Command:
    """Drop the punctuation after a command's name, unless it may begin a sentence about the command.

    Such a one stays a near miss, but a hold must never be missed.
    """
    bare = Command(typed.rstrip(",.:;!"), rest)
    plain = bare.name not in (None, "retitle") and is_courtesy(rest)
    return bare if plain or bare.typed == "hold" else Command(typed, rest)


def _in_paragraphs(text: str) -> dict[int, Command]:
    """Return the commands of the top-level paragraphs, by line. Raises TooIntricate."""
    if not _starts_a_line(text):
        return {}
    lines, found = text.split("\n"), {}
    for numbers in prose.paragraphs(lines):
        visible = _visible_lines("\n".join(lines[numbers.start : numbers.stop]))
        for number, line in zip(numbers, visible, strict=True):
            if match := _COMMAND.fullmatch(line.rstrip()):
                found[number] = _as_meant(match[1].lower(), match[2] or "")
    return {number: found[number] for number in sorted(prose.shown(lines, found))}


def _starts_a_line(text: str) -> bool:
    return ("\n/" in text or text.startswith("/")) and _LINE_START.search(text) is not None


def _with_line_feeds(body: str) -> str:
    return body.replace("\r\n", "\n").replace("\r", "\n")


@lru_cache(maxsize=1024)
def _counts_elsewhere(word: str) -> bool:
    """Tell whether a word counts as a command or a near miss outside a paragraph.

    A slash there often starts a path, so the only near miss is a mistyped `/hold`.
    """
    command = Command(word, "")
    return command.name is not None or command.near_miss == "hold"


def may_hold_commands(body: str) -> bool:
    """Tell quickly whether a text may contain a command.

    If not, it has none anywhere and need not be kept.
    """
    text = _with_line_feeds(body)
    return _starts_a_line(text) or any(map(_counts_elsewhere, loose_lines.first_words(text)))


def find_commands(body: str) -> tuple[Command, ...]:
    """Return every command of the top-level paragraphs in order, ours or not. Raises TooIntricate."""
    return tuple(_in_paragraphs(_with_line_feeds(body)).values())


@lru_cache(maxsize=256)
def read_commands(body: str) -> tuple[tuple[Command, ...], bool]:
    """Return our commands and near misses from any place, in order, and whether the text nests too deeply.

    If it does, no line can be shown to be in a paragraph, but its stops are still found.
    """
    text, intricate = _with_line_feeds(body), False
    try:
        by_line = {number: [command] for number, command in _in_paragraphs(text).items()}
    except TooIntricate:
        by_line, intricate = {}, True
    for line in loose_lines.find(text):
        command = Command(line.word, line.rest, "unclear" if line.unclear else "elsewhere")
        on_line = by_line.setdefault(line.number, [])
        if not _counts_elsewhere(line.word) or (line.unclear and not command.is_stop):
            continue
        # "/lgtm!" is a near miss in a paragraph, and is not to be answered twice.
        if not any(line.word in (other.typed, other.near_miss) for other in on_line):
            on_line.append(command)
    found = (command for number in sorted(by_line) for command in by_line[number])
    return tuple(command for command in found if command.name or command.near_miss), intricate


def _needs_no_slash(command: Command) -> bool:
    """Tell whether words after the bot's @name are a command, and not a sentence that starts like one."""
    if command.name in _TAKE_PEOPLE and command.rest.lstrip().startswith("@"):
        return True
    if command.name in (*_TAKE_ANY_WORDS, *_TAKE_PEOPLE) or command.typed in ("unhold", "remove-hold"):
        return is_courtesy(command.rest)
    return command.name is not None


def with_slashes(body: str, bot_login: str) -> str:
    """Rewrite each line that gives a command after the bot's @name as that command, with its slash."""
    name = bot_login.removesuffix("[bot]")
    if "@" not in body or not name:
        return body

    def rewritten(line: re.Match[str]) -> str:
        meant = Command(line["word"].lower(), line["rest"])
        is_meant = line["slash"] or _needs_no_slash(meant)
        return f"{line['lead']}/{meant.typed}{meant.rest}" if is_meant else line[0]

    start = rf"^(?P<lead>{_BEFORE_NAME})@{re.escape(name)}(?:\[bot\])?[*_,:]*+[ \t\xa0]++(?:please ++)?"
    command = r"(?P<slash>/?)(?P<word>[a-z][a-z0-9-]*+)(?P<rest>[^\r\n]*+)"
    return re.sub(start + command, rewritten, body, flags=re.IGNORECASE | re.MULTILINE | re.ASCII)


def commands_in(body: str, bot_login: str) -> tuple[tuple[Command, ...], bool]:
    """Like `read_commands`, and with the commands that follow the bot's @name."""
    return read_commands(with_slashes(body, bot_login))
