"""Follows a file through the transforms that move, copy, rename and remove files."""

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


class Renamer(NamedTuple):
    source: str
    target: str
    paths: Globs
    is_suffix: bool
    overwrites: bool

    def _renamed(self, path: str, old: str, new: str) -> str:
        name = path.rpartition("/")[2]
        fits = name.endswith(old) and (self.is_suffix or name == old)
        # A file named only by the suffix would be left without a name.
        return path.removesuffix(old) + new if fits and (name.removesuffix(old) + new).strip(".") else path

    def after(self, path: str) -> tuple[str, ...]:
        applies = not self.paths or self.paths.match(path)
        return (self._renamed(path, self.source, self.target) if applies else path,)

    def before(self, path: str) -> tuple[str, ...]:
        renamed = self._renamed(path, self.target, self.source)
        # Every name ends in an empty suffix, so that does not suggest a rename.
        return (renamed, path) if self.target else (path, renamed)


class Remover(NamedTuple):
    paths: Globs
    overwrites: bool = False

    def after(self, path: str) -> tuple[str, ...]:
        return () if self.paths.match(path) else (path,)

    def before(self, path: str) -> tuple[str, ...]:
        return (path,)


PathStep = Mover | Renamer | Remover


class Routes:
    def __init__(self, steps: Sequence[PathStep]) -> None:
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
