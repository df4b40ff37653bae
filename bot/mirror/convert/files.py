"""Translates which files go where, from Copybara's paths to those under `internal.path`."""

import posixpath
from typing import Any, NamedTuple

from bot.mirror.convert import globs, templates
from bot.mirror.convert.calls import Call, ConversionReport, NoEquivalent
from bot.mirror.convert.steps import Step


class TranslatedStep(NamedTuple):
    kind: str
    settings: Any
    call: Call
    """What it was translated from."""


def _holds(folder: str, path: str) -> bool:
    return not folder or f"{path}/".startswith(f"{folder}/")


def _below(folder: str, path: str) -> str:
    return path[len(folder) :].lstrip("/")


class Rebaser:
    """Translates steps in order. Copybara's files start at their full paths, and the mirror's at the top."""

    def __init__(self, folder: str, findings: ConversionReport) -> None:
        self.transforms: list[TranslatedStep] = []
        self._findings = findings
        self._prefix = folder
        """What Copybara's path of every file has before the mirror's, at this step."""

    def widen(self, folder: str, call: Call) -> None:
        """Shorten the prefix to a folder above it, by moving all of the mirror's files."""
        if folder != self._prefix:
            move = {"internal": ".", "public": _below(folder, self._prefix)}
            self.transforms.append(TranslatedStep("move", move, call))
            self._prefix = folder

    def _leave_out(self, step: Step) -> None:
        self._findings.note(step.call, "can change no file, and is left out")

    def _move(self, step: Step) -> None:
        before, after, takes_all = step.before, step.after, step.paths == globs.ALL
        if (
            before == after
            or not step.paths
            or not (_holds(before, self._prefix) or _holds(self._prefix, before))
        ):
            self._leave_out(step)
        elif step.kind == "move" and takes_all and _holds(before, self._prefix):
            self._prefix = posixpath.join(after, _below(before, self._prefix)).rstrip("/")
        else:
            self.widen(posixpath.commonpath([self._prefix, before, after]), step.call)
            before, after = _below(self._prefix, before), _below(self._prefix, after)
            move: dict[str, Any] = {"internal": before or ".", "public": after or "."}
            move |= {} if takes_all else {"paths": globs.under(before, step.paths)}
            move |= {"overwrite": True} if step.options["overwrite"] else {}
            self.transforms.append(TranslatedStep(step.kind, move, step.call))

    def _write(self, step: Step) -> None:
        self.widen(posixpath.commonpath([self._prefix, posixpath.dirname(step.before)]), step.call)
        settings = {"path": _below(self._prefix, step.before), **step.options}
        self.transforms.append(TranslatedStep("write", settings, step.call))

    def add(self, step: Step) -> None:
        if step.kind == "write":
            return self._write(step)
        if step.kind in ("move", "copy"):
            return self._move(step)
        paths = globs.within(self._prefix, step.paths)
        names = {"internal": step.before, "public": step.after} if step.kind == "rename" else {}
        options = names | {key: value for key, value in step.options.items() if value}
        found = templates.translate(step) if step.kind == "replace" else (step.kind, options)
        if not paths or not found:
            return self._leave_out(step)
        kind, settings = found
        limited = settings if paths == globs.ALL else {**settings, "paths": paths}
        return self.transforms.append(TranslatedStep(kind, paths if kind == "remove" else limited, step.call))


def inverted(steps: list[Step], findings: ConversionReport) -> list[Step]:
    """Return the steps that lead from the destination back to the origin, for a mirror that follows."""
    for index, step in enumerate(steps):
        with findings.collecting():
            if step.kind == "replace":
                found = templates.translate(step.inverse) if step.after else ("rewrite", {})
                is_exact = found is not None and found[0] == "replace"
            elif step.kind == "move":
                earlier = (one.after for one in steps[:index] if one.kind == "move")
                mixes = any(_holds(step.after, path) and not _holds(step.before, path) for path in earlier)
                is_exact = not mixes and not step.options["overwrite"]
            else:
                is_exact = step.kind == "verify"
            if not is_exact:
                raise NoEquivalent(step.call, "works in one direction only, and `follow` needs both")
    return [step.inverse for step in reversed(steps)]


def selection(workflow: Call, internal: list[str], public: list[str]) -> tuple[str, dict[str, list[str]]]:
    """Return `internal.path`, and the settings that choose the files of each side."""
    folder = globs.common_folder(internal)
    include, hidden = globs.within(folder, internal), list[str]()
    if not include or not public:
        raise NoEquivalent(workflow, "selects no files")
    while include[-1].startswith("!"):
        hidden.insert(0, include.pop()[1:])
    lists = {
        "include": [] if "**" in include and not any(one.startswith("!") for one in include) else include,
        "internal_only": hidden,
        "public_only": globs.complement(public),
    }
    return folder, {key: value for key, value in lists.items() if value}
