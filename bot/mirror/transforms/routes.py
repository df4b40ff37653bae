"""Follows a file through the transforms that move, copy and remove files."""

from collections.abc import Sequence
from typing import NamedTuple

from bot.config.mirror.globs import Globs

Route = tuple[str, ...]
"""A file's internal path, and its path after each such transform. The last one is public."""


def _moved(path: str, source: str, target: str) -> str:
    if path == source:
        return target or path
    if not source or path.startswith(source + "/"):
        return f"{target}/{path[len(source) :].lstrip('/')}".lstrip("/")
    return path


class Mover(NamedTuple):
    """A `move`, or a `copy` if it `keeps` the original."""

    source: str
    target: str
    paths: Globs
    keeps: bool
    overwrites: bool

    def after(self, path: str) -> tuple[str, ...]:
        moved = _moved(path, self.source, self.target)
        if moved == path or (self.paths and not self.paths.match(path)):
            return (path,)
        return (path, moved) if self.keeps else (moved,)

    def before(self, path: str) -> tuple[str, ...]:
        """Return the paths that a file may have come from, the likeliest for a new file first."""
        moved = _moved(path, self.target, self.source)
        # Everything is under the top folder, so being there does not suggest a copy.
        return (path, moved) if self.keeps and not self.target else (moved, path)


class Remover(NamedTuple):
    paths: Globs
    overwrites: bool = False

    def after(self, path: str) -> tuple[str, ...]:
        return () if self.paths.match(path) else (path,)

    def before(self, path: str) -> tuple[str, ...]:
        return (path,)


class Routes:
    def __init__(self, steps: Sequence[Mover | Remover]) -> None:
        self._steps = steps
        self.removes = any(isinstance(step, Remover) for step in steps)
        self.overwrites = any(step.overwrites for step in steps)

    def leaving(self, path: str) -> list[Route]:
        """Return the routes of an internal file: none if it is removed, and several if it is copied."""
        routes: list[Route] = [(path,)]
        for step in self._steps:
            routes = [(*route, new) for route in routes for new in step.after(route[-1])]
        return routes

    def arriving(self, public_path: str) -> list[Route]:
        """Return every route that ends at a public path. The first is the one for a new file."""
        routes: list[Route] = [(public_path,)]
        for step in reversed(self._steps):
            routes = [
                (old, *route)
                for route in routes
                for old in dict.fromkeys(step.before(route[0]))
                if route[0] in step.after(old)
            ]
        return routes

    def overwritten(self, route: Route, by: Route) -> bool:
        """Tell whether a file is replaced on its way by another that ends at the same public path."""
        meeting = max((index for index, path in enumerate(route) if path != by[index]), default=None)
        return meeting is not None and self._steps[meeting].overwrites and route[meeting] == by[meeting + 1]
