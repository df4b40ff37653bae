"""Sums up the shadow's observations of one repository, for the terminal and the dashboard."""

from collections import Counter
from dataclasses import dataclass, replace

from sqlalchemy import Connection

from bot.model.modes import EffectiveModes, Feature
from bot.model.shadow import Comparison, Observation, Outcome
from bot.service.controls import mode_store
from bot.service.shadow import store as shadow_store

MAX_CLOSED = 1000


@dataclass(frozen=True)
class AgreementCounts:
    """How many pull requests agree with one feature's shadow, and how many actions it would take."""

    feature: Feature
    agrees: int
    differs: int
    unknown: int
    deeds: int
    """The number of simulated actions. The JSON output uses this name."""

    @property
    def share(self) -> float | None:
        return self.agrees / compared if (compared := self.agrees + self.differs) else None


@dataclass(frozen=True)
class ShadowReport:
    modes: EffectiveModes
    features: tuple[AgreementCounts, ...]
    pulls: tuple[Observation, ...]
    """Those that differ come first, and then the newest."""
    branch: Observation | None
    problem: str
    """What was wrong with the rule file at the last reconcile."""


def outcome_of(comparisons: tuple[Comparison, ...], feature: Feature | None = None) -> Outcome | None:
    """Combine comparisons into one outcome. A single difference makes it `differs`."""
    outcomes = {one.outcome for one in comparisons if feature in (None, one.feature)}
    order: tuple[Outcome, ...] = ("differs", "agrees", "unknown")
    return next((outcome for outcome in order if outcome in outcomes), None)


def _only(seen: Observation, features: tuple[Feature, ...]) -> Observation:
    return replace(
        seen,
        comparisons=tuple(one for one in seen.comparisons if one.feature in features),
        deeds=tuple(one for one in seen.deeds if one.step.feature in features),
        first_steps=(),
    )


def _agreement(feature: Feature, seen: list[Observation]) -> AgreementCounts:
    counts = Counter(outcome_of(one.comparisons, feature) for one in seen)
    actions = sum(action.step.feature == feature for one in seen for action in one.deeds)
    return AgreementCounts(feature, counts["agrees"], counts["differs"], counts["unknown"], actions)


def report(connection: Connection, repo_id: int) -> ShadowReport:
    modes = mode_store.find(connection, repo_id)
    features = modes.features("shadow")
    stored = shadow_store.newest(connection, repo_id, True)
    stored += shadow_store.newest(connection, repo_id, False, MAX_CLOSED)
    seen = [_only(one, features) for one in stored]
    pulls = [one for one in seen if one.number]
    return ShadowReport(
        modes,
        tuple(_agreement(feature, seen) for feature in features),
        tuple(sorted(pulls, key=lambda one: (outcome_of(one.comparisons) != "differs", -one.number))),
        next((one for one in seen if not one.number and one.deeds), None),
        max(pulls, key=lambda one: one.seen_at).problem if pulls else "",
    )
