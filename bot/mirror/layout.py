"""Which internal file is which public file, and what happens to its text on the way."""

import hashlib
import json
from collections.abc import Sequence

from bot.config.mirror import MirrorConfig, Move
from bot.config.patterns import matches
from bot.mirror.content import Replacer, Stripper

Step = Stripper | Replacer


def takes_in(globs: Sequence[str], path: str) -> bool:
    # A line feed in a name would slip past the `.` in a compiled glob.
    return matches(globs, path.replace("\n", "?"))


def _moved(path: str, source: str, target: str) -> str:
    if path == source:
        return target or path
    if not source or path.startswith(source + "/"):
        return f"{target}/{path[len(source) :].lstrip('/')}".lstrip("/")
    return path


class Layout:
    """Internal paths here are relative to the mirrored folder."""

    def __init__(self, config: MirrorConfig) -> None:
        self._config = config
        self._moves = [item.move for item in config.transforms if item.move]
        self._steps: list[Move | tuple[Step, tuple[str, ...]]] = []
        for item in config.transforms:
            if item.move:
                self._steps.append(item.move)
            elif item.strip:
                self._steps.append((Stripper(item.strip), item.strip.paths))
            elif item.replace:
                self._steps.append((Replacer(item.replace), item.replace.paths))
        transforms = [item.model_dump(exclude_defaults=True) for item in config.transforms]
        settings = [config.internal.path, config.internal_only, config.public_only, transforms]
        self.fingerprint = hashlib.sha256(json.dumps(settings, sort_keys=True).encode()).hexdigest()

    def is_public_only(self, public_path: str) -> bool:
        return takes_in(self._config.public_only, public_path)

    def is_internal_only(self, path: str) -> bool:
        return takes_in(self._config.internal_only, path)

    def _after_moves(self, path: str) -> str:
        for move in self._moves:
            path = _moved(path, move.internal, move.public)
        return path

    def public_path(self, path: str) -> str | None:
        """Where an internal file goes, if it goes out."""
        moved = self._after_moves(path)
        return None if self.is_internal_only(path) or self.is_public_only(moved) else moved

    def internal_paths(self, public_path: str) -> list[str]:
        """Every internal path that the moves take to this one. The first is where a new file belongs."""
        paths = [public_path]
        for move in reversed(self._moves):
            paths = [
                *dict.fromkeys(p for path in paths for p in (_moved(path, move.public, move.internal), path))
            ]
        return [path for path in paths if self._after_moves(path) == public_path]

    def _steps_for(self, path: str) -> list[Step]:
        steps = []
        for step in self._steps:
            if isinstance(step, Move):
                path = _moved(path, step.internal, step.public)
            elif not step[1] or takes_in(step[1], path):
                steps.append(step[0])
        return steps

    def forward(self, path: str, content: bytes) -> bytes:
        for step in self._steps_for(path):
            content = step.forward(content)
        return content

    def backward(self, path: str, old: bytes, edited: bytes) -> bytes:
        """The internal file `old`, changed so that it goes out as `edited`."""
        stages = []
        for step in self._steps_for(path):
            stages.append((step, old))
            old = step.forward(old)
        for step, before in reversed(stages):
            edited = step.backward(before, edited)
        return edited

    def stripped(self, path: str, content: bytes) -> bytes:
        """The text of a file that only the internal side has."""
        hidden = b""
        for step in self._steps_for(path):
            if isinstance(step, Stripper) and step.is_marked(content):
                hidden += b"".join(step.split(content)[1].values())
            content = step.forward(content)
        return hidden
