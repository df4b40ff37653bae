"""Takes features from shadow to live: previews their first writes, and stores the operator's confirmation."""

from dataclasses import dataclass, replace
from datetime import datetime, timedelta

import structlog
from sqlalchemy import Connection

from bot.model.branch import BRANCH_NUMBER
from bot.model.controls import AuditEntry
from bot.model.modes import Confirmation, EffectiveModes, Feature, RepoSurvey
from bot.model.shadow import PlannedAction
from bot.service.controls import mode_store, modes
from bot.service.pulls import records
from bot.service.pulls import store as pull_store
from bot.service.runtime.context import RepoContext
from bot.service.runtime.rules import Rulebook
from bot.service.shadow import store as shadow_store
from bot.store import audit, repos, work_queue
from bot.store.repos import KnownRepo
from bot.text import shadow as text

log = structlog.get_logger()
PREVIEW_LASTS = timedelta(hours=24)


class NotReady(Exception):
    """The repository cannot go live yet. The message says what to do first."""


@dataclass(frozen=True)
class Preview:
    """What going live would do. Actions are keyed by pull request, with 0 for the default branch."""

    modes: EffectiveModes
    features: tuple[Feature, ...]
    """The features that are set to live, or if there are none, all that are in shadow."""
    steps: dict[int, list[PlannedAction]]
    left_behind: dict[int, list[PlannedAction]]
    seen: int
    unseen: int | None
    """Open pull requests that the shadow has yet to observe under today's rules. None until both are read."""
    swept_rules: str
    new_labels: tuple[str, ...]
    """The labels that the repository lacks, and that would be created."""
    lacking: tuple[str, ...]
    """The permissions that the App needs for these features, and does not have."""
    mirror_file: str
    """The file of a mirror that would go live, whose pushes are not previewed."""


def _swept_rules(connection: Connection, repo_id: int) -> str:
    known = repos.find(connection, repo_id)
    return (known and known.swept_rules) or ""


def _current_survey(effective: EffectiveModes, swept_rules: str) -> RepoSurvey | None:
    return effective.survey if effective.survey and effective.survey.swept_rules == swept_rules else None


def _lacking(survey: RepoSurvey | None, features: tuple[Feature, ...]) -> tuple[str, ...]:
    return tuple(sorted({need for one in features for need in survey.lacking.get(one, ())})) if survey else ()


def preview(connection: Connection, known: KnownRepo) -> Preview:
    """Work out what going live would do, from the observations that were made under today's rules."""
    effective, swept_rules = mode_store.find(connection, known.id), _swept_rules(connection, known.id)
    features = effective.pending or effective.features("shadow")
    survey = _current_survey(effective, swept_rules)
    stored = sorted(shadow_store.newest(connection, known.id, True), key=lambda one: one.number)
    covered = [
        one for one in stored if survey and one.rules == survey.rules and set(features) <= set(one.previewed)
    ]
    observed = {one.number for one in covered}
    numbers = observed - {BRANCH_NUMBER}
    queued, kinds = shadow_store.awaited(connection, known.id)
    awaits_branch = "jobs" in features and "branch" in kinds and BRANCH_NUMBER not in observed
    # A push that is still to be looked at may have changed the rules.
    listed = survey and "pushed" not in kinds and not awaits_branch

    def chosen(steps: tuple[PlannedAction, ...]) -> list[PlannedAction]:
        return [step for step in steps if step.feature in features]

    first = {one.number: steps for one in covered if (steps := chosen(one.first_steps))}
    added = {step.subject for steps in first.values() for step in steps if step.kind == "add label"}
    return Preview(
        effective,
        features,
        first,
        {one.number: steps for one in covered if (steps := chosen(one.left_behind))},
        len(numbers),
        len({*pull_store.held_open(connection, known.id), *queued} - numbers) if listed else None,
        swept_rules,
        tuple(sorted(name for name in added if survey and name.lower() in survey.absent_labels)),
        _lacking(effective.survey, features),
        effective.survey.mirror_file if effective.survey and "mirror" in features else "",
    )


def note_seen(connection: Connection, repo_id: int, shown: Preview, now: datetime) -> None:
    """Record that the operator has seen the preview of the pending features."""
    if (effective := mode_store.lock(connection, repo_id)).pending and effective.pending == shown.features:
        mode_store.put(
            connection, repo_id, replace(effective, previewed_at=now, previewed_rules=shown.swept_rules)
        )


