"""`pullwright shadow`: what the bot would have done, what it would do first, and going live."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import click

from bot.cli.operator import actor
from bot.cli.output import CommandFailed, json_flag, print_json
from bot.cli.settings import existing_database
from bot.config.loader.patterns import name_matches
from bot.model.modes import FEATURES, EffectiveModes
from bot.model.shadow import Observation, PlannedAction
from bot.service.controls import mode_store
from bot.service.shadow import go_live
from bot.service.shadow.go_live import NotReady, Preview
from bot.service.shadow.report import ShadowReport, outcome_of, report
from bot.store import repos
from bot.store.database import Database
from bot.store.repos import KnownRepo
from bot.text import shadow as text
from bot.text.escape import one_line
from bot.text.phrases import count

MAX_SHOWN = 30


@click.group()
def command() -> None:
    """Compare the bot in shadow with what happened, and go live.

    REPO is owner/name, in which * is any text. These commands read the server's database, not GitHub.
    """


def _matching(db: Database, pattern: str) -> list[KnownRepo]:
    """Find the repositories that fit a pattern. A wildcard skips those in which everything is live."""
    known = [one for one in db.call(repos.active) if name_matches([pattern.lower()], one.name.lower())]
    if not known and pattern != "*":
        raise CommandFailed(
            f"The server knows no repository that fits {pattern!r}. Is the App installed on it?"
        )
    if "*" in pattern:
        not_live = {id for id, modes in db.call(mode_store.every).items() if modes.held}
        known = [one for one in known if one.id in not_live]
    return sorted(known, key=lambda one: one.name.lower())


def _echo(blocks: list[Iterator[str]]) -> None:
    shown = ["\n".join(lines) for lines in blocks]
    click.echo("\n\n".join(shown) or "No repository is in shadow.")


def _modes_json(known: KnownRepo, modes: EffectiveModes) -> dict[str, Any]:
    return {
        "repo": known.name,
        "modes": {feature: modes.mode(feature) for feature in FEATURES},
        "pending": modes.pending,
        "shadow_since": modes.shadow_since and modes.shadow_since.isoformat(),
    }


def _observation_json(seen: Observation) -> dict[str, Any]:
    return {
        "number": seen.number or None,
        "title": seen.title,
        "state": seen.state,
        "head": seen.head,
        "seen_at": seen.seen_at.isoformat(),
        "comparisons": [asdict(one) for one in seen.comparisons],
        "would_have": [{"at": action.at.isoformat(), **asdict(action.step)} for action in seen.deeds],
    }


def _report_json(known: KnownRepo, found: ShadowReport) -> dict[str, Any]:
    return _modes_json(known, found.modes) | {
        "problem": found.problem or None,
        "features": [asdict(one) | {"agreement": one.share} for one in found.features],
        "pulls": [_observation_json(one) for one in found.pulls],
        "branch": found.branch and _observation_json(found.branch),
    }


def _observation_lines(seen: Observation, everything: bool) -> Iterator[str]:
    yield f"{text.where(seen.number)}: {one_line(seen.title, 70)}" + f" ({seen.state})" * bool(seen.number)
    for one in seen.comparisons:
        if everything or one.outcome == "differs":
            words = one_line(f"{one.subject}: the bot says {one.would}; GitHub shows {one.happened}", 300)
            yield f"  {one.outcome:9}{words}"
    yield from (f"  {'would':9}{text.step(action.step)}" for action in seen.deeds if everything)


def _report_lines(known: KnownRepo, found: ShadowReport, everything: bool) -> Iterator[str]:
    yield f"{known.name}\n{text.modes(found.modes)}"
    if found.modes.pending:
        yield text.pending(known.name, found.modes)
    if found.problem:
        yield f"The rule file is broken: {one_line(found.problem, 400)}"
    if not found.features:
        return
    yield f"\n{'feature':10}{'agreement':>10}{'agree':>7}{'differ':>8}{'unknown':>9}{'would have acted':>18}"
    for one in found.features:
        share = text.share(one.share)
        yield f"{one.feature:10}{share:>10}{one.agrees:7}{one.differs:8}{one.unknown:9}{one.deeds:18}"
    differing = [one for one in found.pulls if outcome_of(one.comparisons) == "differs"]
    yield f"\n{count(len(found.pulls), 'pull request')} seen, {len(differing):,} with a difference."
    for seen in [*found.pulls, *filter(None, [found.branch])] if everything else differing[:MAX_SHOWN]:
        yield from _observation_lines(seen, everything)
    if found.pulls and not everything:
        yield "With --all: every comparison, and all that the bot would have done."


@command.command("report")
@click.argument("repo", default="*")
@click.option("--all", "everything", is_flag=True, help="Show all, and not only the newest differences.")
@json_flag
def _report(repo: str, everything: bool, as_json: bool) -> None:
    """Show what the bot would have done beside what happened."""
    with existing_database() as db:
        reports = [(known, db.call(report, known.id)) for known in _matching(db, repo)]
    if as_json:
        print_json([_report_json(*pair) for pair in reports])
    else:
        _echo([_report_lines(*pair, everything) for pair in reports])


def _steps_json(steps: dict[int, list[PlannedAction]]) -> list[dict[str, Any]]:
    return [{"number": number or None, **asdict(step)} for number, some in steps.items() for step in some]


def _preview_json(known: KnownRepo, shown: Preview) -> dict[str, Any]:
    return _modes_json(known, shown.modes) | {
        "features": shown.features,
        "seen": shown.seen,
        "unseen": shown.unseen,
        "new_labels": shown.new_labels,
        "lacking_permissions": shown.lacking,
        "steps": _steps_json(shown.steps),
        "left_behind": _steps_json(shown.left_behind),
    }


def _preview_lines(known: KnownRepo, shown: Preview, partial: bool) -> Iterator[str]:
    if not shown.features:
        yield f"{known.name}\n{text.modes(shown.modes)} {text.HOW_TO_GO_LIVE}"
        return
    yield f"{known.name}: if {text.named(shown.features)} went live now, the bot would" + (
        "" if shown.steps else " write nothing." if shown.unseen == 0 else " write nothing that is known yet."
    )
    for number, steps in shown.steps.items():
        yield f"{text.where(number)}:"
        yield from (f"  {text.step(step)}" for step in steps)
    totals = text.totals(step for steps in shown.steps.values() for step in steps)
    yield f"\nIn all, for {count(shown.seen, 'open pull request')}: {totals}."
    if shown.new_labels:
        yield text.new_labels(shown.new_labels)
    if shown.left_behind:
        yield f"\n{text.LEFT_BEHIND}"
    for number, steps in shown.left_behind.items():
        yield f"  {text.where(number)}: {text.given(steps)}"
    if shown.mirror_file:
        yield text.mirror(shown.mirror_file)
    yield from text.caveats({*shown.modes.features("live"), *shown.features})
    if shown.unseen != 0:
        yield text.incomplete(shown.unseen)
    if shown.lacking:
        yield text.lacking(known.name, shown.lacking)
    elif not shown.modes.pending:
        yield text.HOW_TO_GO_LIVE
    elif shown.unseen == 0 or partial:
        yield f"To go live, run `pullwright shadow go-live {known.name}` within a day."
    else:
        yield "Preview again later, or accept an incomplete preview with --partial."


@command.command("preview")
@click.argument("repo")
@click.option("--partial", is_flag=True, help="Allow going live though some pull requests are not covered.")
@json_flag
def _preview(repo: str, partial: bool, as_json: bool) -> None:
    """Show the writes that going live would make to the open pull requests."""
    with existing_database() as db:
        previews = [(known, db.call(go_live.preview, known)) for known in _matching(db, repo)]
        if as_json:
            print_json([_preview_json(*pair) for pair in previews])
        else:
            _echo([_preview_lines(*pair, partial) for pair in previews])
        for known, shown in previews:
            if shown.modes.pending and (shown.unseen == 0 or partial):
                db.call(go_live.note_seen, known.id, shown, datetime.now(UTC))
            if shown.features and (shown.lacking or shown.unseen is None):
                db.call(go_live.look_again, known.id)


@command.command("go-live")
@click.argument("repo")
@json_flag
def _go_live(repo: str, as_json: bool) -> None:
    """Confirm, after a preview, the features that the server's settings have set to live."""
    done, refusals = [], []
    with existing_database() as db:
        for known in _matching(db, repo):
            try:
                if features := db.call(go_live.confirm, known, actor(), datetime.now(UTC)):
                    done.append((known.name, features))
                    for caveat in text.caveats(db.call(mode_store.find, known.id).features("live")):
                        click.echo(f"{known.name}: {caveat}", err=True)
                elif "*" not in repo and db.call(mode_store.find, known.id).held:
                    refusals.append(f"Nothing in {known.name} waits to go live. {text.HOW_TO_GO_LIVE}")
            except NotReady as refusal:
                refusals.append(str(refusal))
                db.call(go_live.look_again, known.id)
    if as_json:
        print_json([{"repo": name, "features": features} for name, features in done])
    elif done or not refusals:
        click.echo("\n".join(text.went_live(*pair) for pair in done) or "Nothing waits to go live.")
    if refusals:
        raise CommandFailed("\n".join(refusals))
