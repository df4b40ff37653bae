"""`pullwright work`: what keeps failing, and the replicas that do the work. It needs the database alone."""

import re
from datetime import UTC, datetime

import click

from bot.cli.operator import actor
from bot.cli.output import BadInput, CommandFailed, json_flag, print_json
from bot.cli.settings import existing_database
from bot.service.controls import failing_work
from bot.store import replicas, work_queue
from bot.store.work_queue import Stuck
from bot.text.escape import one_line

_NAME = re.compile(rf"({'|'.join(work_queue.KINDS)})(:[^\s#]+(#[0-9]+)?)?", re.IGNORECASE)


def _fields(one: Stuck) -> dict[str, object]:
    return {
        "name": failing_work.name_of(one),
        "kind": one.key.kind,
        "repo": one.repo,
        "pull": one.key.pull or None,
        "parked": one.parked,
        "failures": one.failures,
        "since": one.since.isoformat(),
        "next_try": one.next_try.isoformat(),
        "error": one.error,
        "delivery": one.cause,
    }


@click.group()
def command() -> None:
    """List and retry work that keeps failing, and list the replicas."""


@command.command("list")
@click.option("--parked", "only_parked", is_flag=True, help="Leave out what has failed only a few times.")
@json_flag
def list_failing(only_parked: bool, as_json: bool) -> None:
    """List work whose last attempt failed, the worst first, and work that is waiting for a git host."""
    with existing_database() as database:
        found = [one for one in database.call(work_queue.failing) if one.parked or not only_parked]
    if as_json:
        print_json([_fields(one) for one in found])
        return
    for one in found:
        state = "parked" if one.parked else "failing" if one.failures else "waiting"
        tries = f", failures: {one.failures}, next try {one.next_try:%F %T}Z" if one.failures else ""
        click.echo(f"{one_line(failing_work.name_of(one))}  {state} since {one.since:%F %T}Z{tries}")
        click.echo(f"  {one_line(one.error)}")
    if not found:
        click.echo("Nothing is parked." if only_parked else "Nothing is failing.", err=True)


@command.command()
@click.argument("names", nargs=-1, metavar="[NAME]...")
@click.option("--all", "everything", is_flag=True, help="Retry all that is failing.")
@json_flag
def retry(names: tuple[str, ...], everything: bool, as_json: bool) -> None:
    """Try failing work again now. A NAME is as `list` gives it, such as pull:acme/widgets#7."""
    if bool(names) == everything:
        raise BadInput("Give either the names of some work or --all.")
    if bad := [name for name in names if not _NAME.fullmatch(name)]:
        raise BadInput(f"`{one_line(bad[0])}` names no work. Write it like pull:acme/widgets#7.")
    try:
        with existing_database() as database:
            retried = database.call(failing_work.retry_named, names, actor(), datetime.now(UTC))
    except failing_work.NotFailing as error:
        name = one_line(str(error))
        raise CommandFailed(f"{name} is not failing; `pullwright work list` shows what is.") from None
    if as_json:
        print_json([_fields(one) for one in retried])
        return
    for one in retried:
        click.echo(f"{one_line(failing_work.name_of(one))} is due again.")
    if not retried:
        click.echo("Nothing is failing.", err=True)


@command.command("replicas")
@json_flag
def list_replicas(as_json: bool) -> None:
    """List the servers that are running on this database."""
    with existing_database() as database:
        found = database.call(replicas.live)
    if as_json:
        print_json(
            [
                vars(one) | {"started_at": one.started_at.isoformat(), "seen_at": one.seen_at.isoformat()}
                for one in found
            ]
        )
        return
    for one in found:
        state = "draining" if one.draining else "running"
        click.echo(f"{one_line(one.name)}  {one.version}  started {one.started_at:%F %T}Z  {state}")
    if not found:
        click.echo("No server is running on this database.", err=True)
