"""Maps internal files to public files, and transforms their text on the way."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence

from bot.config.mirror.globs import Globs, RootedGlob
from bot.config.mirror.schema import Markers, MirrorConfig, Move
from bot.mirror.charsets import Reading, ascii_readings, is_encoded_text, other_readings
from bot.mirror.content import PrivateText, Replacer, Stripper, Unbalanced

Step = Stripper | Replacer

# Raise this when the same settings start to give another tree, so that the last export is compared again.
_EXPORT_RULES = 2

# How a manual or a comment speaks of the markers: in backticks, or as a pair with no text between them.
_MENTION = re.compile(
    rb"""BEGIN-INTERNAL['"]?(?:[ ](?:and|to|or)[ ]|[ ]?/[ ]?)['"]?END-INTERNAL
    | (?<!`)`++[^`\w]{0,8}(?:BEGIN|END)-INTERNAL[^`\w]{0,8}`++
    | ((?<!`)`++[^`]*+`++)  # Other code, matched so that its closing backtick opens nothing.""",
    re.VERBOSE,
)


class _UsualStripper(Stripper):
    """Strips BEGIN-INTERNAL blocks where no `strip` asks for it, so it must not trip on BACKEND-INTERNAL."""

    def __init__(self) -> None:
        super().__init__(Markers(begin="BEGIN-INTERNAL", end="END-INTERNAL"))
        self._marker = re.compile(rb"BEGIN-INTERNAL|(?<![A-Z])END-INTERNAL")

    def _markers_in(self, line: bytes) -> list[bytes]:
        markers = super()._markers_in(line)
        rest = _MENTION.sub(rb"\1", line) if markers else b""
        is_sentence = re.search(rb"\w", rest) is not None and not self._marker.search(rest)
        return [] if is_sentence else markers

    def is_marked(self, content: bytes) -> bool:
        return super().is_marked(content) and any(map(self._markers_in, content.split(b"\n")))


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def settings_digest(config: MirrorConfig) -> str:
    """Return a digest of the settings that decide the public tree, as they are written."""
    transforms = [item.model_dump(exclude_defaults=True) for item in config.transforms]
    settings = [config.internal.path, config.internal_only, config.public_only, transforms]
    return _digest([*settings, config.allow_markers] if config.allow_markers else settings)


def first_release_digest(config: MirrorConfig) -> str:
    """Return the settings' digest as the first release sealed it.

    That release stripped no block unless asked to, so `allow_markers` makes no difference to it.
    """
    return settings_digest(config.model_copy(update={"allow_markers": ()}))


def fingerprint(digest: str) -> str:
    """Return what a seal records: the settings' digest, and the version of the rules that apply them."""
    return _digest([digest, _EXPORT_RULES])


def _moved(path: str, source: str, target: str) -> str:
    if path == source:
        return target or path
    if not source or path.startswith(source + "/"):
        return f"{target}/{path[len(source) :].lstrip('/')}".lstrip("/")
    return path


class Layout:
    """The mapping between internal and public files. Internal paths are relative to the mirrored folder."""

    def __init__(self, config: MirrorConfig) -> None:
        root = config.internal.path
        self.rooted_globs: list[RootedGlob] = []
        self._internal_only = self._globs(config.internal_only, root)
        self._allow_markers = self._globs(config.allow_markers, root)
        self._moves = [item.move for item in config.transforms if item.move]
        self._steps: list[Move | tuple[Step, Globs]] = []
        for item in config.transforms:
            if item.move:
                self._steps.append(item.move)
                # From here on, a path that starts like the mirrored folder's is a real one.
                if item.move.public.partition("/")[0] == root.partition("/")[0]:
                    root = ""
            elif item.strip:
                self._steps.append((Stripper(item.strip), self._globs(item.strip.paths, root)))
            elif item.replace:
                self._steps.append((Replacer(item.replace), self._globs(item.replace.paths, root)))
        self._public_root = root
        self._public_only = self._globs(config.public_only, root)
        self.allow_hidden_unicode = self._globs(config.allow_hidden_unicode, root)
        marks = [item.strip for item in config.transforms if item.strip]
        are_ascii = all((mark.begin + mark.end).isascii() for mark in marks)
        self._marker_readings: Callable[[bytes], list[Reading]] = (
            ascii_readings if are_ascii else other_readings
        )
        exports = config.source_of_truth == "internal"
        self._usual_stripper = _UsualStripper() if exports else None
        self.settings_digest = settings_digest(config)
        self.fingerprint = fingerprint(self.settings_digest) if exports else self.settings_digest

    def _globs(self, written: Sequence[str], root: str) -> Globs:
        globs = Globs(written, root)
        self.rooted_globs += globs.rooted
        return globs

    def public_globs(self, written: Sequence[str]) -> Globs:
        """Compile further globs of public paths, such as those of a command line."""
        return self._globs(written, self._public_root)

    def is_public_only(self, public_path: str) -> bool:
        return self._public_only.match(public_path)

    def is_internal_only(self, path: str) -> bool:
        return self._internal_only.match(path)

    def hides_submodule(self, path: str) -> bool:
        """Tell whether a submodule is hidden.

        A submodule looks like a folder, so `vendor/secret/**` hides one at `vendor/secret`.
        """
        return self.is_internal_only(path) or self.is_internal_only(f"{path}/any file")

    def _after_moves(self, path: str) -> str:
        for move in self._moves:
            path = _moved(path, move.internal, move.public)
        return path

    def public_path(self, path: str) -> str | None:
        """Return an internal file's public path, or None if it is not exported."""
        moved = self._after_moves(path)
        return None if self.is_internal_only(path) or self.is_public_only(moved) else moved

    def internal_paths(self, public_path: str) -> list[str]:
        """Return every internal path that is moved to this public one.

        The first is where a new file belongs.
        """
        paths = [public_path]
        for move in reversed(self._moves):
            paths = [
                *dict.fromkeys(p for path in paths for p in (_moved(path, move.public, move.internal), path))
            ]
        return [path for path in paths if self._after_moves(path) == public_path]

    def _steps_for(self, path: str) -> list[Step]:
        steps, moved = [], path
        for step in self._steps:
            if isinstance(step, Move):
                moved = _moved(moved, step.internal, step.public)
            elif not step[1] or step[1].match(moved):
                steps.append(step[0])
        if self._usual_stripper and not self._allow_markers.match(path):
            steps.append(self._usual_stripper)
        return steps

    def _refuse_encoded_markers(self, content: bytes, steps: Sequence[Step]) -> None:
        """Refuse markers in an encoding other than UTF-8, since their block would not be stripped."""
        strippers = [step for step in steps if isinstance(step, Stripper)]
        for read in self._marker_readings(content) if strippers else ():
            text = read(content)
            if any(step.is_marked(text) and not step.is_marked(content) for step in strippers):
                raise Unbalanced("a strip marker that is not in plain UTF-8; save the file as UTF-8")

    def forward(self, path: str, content: bytes) -> bytes:
        steps = self._steps_for(path)
        is_encoded = is_encoded_text(content)
        for step in steps:
            before, content = content, step.forward(content)
            if is_encoded and isinstance(step, Replacer) and content == before:
                texts = (read(content) for read in other_readings(content))
                if any(step.forward(text) != text for text in texts):
                    raise Unbalanced("a text to `replace` that is not in UTF-8; save the file as UTF-8")
        self._refuse_encoded_markers(content, steps)
        return content

    def backward(self, path: str, old: bytes, edited: bytes) -> bytes:
        """Return the internal file `old`, changed so that its export is `edited`."""
        stages = []
        for step in self._steps_for(path):
            stages.append((step, old))
            old = step.forward(old)
        for step, before in reversed(stages):
            edited = step.backward(before, edited)
        return edited

    def private(self, path: str, content: bytes) -> list[PrivateText]:
        """Return the text of a file that only the internal side has."""
        found = []
        for step in self._steps_for(path):
            found += step.private(content)
            content = step.forward(content)
        return found