def look_again(connection: Connection, repo_id: int) -> None:
    """Have the server read the repository's rules, backlog and permissions now, and not at its next sweep."""
    work_queue.make_due(connection, work_queue.Key("sweep", repo_id))


def _check_ready(connection: Connection, known: KnownRepo, stored: EffectiveModes, now: datetime) -> None:
    again = f"Run `pullwright shadow preview {known.name}`"
    if lacking := _lacking(stored.survey, stored.pending):
        raise NotReady(text.lacking(known.name, lacking))
    if stored.previewed_at is None or now - stored.previewed_at > PREVIEW_LASTS:
        raise NotReady(f"Nobody has seen a full preview for {known.name} in the last day. {again} first.")
    if stored.previewed_rules != _swept_rules(connection, known.id):
        raise NotReady(f"The rules of {known.name} are not those that were previewed. {again} again.")
    if _current_survey(stored, stored.previewed_rules) is None:
        raise NotReady(
            f"The server has yet to read the App's permissions on {known.name}. "
            "If it is running and not paused, try again in a moment."
        )
    if "pushed" in shadow_store.awaited(connection, known.id)[1]:
        raise NotReady(
            f"The server has yet to see whether a push to {known.name} changed its rules. "
            "If it is running and not paused, try again in a moment."
        )


def confirm(connection: Connection, known: KnownRepo, actor: str, now: datetime) -> tuple[Feature, ...]:
    """Take all pending features live together, since some need the others, and return them."""
    if not (before := mode_store.lock(connection, known.id)).pending:
        return ()
    _check_ready(connection, known, before, now)
    survey = _current_survey(before, before.previewed_rules)
    # The terminal's clock may be behind the server's, and GitHub's times are whole seconds.
    latest = max([now, *(one.seen_at for one in shadow_store.newest(connection, known.id, True, 1))])
    moment = latest.replace(microsecond=0) + timedelta(seconds=1)
    held = {feature: mode for feature, mode in before.held.items() if feature not in before.pending}
    after = replace(
        before,
        held=held,
        pending=(),
        went_live=before.went_live | dict.fromkeys(before.pending, moment),
        shadow_since=before.shadow_since if "shadow" in held.values() else None,
        previewed_at=None,
        survey=None,
        confirmation=Confirmation(before.pending, survey.rules) if survey else None,
    )
    # Going live stops nothing, so no run needs cancelling.
    modes.change(
        connection, known.id, before, after, [shadow_store.after_mode_change, records.after_mode_change]
    )
    work_queue.make_due(connection, work_queue.Key("land", known.id))
    audit.add(connection, AuditEntry(now, "go-live", actor, known.id, detail=", ".join(before.pending)))
    return before.pending


def _compare_rules(
    connection: Connection, repo_id: int, asked: Confirmation, rules: str, now: datetime
) -> bool:
    """Settle a confirmation, given the rules that are in force. Return whether its features are live."""
    before = mode_store.lock(connection, repo_id)
    if before.confirmation != asked:
        return all(map(before.is_live, asked.features))
    after = replace(before, confirmation=None)
    if rules != asked.rules:
        back = tuple(one for one in asked.features if before.is_live(one))
        since = before.shadow_since or now.replace(microsecond=0)
        after = replace(
            after, held=before.held | dict.fromkeys(back, "shadow"), pending=back, shadow_since=since
        )
        audit.add(connection, AuditEntry(now, "mode", "", repo_id, subject="shadow", detail=text.LAPSED))
        log.warning(text.LAPSED, repo_id=repo_id)
    modes.change(connection, repo_id, before, after, [shadow_store.after_mode_change])
    return rules == asked.rules


async def hold_to_preview(context: RepoContext, effective: EffectiveModes, rulebook: Rulebook) -> None:
    """Go back to shadow, and raise NotLive, if the first rules read after `go-live` were not previewed.

    The terminal cannot know of a push whose webhook is late or lost.
    """
    if (asked := effective.confirmation) and not await context.db.run(
        _compare_rules, context.known.id, asked, rulebook.identity, context.now()
    ):
        raise modes.NotLive(text.LAPSED)
