"""`pullwright runs`: the operator's view of the queue. It needs the database, but not GitHub."""

import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from bot.cli.operator import actor
from bot.cli.output import CommandFailed, json_flag, print_json
from bot.cli.settings import existing_database
from bot.model.refs import StartOutcome
from bot.model.runs import Run
from bot.policy.branches.manual import BadStart, parsed_inputs
from bot.service.controls import pauses
from bot.service.runs import admin as run_admin
from bot.service.runs import starts
from bot.service.runs import store as run_store
from bot.store import replicas, repos
from bot.store.database import Database
from bot.text.escape import one_line
from bot.text.scheduling import REASONS, hours

ids_argument = click.argument("ids", metavar="RUN...", nargs=-1, required=True)


def _row(run: Run, repo: str) -> dict[str, Any]:
    request, booking, result = run.request, run.booking, run.result
    wait = booking.wait if run.state == "queued" else None
    times = {"created_at": run.created_at, "ended_at": run.ended_at}
    return {
        "id": request.id,
        "repo": repo,
        "pull": run.pull,
        "trigger": "bisect" if request.bisect else request.trigger,
        "ref": None if run.pull else request.place,
        "trusted": request.trusted,
        "queued_pulls": [number for number, _ in request.heads],
        "job": request.job,
        "parent": request.part and request.part.parent,
        "shard": request.part and request.part.shard,
        "attempt": request.part and request.part.attempt,
        "commit": request.commit,
        "author": request.author and request.author.login,
        "author_id": request.author and request.author.id,
        "accelerator": request.accelerator,
        "pool": booking.pool,
        "chips": booking.chips,
        "state": run.state,
        "rehearsing": run.state == "running" and not run.is_rehearsed,
        "position": wait and wait.position,
        "waits_for": wait and wait.reason,
        "prioritised": booking.prioritised_at is not None,
        "cancelled": run.cancelled,
        "conclusion": result and result.conclusion,
        "interruptions": result and result.interruptions,
        "chip_hours": result and result.chip_hours,
        "reused": result.reused.run_id if result and result.reused else None,
        **{name: at and at.isoformat(timespec="seconds") for name, at in times.items()},
    }


def _state(run: Run, row: dict[str, Any]) -> str:
    if run.result and run.result.skipped:
        return "skipped"
    if row["conclusion"]:
        return f"{row['conclusion']}, {'reused' if row['reused'] else hours(row['chip_hours'])}"
    state = "stopping" if row["cancelled"] else "rehearsing" if row["rehearsing"] else row["state"]
    if state == "queued" and run.is_admitted:
        state = "admitted, waiting for its machines"
    parts = (
        state,
        row["prioritised"] and "prioritised",
        row["position"] and f"position {row['position']}",
        REASONS.get(row["waits_for"]),
    )
    return ", ".join(filter(None, parts))


def _show(action: Callable[[Database], Sequence[Run]], as_json: bool) -> None:
    try:
        with existing_database() as database:
            found, names = action(database), database.call(repos.names)
    except (run_admin.NoSuchRun, run_admin.NoSuchRepo) as error:
        raise CommandFailed(str(error)) from None
    rows = [_row(run, names.get(run.repo_id, "")) for run in found]
    if as_json:
        print_json(rows)
        return
    if not rows:
        click.echo("No such runs. PULLWRIGHT_DATA_DIR or _DATABASE_URL says where to look.", err=True)
        return
    table = [("RUN", "FOR", "JOB", "AUTHOR", "ON", "POOL", "STATE")]
    for run, row in zip(found, rows, strict=True):
        where = row["repo"] + (f"#{row['pull']}" if row["pull"] else f" {row['trigger']}")
        where += f" {one_line(row['ref'])}" if run.request.ref else ""
        who, pool = row["author"] or "-", row["pool"] or "-"
        table.append(
            (row["id"][:12], where, one_line(run.title), who, row["accelerator"], pool, _state(run, row))
        )
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        click.echo("  ".join(map(str.ljust, line, widths)).rstrip())


