"""Maps internal files to public files, and transforms their text on the way."""

import hashlib
import json
import re
from collections.abc import Callable, Sequence

from bot.config.mirror.copybara_globs import CopybaraGlobs
from bot.config.mirror.globs import Globs, RootedGlob
from bot.config.mirror.schema import MirrorConfig
from bot.mirror.charsets import Reading, ascii_readings, is_encoded_text, other_readings
from bot.mirror.content import PrivateText, Untransformable, is_binary
from bot.mirror.transforms.replacing import Replacer
from bot.mirror.transforms.rewriting import Rewriter
from bot.mirror.transforms.routes import Mover, PathStep, Remover, Renamer, Route, Routes
from bot.mirror.transforms.stripping import Stripper, UsualStripper
from bot.mirror.transforms.verifying import Verifier
from bot.mirror.transforms.writing import Written, written_by

Step = Stripper | Replacer | Rewriter | Verifier

# Raise this when the same settings start to give another tree, so that the last export is compared again.
_EXPORT_RULES = 2


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def settings_digest(config: MirrorConfig) -> str:
    """Return a digest of the settings that decide the public tree, as they are written."""
    # Dumped through the whole file's model, whose schema is built already.
    transforms = config.model_dump(include={"transforms"}, exclude_defaults=True).get("transforms", ())
    settings = [config.internal.path, config.internal_only, config.public_only, transforms]
    # Left out at their defaults, so that the seals of releases without these keys still fit.
    if newer := config.model_dump(
        include={"glob_syntax", "include", "export_submodules"}, exclude_defaults=True
    ):
        settings.append([newer])
    return _digest([*settings, config.allow_markers] if config.allow_markers else settings)


def first_release_digest(config: MirrorConfig) -> str:
    """Return the settings' digest as the first release sealed it.

    That release stripped no block unless asked to, so `allow_markers` makes no difference to it.
    """
    return settings_digest(config.model_copy(update={"allow_markers": ()}))


def fingerprint(digest: str) -> str:
    """Return what a seal records: the settings' digest, and the version of the rules that apply them."""
    return _digest([digest, _EXPORT_RULES])


def _from_the_top(glob: str) -> str:
    """Anchor a bare name, so that allowing `README.md` does not allow one in every folder."""
    return f"/{glob}" if re.fullmatch(r"[^!*/][^/]*/?", glob) else glob


