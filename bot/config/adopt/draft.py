"""The rule file that `init` is building, with a note on each thing that it met."""

import textwrap
from dataclasses import dataclass
from typing import Any, Literal

import yaml

from bot.config.adopt.reading import Settings
from bot.config.loader.document import MAX_BYTES
from bot.config.rules.inheritance import RuleFiles, build_rules
from bot.config.rules.schema import RULE_FILE, Rules
from bot.model.problems import InvalidFile, Place

_HEADER = """\
# Pullwright's rules. They take effect from the default branch.
# Try them first with `pullwright check` and `pullwright plan --base main --rules .github/pullwright.yaml`.
version: 1
extends: {preset}
"""
_EXAMPLES = """
# Examples. Put their keys into the sections above, if those are there already.

# cla:
#   agreement: NAME              # one that the operator has defined

# review:
#   approvals: 1

# jobs:
#   tests:
#     run: python -m pytest --junitxml="$KOKORO_ARTIFACTS_DIR/sponge_log.xml"
#   tpu-tests:                   # Two steps are the recommended way to test on TPUs:
#     accelerator: v6e-8
#     run: python -m pytest tests/tpu
#     rehearse: true             # each push is rehearsed on CPUs,
#     triggers: [queue]          # and chips are taken only in the merge queue, which needs `land.via`

# land:
#   via: squash                  # or merge, rebase, mirror
#   check: all-gates             # require it in the branch's rules, or the merge button jumps the queue
"""

Outcome = Literal["carried over", "outside check", "left"]


@dataclass(frozen=True)
class ReportEntry:
    """What became of one job or file."""

    place: Place
    outcome: Outcome
    message: str
    details: tuple[str, ...] = ()


def _is_flat(data: Settings) -> bool:
    return not any(isinstance(value, dict | list) or "\n" in str(value) for value in data.values())


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> yaml.ScalarNode:
        return self.represent_scalar("tag:yaml.org,2002:str", data, "|" if "\n" in data else None)

    def represent_dict(self, data: Any) -> yaml.MappingNode:
        return self.represent_mapping("tag:yaml.org,2002:map", data, len(str(data)) <= 80 and _is_flat(data))


_Dumper.add_representer(dict, _Dumper.represent_dict)
_Dumper.add_representer(str, _Dumper.represent_str)


def _as_yaml(settings: Settings) -> str:
    return yaml.dump(
        settings, Dumper=_Dumper, width=110, sort_keys=False, default_flow_style=None, allow_unicode=True
    )


def _merged(base: Settings, more: Settings) -> Settings:
    """Join two parts of a rule file: mappings by key, and lists end to end."""
    merged = dict(base)
    for key, value in more.items():
        if isinstance(value, dict) and key in base:
            value = _merged(base[key], value)
        elif isinstance(value, list) and key in base:
            value = base[key] + [item for item in value if item not in base[key]]
        merged[key] = value
    return merged


class RuleDraft:
    """A rule file that stays valid as settings are added to it."""

    def __init__(self, preset: str) -> None:
        self._preset = preset
        self.settings: Settings = {}
        self.notes: list[ReportEntry] = []
        self.preset_rules = self._rules({})

    def _yaml(self, settings: Settings) -> str:
        sections = (_as_yaml({key: value}) for key, value in settings.items())
        return "\n".join([_HEADER.format(preset=self._preset), *sections])

    def _rules(self, settings: Settings) -> Rules:
        return build_rules(RuleFiles(RULE_FILE, self._yaml(settings).encode()))

    def add(self, more: Settings) -> str | None:
        """Add settings, unless the rule file would then be invalid. Returns what would be wrong."""
        merged = _merged(self.settings, more)
        try:
            self._rules(merged)
        except InvalidFile as invalid:
            return invalid.problems[0].message
        self.settings = merged
        return None

    def note(self, place: Place, outcome: Outcome, message: str, *details: str) -> None:
        self.notes.append(ReportEntry(place, outcome, message, tuple(dict.fromkeys(details))))

    def text(self, report: list[str]) -> str:
        """Return the file. It ends with the report as comments, if there is room for that."""
        rules = self._yaml(self.settings) + _EXAMPLES
        whole = rules + ("\n" + textwrap.indent("\n".join(report), "# ") + "\n" if report else "")
        return whole if len(whole.encode()) <= MAX_BYTES // 2 else rules
