"""The server file's `modes`: for each repository and feature, `off`, `shadow` or `live`."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from bot.config.loader.document import Steps, read_bytes
from bot.config.loader.fields import LocalPath, RepoPattern
from bot.config.loader.patterns import name_matches
from bot.config.loader.validation import Section, did_you_mean
from bot.config.rules.features import SPECS, with_needs
from bot.config.rules.inheritance import NeedsFile, RuleFiles, build_rules
from bot.model.modes import FEATURES, Feature, Mode
from bot.model.problems import InvalidFile


def _known_features(value: Any) -> Any:
    for name in value if isinstance(value, dict) else ():
        if name not in FEATURES:
            raise ValueError(f"`{name}` is not a feature; {did_you_mean(str(name), FEATURES)}")
    return value


class RepoModes(Section):
    mode: Mode
    """The mode of every feature that `features` does not name."""
    features: Annotated[dict[Feature, Mode], BeforeValidator(_known_features)] = Field(default_factory=dict)
    rules: LocalPath | None = None
    """A rule file that the features in shadow follow instead of the repository's. Live ones never do."""

    def of(self, feature: Feature) -> Mode:
        return self.features.get(feature, self.mode)

    def rule_files(self) -> RuleFiles | None:
        """Read the shadow's rule file, each time, so that edits need no restart. A missing file is empty."""
        if self.rules is None:
            return None
        try:
            return RuleFiles(self.rules.name, read_bytes(self.rules))
        except InvalidFile:
            return RuleFiles(f"{self.rules.name} (cannot be read)", b"")


def _spelled_out(value: Any) -> Any:
    return {"mode": value} if isinstance(value, str) else value


Modes = dict[
    RepoPattern, Annotated[RepoModes, BeforeValidator(_spelled_out, json_schema_input_type=Mode | RepoModes)]
]
_ALL_LIVE = RepoModes.model_construct(mode="live")


def _pattern_for(modes: Mapping[str, RepoModes], repo: str) -> str | None:
    return next((pattern for pattern in modes if name_matches([pattern.lower()], repo.lower())), None)


def entry_for(modes: Mapping[str, RepoModes], repo: str) -> RepoModes:
    """Return the first entry that matches. Entries are never merged, so each can be validated alone."""
    pattern = _pattern_for(modes, repo)
    return _ALL_LIVE if pattern is None else modes[pattern]


def with_default(modes: Modes, mode: Mode, features: Collection[Feature] | None = None) -> Modes:
    """Add a `*` entry that gives `mode` to these features and those they need, and turns the rest off."""
    chosen = FEATURES if features is None else with_needs(features)
    default = RepoModes(mode=mode, features={name: "off" for name in FEATURES if name not in chosen})
    return modes if "*" in modes else modes | {"*": default}


def _rule_file_problems(entry: RepoModes) -> Iterator[str]:
    if entry.rules is None:
        return
    try:
        build_rules(RuleFiles(str(entry.rules), read_bytes(entry.rules)))
    except NeedsFile:
        return  # It extends a file on GitHub. The report says so if that one is broken.
    except InvalidFile as invalid:
        yield from (f"in the rule file: {problem}" for problem in invalid.problems)


def _unmet(feature: Feature, needs: Mapping[Feature, Mode]) -> str:
    states = " and ".join(
        f"`{name}` is {'off' if mode == 'off' else 'in shadow'}" for name, mode in needs.items()
    )
    harm = "it could land what the rules would stop" if feature == "landing" else "nobody could steer it"
    return (
        f"`{feature}` cannot be live while {states}: {harm}. "
        f"Set {'that' if len(needs) == 1 else 'those'} to live, or `{feature}` to shadow"
    )


def problems(modes: Mapping[str, RepoModes], mirrored: Collection[str]) -> Iterator[tuple[Steps, str]]:
    """Find unreachable entries, live features whose needs are not live, and broken rule files.

    `mirrored` lists the repositories that have a mirror file.
    """
    for pattern, entry in modes.items():
        steps = ("modes", pattern)
        if (first := _pattern_for(modes, pattern)) != pattern:
            yield steps, f"`{pattern}` is never used, as `{first}` fits first; move it above that"
        has_mirror = any(_pattern_for(modes, repo) == pattern for repo in mirrored)
        for feature in FEATURES:
            needs = SPECS[feature].needs
            needs += ("mirror",) if feature == "landing" and has_mirror else ()
            unmet = {name: entry.of(name) for name in needs if entry.of(name) != "live"}
            if unmet and entry.of(feature) == "live":
                yield (*steps, "features", feature), _unmet(feature, unmet)
        for message in _rule_file_problems(entry):
            yield (*steps, "rules"), message
