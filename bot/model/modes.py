"""The mode of each feature on a repository: off, in shadow (it decides but writes nothing), or live."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

Mode = Literal["off", "shadow", "live"]
Feature = Literal[
    "size", "labels", "people", "comments", "commands", "cla", "review",
    "jobs", "landing", "mirror", "stale", "board", "status",
]  # fmt: skip
FEATURES: tuple[Feature, ...] = get_args(Feature)
# The features that existed when stored modes did not yet list them. Never add to this.
_FIRST_FEATURES: tuple[Feature, ...] = (
    "size", "labels", "people", "comments", "commands", "cla", "review",
    "jobs", "landing", "mirror", "stale", "board", "status",
)  # fmt: skip


@dataclass(frozen=True)
class RepoSurvey:
    """What the last sweep found of a repository with features in shadow. Its whole backlog was queued."""

    swept_rules: str
    """The survey is out of date once the repository's `swept_rules` differ from this."""
    rules: str
    """The identity of the rules that it found."""
    absent_labels: tuple[str, ...] = ()
    """The labels that those rules name and the repository lacks, in lower case."""
    lacking: dict[Feature, tuple[str, ...]] = field(default_factory=dict)
    """The permissions, such as `checks:write`, that the App would need for a feature and does not have."""
    mirror_file: str = ""


@dataclass(frozen=True)
class Confirmation:
    """A `go-live` that the server has yet to compare with the rules on GitHub."""

    features: tuple[Feature, ...]
    rules: str
    """The identity of the rules that were previewed."""


@dataclass(frozen=True)
class EffectiveModes:
    """The modes in force on one repository. With no arguments, everything is live and always was."""

    held: dict[Feature, Mode] = field(default_factory=dict)
    """The features that are not live."""
    pending: tuple[Feature, ...] = ()
    """The features that the operator has set to live, and that stay in shadow until that is confirmed."""
    went_live: dict[Feature, datetime] = field(default_factory=dict)
    """When each feature was last confirmed as live. It ignores commands and reviews from before then."""
    shadow_since: datetime | None = None
    previewed_at: datetime | None = None
    """When the operator last saw what the pending features would write."""
    trial_rules: str = ""
    """The digest of the local rule file that the shadow last followed."""
    set_by: str = ""
    """The replica whose server file this follows."""
    covers: tuple[Feature, ...] = _FIRST_FEATURES
    """The features that existed when this was stored. Once it has been read back, it lists all features."""
    previewed_rules: str = ""
    """The repository's `swept_rules` at `previewed_at`."""
    survey: RepoSurvey | None = None
    confirmation: Confirmation | None = None

    def __post_init__(self) -> None:
        """Treat a feature that is newer than the stored modes as off, so that going live must be confirmed.

        A repository that has always been live in everything needs no confirmation, as if nothing were stored.
        """
        if self.held or self.went_live:
            newer: dict[Feature, Mode] = {one: "off" for one in FEATURES if one not in self.covers}
            object.__setattr__(self, "held", newer | self.held)
        object.__setattr__(self, "covers", FEATURES)

    def mode(self, feature: Feature) -> Mode:
        return self.held.get(feature, "live")

    def is_live(self, feature: Feature) -> bool:
        return feature not in self.held

    def features(self, mode: Mode) -> tuple[Feature, ...]:
        return tuple(feature for feature in FEATURES if self.mode(feature) == mode)

    @property
    def is_off(self) -> bool:
        return self.features("off") == FEATURES

    def since(self, feature: Feature, installed: datetime) -> datetime:
        """Return when the feature last became live, given when the App was `installed`."""
        return max(installed, self.went_live.get(feature, installed))
