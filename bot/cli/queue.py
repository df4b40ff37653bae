"""`pullwright queue`: the merge queues. It needs the database, but not GitHub."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import click

from bot.cli.operator import reporting_unknown_names
from bot.cli.output import json_flag, print_json
from bot.cli.settings import existing_database
from bot.service.queue import views
from bot.service.queue.views import QueueView, ShownCandidate
from bot.text.escape import one_line
from bot.text.phrases import count, plain
from bot.text.queue import members as text
from bot.text.queue import places as words
from bot.text.scheduling import hours
from bot.text.timeline import run_state


def _time(at: datetime | None) -> str | None:
    return at.isoformat(timespec="seconds") if at else None


def _candidate(one: ShownCandidate) -> dict[str, Any]:
    runs = [
        {
            "id": run.id or None,
            "url": run.url or None,
            "job": run.job,
            "state": run.run.state,
            "conclusion": run.run.result and run.run.result.conclusion,
        }
        for run in one.runs
    ]
    return {
        "pulls": one.numbers,
        "base_commit": one.base,
        "tree": one.tree,
        "purpose": one.purpose,
        "state": one.state,
        "chip_hours": one.chip_hours,
        "runs": runs,
    }


def _as_json(repo: str, queue: QueueView) -> dict[str, Any]:
    record, numbers = queue.record, [one.number for one in queue.line]
    members = [
        {
            "pull": one.number,
            "place": one.place,
            "ahead": numbers[: one.place - 1],
            "state": one.state,
            "reason": one.reason or None,
            "joined_at": None if one.in_shadow else _time(one.joined_at),
            "lands_at": _time(one.lands_at),
        }
        for one in queue.line
    ]
    put_out = [
        {
            "pull": one.removal.number,
            "at": _time(one.at),
            "reason": one.reason,
            "run": one.removal.run_id or None,
            "tests": one.removal.tests,
        }
        for one in queue.put_out
    ]
    return {
        "repo": repo,
        "base": record.base,
        "shadow": record.in_shadow,
        "tip": record.tip,
        "base_state": record.base_state.state,
        "trouble": text.trouble(record) or None,
        "members": members,
        "candidates": [_candidate(one) for one in queue.candidates],
        "put_out": put_out,
        "last_7_days": {"landed": queue.landed, "chip_hours": queue.chip_hours},
    }


def _lines(repo: str, queue: QueueView) -> Iterator[str]:
    record = queue.record
    past = f"In {count(views.RECENT.days, 'day')}: {queue.landed:,} landed, {hours(queue.chip_hours)}."
    yield f"{repo} {one_line(record.base)}: {len(queue.line):,} in line. " + (
        words.IN_SHADOW if record.in_shadow else past
    )
    if trouble := text.trouble(record):
        yield f"  {one_line(trouble, 1000)}"
    for one in queue.line:
        reason = f". {one_line(one.reason, 600)}" if one.reason else ""
        yield f"  #{one.number}: {plain(words.in_words(one), 600)}{reason}"
    for shown in queue.candidates:
        members = "".join(f" + #{number}" for number in shown.numbers)
        yield f"  Candidate {shown.base[:7]}{members} ({words.PURPOSES[shown.purpose]}): {shown.state}"
        for run in shown.runs:
            yield f"    {run.id[:12] or 'outside check'} {one_line(run.job)}: {run_state(run.run)[0].lower()}"
    for out in queue.put_out:
        yield f"  #{out.removal.number} was removed: {one_line(out.reason, 600)}"


@click.group()
def command() -> None:
    """Show the merge queues. For the runs that wait for a pool, see `runs list`."""


@command.command("list")
@click.option("--repo", metavar="OWNER/NAME", help="Only this repository's.")
@json_flag
def list_queues(repo: str | None, as_json: bool) -> None:
    """List each queue's members, candidates and reasons, the longest queue first."""
    with existing_database() as database, reporting_unknown_names():
        found = database.call(views.listing, repo, datetime.now(UTC))
    if as_json:
        print_json([_as_json(*one) for one in found])
    elif found:
        click.echo("\n\n".join("\n".join(_lines(*one)) for one in found))
    else:
        click.echo("No merge queue yet. A branch has one once a pull request has queued for it.", err=True)
