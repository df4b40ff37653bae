"""The `write` transform: a public file whose text stands in the mirror file."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from bot.config.mirror.transforms import Write
from bot.mirror.transforms.routes import PathStep, Route, Routes


class Written(NamedTuple):
    """One public file that a `write` gives. Only the transforms after the `write` apply to it."""

    route: Route
    text: bytes
    first_move: int
    first_step: int

    def replaces(self, route: Route) -> bool:
        """Tell whether another file was at this path when it was written, and so has just a new text."""
        return route[self.first_move :] == self.route[self.first_move :]


def written_by(rule: Write, moves: Sequence[PathStep], first_move: int, first_step: int) -> Iterator[Written]:
    for route in Routes(moves[first_move:]).leaving(rule.path):
        yield Written((rule.path,) * first_move + route, rule.text.encode(), first_move, first_step)
