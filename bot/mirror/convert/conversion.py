"""Converts one workflow, with the workflows that import for it, into the text of a mirror file."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from bot.config.mirror.schema import MirrorConfig, parse_mirror
from bot.mirror.convert import files, globs, workflows
from bot.mirror.convert.calls import Call, ConversionReport, NoEquivalent, evaluate
from bot.mirror.convert.files import TranslatedStep
from bot.mirror.convert.metadata import Metadata
from bot.mirror.convert.steps import Step, flatten
from bot.mirror.convert.workflows import Location, Workflow
from bot.mirror.convert.writing import render
from bot.model.problems import InvalidFile, Place, Problem

_CHANGES_TEXT = ("strip", "replace", "rewrite")


@dataclass(frozen=True)
class Choices:
    """What the command line adds to the Copybara file."""

    workflow: str | None = None
    source_of_truth: Literal["internal", "public"] | None = None
    internal_url: str | None = None
    public_url: str | None = None
    config_root: Path | None = None


@dataclass(frozen=True)
class Conversion:
    problems: tuple[Problem, ...]
    """What cannot be carried over. With any, there is no text."""
    text: str = ""
    notes: tuple[Problem, ...] = ()
    workflows: tuple[str, ...] = ()
    config: MirrorConfig | None = None


class _Converter:
    def __init__(self, workflow: Workflow, choices: Choices, follows: bool) -> None:
        self._workflow, self._choices, self._follows = workflow, choices, follows
        self._call, self._findings = workflow.call, ConversionReport()
        self._steps: list[Step] = []
        self._settings: dict[str, Any] = {"version": 1}

    def _repositories(self) -> None:
        sides = ["internal", "public"][:: -1 if self._follows else 1]
        calls, found = (self._workflow.origin, self._workflow.destination), dict[str, Location]()
        for side, read, call in zip(sides, (workflows.origin, workflows.destination), calls, strict=True):
            with self._findings.collecting():
                found[side] = read(
                    call, getattr(self._choices, f"{side}_url"), f"--{side}-url", self._findings
                )
        for side in ("public", "internal"):
            self._settings[side] = one.settings if (one := found.get(side)) else {}
        self._settings["source_of_truth"] = self._follows and "public"
        if (target := found.get(sides[1])) and target.pull_request is not None:
            self._settings["import_to" if self._follows else "export_to"] = "pull_request"
            self._settings["pull_request"] = target.pull_request
        elif target and self._workflow.goes_to_review:
            if not self._follows:
                why = "opens a review, which only an internal side can have; see --source-of-truth"
                self._findings.problems.append(NoEquivalent(self._workflow.destination, why).problem)
            self._settings["import_to"] = "review"

    def _files(self) -> None:
        findings, settings = self._findings, self._settings
        origin, destination = self._workflow.files(findings)
        internal, public = (destination, origin) if self._follows else (origin, destination)
        folder, lists = files.selection(self._call, internal, public)
        settings["internal"] |= {"path": folder} if folder else {}
        rebaser = files.Rebaser(folder, findings)
        for step in files.inverted(self._steps, findings) if self._follows else self._steps:
            with findings.collecting():
                rebaser.add(step)
        rebaser.widen("", self._call)
        transforms, forbid = rebaser.transforms, list[str]()
        # `forbid` sees only the finished files, but also reads archives, other encodings and messages.
        while not self._follows and transforms and _forbids_everywhere(transforms[-1]):
            forbid.insert(0, transforms.pop().settings["no_match"])
        settings |= {"glob_syntax": "copybara", **lists, "transforms": transforms, "forbid": forbid}
        if not self._follows:
            settings["binary_matches"] = any(one.kind in _CHANGES_TEXT for one in transforms) and "refuse"
            settings |= {"export_submodules": False, "allow_markers": globs.ALL}

    def _metadata(self, authoring: Call, calls: list[Call]) -> None:
        metadata = Metadata(self._workflow.mode == "SQUASH", self._findings)
        with self._findings.collecting():
            metadata.authoring(authoring)
        for call in calls:
            with self._findings.collecting():
                metadata.add(call)
        found = metadata.settings()
        self._settings |= found | {"forbid": self._settings.get("forbid", []) + metadata.forbid}
        tells_merged = self._workflow.origin.kwargs.get("first_parent") is False
        if not (self._follows or tells_merged or metadata.squash.get("changes") == "hide"):
            self._settings["messages"] = found["messages"] | {"merged_commits": False}
        hides = found["messages"] or (found["authors"] and metadata.squash.get("changes") != "hide")
        if self._follows and (hides or metadata.forbid):
            raise NoEquivalent(
                self._call, "changes authors or messages, which `follow` brings in as they are"
            )

    def _import(self, back: Workflow) -> None:
        """Check that a workflow does no more than undo the export, which is what the mirror's imports do."""
        findings, undone = self._findings, [step.inverse for step in self._steps]
        for item in flatten(back.call, back.arguments(findings).transformations, findings):
            if isinstance(item, Step) and item not in undone:
                if item.kind in ("replace", "verify", "copy", "write"):
                    why = "does more than undo the export; an import runs the export's transforms backwards"
                    findings.problems.append(NoEquivalent(item.call, why).problem)
                else:
                    findings.note(
                        item.call, "is left out; an import puts each file where its export comes from"
                    )
            elif isinstance(item, Call) and item.name in ("ctx.find_label", "metadata.verify_match"):
                findings.note(item, "is left out, and stops no import; see `land` in the rule file")
        if "pin" in self._settings["internal"]:
            findings.note(back.call, f"`{back.name}` can import nothing until `branch` replaces `pin`")
        if back.files(findings) != self._workflow.files(findings)[::-1]:
            findings.note(
                back.call, f"`{back.name}` has globs of its own; imports keep to those of the export"
            )
        gates = [
            key for key, value in back.origin.kwargs.items() if value and key.startswith(("req", "review"))
        ]
        if gates:
            findings.note(back.origin, f"has `{'`, `'.join(gates)}`; put that under `land` in the rule file")
        if back.is_sync:
            findings.note(
                back.call, f"`{back.name}` brings in pushes to the public branch; `mirror absorb` does"
            )
        if back.goes_to_review:
            self._settings["import_to"] = "review"

    def _translate(self, imports: list[Workflow]) -> None:
        findings = self._findings
        if not self._workflow.is_sync:
            raise NoEquivalent(self._call, "carries single changes, and no workflow syncs the other way")
        given = self._workflow.arguments(findings)
        items = flatten(self._call, given.transformations, findings)
        self._steps = [item for item in items if isinstance(item, Step)]
        self._repositories()
        self._settings["trailer"] = given.custom_rev_id or given.experimental_custom_rev_id
        if not given.set_rev_id:
            findings.note(self._call, "leaves no trailer to carry on from; start with `mirror adopt`")
        for back in imports:
            with findings.collecting():
                self._import(back)
        with findings.collecting():
            self._files()
        self._metadata(given.authoring, [item for item in items if isinstance(item, Call)])

    def run(self, file: Path, others: list[Workflow]) -> Conversion:
        findings, workflow = self._findings, self._workflow
        imports = [] if self._follows else [other for other in others if other.returns(workflow)]
        with findings.collecting():
            self._translate(imports)
        if findings.problems:
            return Conversion(tuple(sorted(set(findings.problems))))
        names = tuple(one.name for one in (workflow, *imports))
        if rest := [other for other in others if other.name not in names]:
            findings.note(rest[0].call, f"`{'`, `'.join(one.name for one in rest)}`: not part of this mirror")
        notes = sorted(set(findings.notes))
        settings = {key: one for key, one in self._settings.items() if one or key == "export_submodules"}
        title = f"Converted from `{'` and `'.join(names)}` in {file.name}."
        lines = render(self._call, title, settings, notes)
        text = "".join(f"{line}\n" for line, _ in lines)
        try:
            config = parse_mirror(text.encode(), Path("mirror.yaml"))
        except InvalidFile as invalid:
            blamed = ((lines[one.place.line - 1][1], one.message) for one in invalid.problems)
            return Conversion(
                tuple(NoEquivalent(call, f"gives a bad value: {why}").problem for call, why in blamed)
            )
        return Conversion((), text, tuple(notes), names, config)


def _forbids_everywhere(transform: TranslatedStep) -> bool:
    return transform.kind == "verify" and list(transform.settings) == ["no_match"]


def convert(file: Path, choices: Choices) -> Conversion:
    """Translate a Copybara file. Raises InvalidFile if it does not run, or WhichWorkflow."""
    calls = evaluate(file, choices.config_root)
    found = [Workflow(call) for call in calls if call.name == "core.workflow"]
    if not found:
        others = [
            NoEquivalent(call).problem for call in calls if call.name in ("git.mirror", "core.feedback")
        ]
        return Conversion((Problem(Place(str(file)), "there is no core.workflow"), *others))
    workflow = workflows.choose(found, choices.workflow)
    if choices.source_of_truth:
        return _Converter(workflow, choices, choices.source_of_truth == "public").run(file, found)
    if workflow.vendors and not (following := _Converter(workflow, choices, True).run(file, found)).problems:
        return following
    return _Converter(workflow, choices, False).run(file, found)