class Layout:
    """The mapping between internal and public files. Internal paths are relative to the mirrored folder."""

    def __init__(self, config: MirrorConfig) -> None:
        root = config.internal.path
        self.rooted_globs: list[RootedGlob] = []
        self._has_copybara_globs = config.glob_syntax == "copybara"
        self._refuses_binary_matches = config.binary_matches == "refuse" or (
            config.binary_matches is None and config.source_of_truth == "internal"
        )
        self._exports_submodules = config.export_submodules
        include = config.include if self._has_copybara_globs else tuple(map(_from_the_top, config.include))
        self._include = self._globs(include, root)
        self._internal_only = self._globs(config.internal_only, root)
        self._allow_markers = self._globs(config.allow_markers, root)
        moves: list[PathStep] = []
        # Each with the number of moves before it, which says where in a route to find the file's path.
        self._steps: list[tuple[Step, Globs, int]] = []
        writes = []
        for item in config.transforms:
            if move := item.move or item.copy_:
                paths = self._globs(move.paths, root)
                moves.append(Mover(move.internal, move.public, paths, item.move is None, move.overwrite))
                # From here on, a path that starts like the mirrored folder's is a real one.
                if move.public.partition("/")[0] == root.partition("/")[0]:
                    root = ""
            elif name := item.rename:
                paths = self._globs(name.paths, root)
                moves.append(Renamer(name.internal, name.public, paths, name.suffix, name.overwrite))
            elif item.remove:
                moves.append(Remover(self._globs(item.remove, root)))
            elif item.write:
                writes.append((item.write, len(moves), len(self._steps)))
            elif item.strip:
                self._steps.append((Stripper(item.strip), self._globs(item.strip.paths, root), len(moves)))
            elif item.replace:
                self._steps.append(
                    (Replacer(item.replace), self._globs(item.replace.paths, root), len(moves))
                )
            elif item.rewrite:
                self._steps.append(
                    (Rewriter(item.rewrite), self._globs(item.rewrite.paths, root), len(moves))
                )
            elif item.verify:
                self._steps.append((Verifier(item.verify), self._globs(item.verify.paths, root), len(moves)))
        self.routes = Routes(moves)
        self._public_root = root
        self._public_only = self._globs(config.public_only, root)
        self.written: dict[str, list[Written]] = {}
        """What each `write` gives, by its public path."""
        for file in (file for rule, *start in writes for file in written_by(rule, moves, *start)):
            if not self.is_public_only(file.route[-1]):
                self.written.setdefault(file.route[-1], []).append(file)
        self.overwrites = self.routes.overwrites or bool(self.written)
        self.allow_hidden_unicode = self._globs(config.allow_hidden_unicode, root)
        marks = [item.strip for item in config.transforms if item.strip]
        are_ascii = all((mark.begin + mark.end).isascii() for mark in marks)
        self._marker_readings: Callable[[bytes], list[Reading]] = (
            ascii_readings if are_ascii else other_readings
        )
        exports = config.source_of_truth == "internal"
        self._usual_stripper = UsualStripper() if exports else None
        self.settings_digest = settings_digest(config)
        self.fingerprint = fingerprint(self.settings_digest) if exports else self.settings_digest

    def _globs(self, written: Sequence[str], root: str) -> Globs:
        globs = CopybaraGlobs(written) if self._has_copybara_globs else Globs(written, root)
        self.rooted_globs += globs.rooted
        return globs

    def public_globs(self, written: Sequence[str]) -> Globs:
        """Compile further globs of public paths, such as those of a command line."""
        globs = Globs(written, self._public_root)
        self.rooted_globs += globs.rooted
        return globs

    def is_public_only(self, public_path: str) -> bool:
        return self._public_only.match(public_path)

    def is_internal_only(self, path: str) -> bool:
        if self._internal_only.match(path) or (self._include and not self._include.match(path)):
            return True
        return self.routes.removes and not self.routes.leaving(path)

    def hides_submodule(self, path: str) -> bool:
        """Tell whether a submodule is hidden.

        A submodule looks like a folder, so `vendor/secret/**` hides one at `vendor/secret`.
        """
        return not self._exports_submodules or any(map(self.is_internal_only, (path, f"{path}/any file")))

    def public_paths(self, path: str) -> list[str]:
        """Return an internal file's public paths: none if it is not exported, and several if it is copied."""
        routes = [] if self.is_internal_only(path) else self.routes.leaving(path)
        return [route[-1] for route in routes if not self.is_public_only(route[-1])]

    def internal_paths(self, public_path: str) -> list[str]:
        """Return every internal path that is moved or copied to this public one."""
        return [route[0] for route in self.routes.arriving(public_path)]

    def _steps_for(self, route: Route, first: int = 0) -> list[Step]:
        steps = [step for step, paths, moves in self._steps[first:] if not paths or paths.match(route[moves])]
        if self._usual_stripper and not self._allow_markers.match(route[0]):
            steps.append(self._usual_stripper)
        return steps

    def _refuse_encoded_markers(self, content: bytes, steps: Sequence[Step]) -> None:
        """Refuse markers in an encoding other than UTF-8, since their block would not be stripped."""
        strippers = [step for step in steps if isinstance(step, Stripper)]
        for read in self._marker_readings(content) if strippers else ():
            text = read(content)
            if any(step.is_marked(text) and not step.is_marked(content) for step in strippers):
                raise Untransformable("a strip marker that is not in plain UTF-8; save the file as UTF-8")

    def _refuse_missed_text(self, step: Replacer | Rewriter, content: bytes, is_encoded: bool) -> None:
        texts = (read(content) for read in (other_readings(content) if is_encoded else ()))
        if any(step.forward(text) != text and step.removes_from(text) for text in texts):
            raise Untransformable("a text to `replace` that is not in UTF-8; save the file as UTF-8")
        self._refuse_binary_match(step, content)

    def _refuse_binary_match(self, step: Replacer | Rewriter, content: bytes) -> None:
        if self._refuses_binary_matches and is_binary(content) and step.removes_from(content):
            raise Untransformable(
                "a binary file has a text to replace; leave it out of that transform's `paths`"
            )

    def forward(self, route: Route, content: bytes, first_step: int = 0) -> bytes:
        steps = self._steps_for(route, first_step)
        is_encoded = is_encoded_text(content)
        for step in steps:
            before, content = content, step.forward(content)
            if isinstance(step, Replacer | Rewriter) and content == before:
                self._refuse_missed_text(step, content, is_encoded)
        self._refuse_encoded_markers(content, steps)
        return content

    def backward(self, route: Route, old: bytes, edited: bytes) -> bytes:
        """Return the internal file `old`, changed so that its export is `edited`."""
        stages = []
        for step in self._steps_for(route):
            stages.append((step, old))
            old = old if isinstance(step, Verifier) else step.forward(old)
        for step, before in reversed(stages):
            if isinstance(step, Replacer | Rewriter):
                self._refuse_binary_match(step, edited)
            edited = step.backward(before, edited)
        return edited

    def private(self, route: Route, content: bytes) -> list[PrivateText]:
        """Return the text of a file that only the internal side has."""
        found = []
        for step in self._steps_for(route):
            if not isinstance(step, Verifier):
                found += step.private(content)
                content = step.forward(content)
        return found