@click.group()
def command() -> None:
    """Start, list, cancel and prioritise runs. RUN is an id from `runs list`, or its first 6 characters."""


@command.command("list")
@click.option("--repo", metavar="OWNER/NAME", help="Only this repository's.")
@click.option(
    "--ended",
    type=click.IntRange(0, 100_000),
    default=0,
    metavar="N",
    help="Also the newest N that have ended.",
)
@json_flag
def list_runs(repo: str | None, ended: int, as_json: bool) -> None:
    """List the runs under way, and then those that wait, in each pool's order."""
    _show(lambda database: database.call(run_admin.list_runs, repo, ended), as_json)


def _outcome(database: Database, id: str, seconds: float) -> StartOutcome | None:
    """Wait for a server to take a request up. None if none does in time, or none is running."""
    end = time.monotonic() + seconds
    while (outcome := database.call(starts.outcome_of, id)) is None:
        if time.monotonic() >= end or not database.call(replicas.count):
            break
        time.sleep(0.1)
    return outcome


@command.command()
@click.argument("repo", metavar="OWNER/NAME")
@click.argument("job")
@click.option(
    "--ref", default="", help="A branch, a tag or a full commit id. By default, the default branch."
)
@click.option("--input", "inputs", multiple=True, metavar="KEY=VALUE", help="Set one of the job's inputs.")
@click.option(
    "--wait",
    type=click.FloatRange(0, 3600),
    default=10,
    metavar="SECONDS",
    help="How long to wait for a running server to find the commit and queue the runs. By default, 10.",
)
@json_flag
def start(repo: str, job: str, ref: str, inputs: tuple[str, ...], wait: float, as_json: bool) -> None:
    """Start a job that has the trigger `manual` or a `schedule`, with the jobs that it needs."""
    with existing_database() as database:
        if (known := database.call(repos.named, repo)) is None:
            raise CommandFailed(f"Pullwright knows no repository called {one_line(repo)}")
        try:
            asked = starts.Asked(job, ref, parsed_inputs(inputs))
            stored = database.call(starts.add, known, asked, actor(), datetime.now(UTC))
        except (BadStart, starts.CannotStart) as error:
            raise CommandFailed(one_line(str(error), 1000)) from None
        is_paused = database.call(pauses.read).stopping(known.id) is not None
        outcome = _outcome(database, stored.id, 0 if is_paused else wait)
    if outcome is None:
        until = "the repository is resumed" if is_paused else "a server takes it up"
        click.echo(f"Requested. It starts when {until}; `pullwright audit` then says how it went.", err=True)
        if as_json:
            print_json([])
        return
    if outcome.refusal:
        raise CommandFailed(one_line(outcome.refusal, 1000))
    if not outcome.trusted:
        click.echo(
            "The rules do not trust this ref, so it runs without secrets, identity or caches.", err=True
        )
    _show(lambda database: list(database.call(run_store.by_id, outcome.runs).values()), as_json)


@command.command()
@ids_argument
@click.option("--reason", default="", help="Shown in the check, so in public.")
@json_flag
def cancel(ids: tuple[str, ...], reason: str, as_json: bool) -> None:
    """Stop runs. They stay cancelled until someone asks for them again."""
    # It loads the whole merge queue, which the other commands should not wait for.
    from bot.service.queue import cancelling

    now = datetime.now(UTC)
    _show(lambda database: database.call(cancelling.cancel_runs, ids, reason, now, actor()), as_json)


@command.command()
@ids_argument
@click.option("--undo", is_flag=True, help="Take the priority away again.")
@json_flag
def prioritise(ids: tuple[str, ...], undo: bool, as_json: bool) -> None:
    """Put runs first in line, and past any budget. Nothing that is under way is stopped for them."""
    at = None if undo else datetime.now(UTC)
    _show(lambda database: database.call(run_admin.prioritise, ids, at, actor()), as_json)


command.add_command(
    click.Command(
        "prioritize", callback=prioritise.callback, params=prioritise.params, help="The same as `prioritise`."
    )
)
