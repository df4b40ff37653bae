"""How far each feature may act on a repository: not at all, only on paper, or for real."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, get_args

Mode = Literal["off", "shadow", "live"]
Feature = Literal[
    "size", "labels", "people", "comments", "commands", "cla", "review",
    "jobs", "landing", "mirror", "stale", "board", "status",
]  # fmt: skip
FEATURES: tuple[Feature, ...] = get_args(Feature)

# What must be live for a feature to be. Each list is complete, so none has to be followed further.
NEEDS: Mapping[Feature, tuple[Feature, ...]] = {
    "cla": ("commands",),
    "review": ("commands",),
    "jobs": ("commands",),
    "landing": ("commands", "cla", "review", "jobs"),
}
WITH_CHECKS: tuple[Feature, ...] = ("cla", "jobs", "landing", "mirror", "status")


def with_needs(features: Iterable[Feature]) -> tuple[Feature, ...]:
    chosen = {one for feature in features for one in (feature, *NEEDS.get(feature, ()))}
    return tuple(feature for feature in FEATURES if feature in chosen)


@dataclass(frozen=True)
class EffectiveModes:
    """The modes in force on one repository. With no arguments, everything is live and always was."""

    held: dict[Feature, Mode] = field(default_factory=dict)
    """The features that are not live."""
    pending: tuple[Feature, ...] = ()
    """Those that the operator has set to live, and that stay in shadow until that is confirmed."""
    went_live: dict[Feature, datetime] = field(default_factory=dict)
    """When each that was once held was last confirmed. Earlier acts do nothing for it."""
    shadow_since: datetime | None = None
    previewed_at: datetime | None = None
    """When the operator last saw what the pending features would write."""
    trial_rules: str = ""
    """The digest of the local rule file that the shadow last followed."""
    set_by: str = ""
    """The replica whose server file this follows."""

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
        return max(installed, self.went_live.get(feature, installed))
