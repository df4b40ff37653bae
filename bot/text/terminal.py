"""Shows a program's output as a terminal would: with its colours, and each progress bar in its last state.

Lines have no width, so none wraps. Codes that a log has no use for, such as a window's title, are dropped.
"""

import re
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import groupby, islice

Span = tuple[str, str]
"""Some text, and the names of its CSS classes."""
MAX_COLUMN = 200
"""How far right a code can put the cursor, so that a few bytes cannot ask for much blank space."""
_TOKEN = re.compile(
    r"(?P<text>[^\x1b\r\n\x08\x07]+)"
    r"|\x1b\[(?P<numbers>[0-?]{0,64})[ -/]{0,4}(?P<command>[@-~])"
    r"|\x1b\][^\x07\x1b\n]*(?:\x07|\x1b\\)?"
    r"|\x1b\[[0-?]{0,64}\Z|\x1b[ -/]{0,4}[0-~]?|[\r\n\x08]"
)
_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "white")
_EFFECTS_ON = {1: "bold", 2: "faint", 3: "italic", 4: "underline", 9: "struck"}
_EFFECTS_OFF = {22: {"bold", "faint"}, 23: {"italic"}, 24: {"underline"}, 29: {"struck"}}


@dataclass(frozen=True)
class _Style:
    colour: str = ""
    background: str = ""
    effects: frozenset[str] = frozenset()

    @property
    def classes(self) -> str:
        names = (self.colour, self.background and f"on-{self.background}", *sorted(self.effects))
        return " ".join(f"t-{name}" for name in names if name)


def _nearest(red: int, green: int, blue: int) -> str:
    """Name the nearest of the eight colours. A page allows no inline style, and these suit both themes."""
    middle = (max(red, green, blue) + min(red, green, blue)) / 2
    if max(red, green, blue) - middle < 20:
        return "white" if middle > 200 else "black"
    return _COLOURS[(red > middle) + 2 * (green > middle) + 4 * (blue > middle)]


def _of_256(index: int) -> str:
    if index < 16:
        return _COLOURS[index % 8]
    if index >= 232:
        return _nearest(*[8 + 10 * (index - 232)] * 3)
    return _nearest(*(51 * ((index - 16) // step % 6) for step in (36, 6, 1)))


def _numbers(written: str) -> list[int]:
    return [int(one) if one.isdigit() else 0 for one in re.split("[;:]", written.replace("::", ":"))]


@lru_cache(1000)
def _restyled(style: _Style, written: str) -> _Style:
    numbers = iter(_numbers(written))
    for number in numbers:
        if number == 0:
            style = _Style()
        elif number in _EFFECTS_ON:
            style = replace(style, effects=style.effects | {_EFFECTS_ON[number]})
        elif number in _EFFECTS_OFF:
            style = replace(style, effects=style.effects - _EFFECTS_OFF[number])
        elif number // 10 in (3, 4, 9, 10):
            colour = _COLOURS[number % 10] if number % 10 < 8 else ""
            if number in (38, 48):
                is_indexed = next(numbers, 5) == 5
                colour = (
                    _of_256(next(numbers, 0)) if is_indexed else _nearest(*(next(numbers, 0) for _ in "rgb"))
                )
            is_background = number // 10 in (4, 10)
            style = replace(style, background=colour) if is_background else replace(style, colour=colour)
    return style


@dataclass
class _Line:
    characters: list[str] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)

    def write(self, column: int, text: str, classes: str) -> None:
        if (gap := column - len(self.characters)) > 0:
            self.write(len(self.characters), " " * gap, "")
        self.characters[column : column + len(text)] = text
        self.classes[column : column + len(text)] = [classes] * len(text)

    def erase_from(self, column: int) -> None:
        del self.characters[column:], self.classes[column:]


class Screen:
    """What a terminal shows once it has been sent `output`."""

    def __init__(self, output: str) -> None:
        self._lines, self._row, self._column = [_Line()], 0, 0
        style, classes = _Style(), ""
        for token in _TOKEN.finditer(output):
            if text := token["text"]:
                self._lines[self._row].write(self._column, text, classes)
                self._column += len(text)
            elif token["command"] == "m":
                style = _restyled(style, token["numbers"])
                classes = style.classes
            elif token["command"]:
                self._obey(token["command"], _numbers(token["numbers"])[0])
            elif token[0] == "\n":
                self._row, self._column = self._row + 1, 0
                self._lines += [_Line()] if self._row == len(self._lines) else []
            elif token[0] in "\r\b":
                self._column = 0 if token[0] == "\r" else max(0, self._column - 1)

    def _obey(self, command: str, number: int) -> None:
        """Move the cursor, or erase. Clearing the whole screen is ignored, as scrollback would keep it."""
        steps, column = number or 1, self._column
        if command in "AFBE":
            row = self._row + (-steps if command in "AF" else steps)
            self._row, column = min(max(0, row), len(self._lines) - 1), 0 if command in "FE" else column
        elif command in "CDG":
            column = max(0, {"C": column + steps, "D": column - steps, "G": steps - 1}[command])
        line = self._lines[self._row]
        if command in "KJ" and number == 0:
            line.erase_from(column)
            del self._lines[self._row + 1 if command == "J" else len(self._lines) :]
        elif command == "K" and (number == 2 or column + 1 >= len(line.characters)):
            line.erase_from(0)
        elif command == "K":
            line.write(0, " " * min(column + 1, MAX_COLUMN), "")
        self._column = min(column, max(MAX_COLUMN, len(line.characters)))

    @property
    def height(self) -> int:
        """The number of lines, less an empty one that the cursor is left on."""
        return len(self._lines) - (not self._lines[-1].characters)

    @property
    def text(self) -> str:
        return "\n".join("".join(line.characters) for line in self._lines)

    def spans(self, last_lines: int | None = None) -> list[Span]:
        lines = self._lines[max(0, self.height - last_lines) :] if last_lines else self._lines
        characters = iter("\n".join("".join(line.characters) for line in lines))
        classes = [name for line in lines for name in (*line.classes, "")][:-1]
        return [("".join(islice(characters, len(list(run)))), name) for name, run in groupby(classes)]
