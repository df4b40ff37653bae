"""Places in a YAML file, and what can be wrong there."""

from collections.abc import Iterable
from dataclasses import dataclass

from bot.model.digests import Tagged


@dataclass(frozen=True, order=True)
class Place:
    file: str
    line: int = 1
    column: int = 1

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


@dataclass(frozen=True, order=True)
class Problem:
    place: Place
    message: str

    @property
    def for_digest(self) -> Tagged:
        place = Tagged("Place", file=self.place.file, line=self.place.line, column=self.place.column)
        return Tagged("Problem", place=place, message=self.message)

    def __str__(self) -> str:
        return f"{self.place}:{self.place.column}: {self.message}"


class InvalidFile(Exception):
    """Everything that is wrong with a file, in the order of its lines."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(sorted(set(problems)))
        super().__init__("\n".join(map(str, self.problems)))
