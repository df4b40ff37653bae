"""`pullwright mirror convert`: writes a mirror file from a Copybara configuration."""

import shlex
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from bot.cli.output import BadInput, CommandFailed, json_flag, print_json, reporting_bad_files


def _write(output: Path, text: str, force: bool) -> None:
    try:
        if not force and output.exists() and output.read_bytes() != text.encode():
            raise CommandFailed(f"{output} exists; add --force to replace it")
        output.write_text(text, "utf-8")
    except OSError as error:
        raise CommandFailed(f"cannot write {output}: {error.strerror}") from None


@click.command("convert")
@click.argument("sky_file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "-o",
    "--output",
    required=True,
    type=click.Path(dir_okay=False, path_type=Path),
    help="The mirror file to write.",
)
@click.option("--workflow", metavar="NAME", help="Which workflow. Default: `default`, or the only one.")
@click.option(
    "--source-of-truth",
    type=click.Choice(["internal", "public"]),
    help="Which side the workflow's origin is. Default: public if it fills one folder from a repository.",
)
@click.option("--internal-url", metavar="URL", help="Replaces the internal repository's address.")
@click.option("--public-url", metavar="URL", help="Replaces the public repository's address.")
@click.option(
    "--config-root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The tree that `load` may read. Default: the checkout, or else the file's folder.",
)
@click.option("--force", is_flag=True, help="Replace the mirror file if it exists.")
@json_flag
def command(sky_file: Path, output: Path, force: bool, as_json: bool, **choices: Any) -> None:
    """Write a mirror file from a copy.bara.sky, or name what cannot be carried over."""
    # Imported here, so that the other mirror commands do not pay for it.
    from bot.mirror.convert.conversion import Choices, convert
    from bot.mirror.convert.workflows import NO_REPOSITORY, WhichWorkflow
    from bot.text.phrases import count

    if not find_spec("starlark"):
        raise CommandFailed("install Pullwright with its `convert` extra, or run: pip install starlark-pyo3")
    try:
        with reporting_bad_files():
            result = convert(sky_file, Choices(**choices))
    except WhichWorkflow as error:
        raise BadInput(f"{sky_file}: {error}") from None
    if not result.problems:
        _write(output, result.text, force)
    for problem in result.problems:
        click.echo(f"{problem.place}: {problem.message}", err=True)
    if as_json:
        lists = {"problems": result.problems, "notes": result.notes}
        found = {key: [{**asdict(one.place), "message": one.message} for one in lists[key]] for key in lists}
        print_json({"ok": not result.problems, "workflows": result.workflows, **found})
    if result.config is None:
        raise CommandFailed(
            f"{count(len(result.problems), 'thing')} cannot be carried over; nothing was written"
        )
    for note in result.notes:
        click.echo(f"{note.place}: note: {note.message}", err=as_json)
    side = result.config.source_of_truth
    other = "internal" if side == "public" else "public"
    lines = [
        f"Wrote {output} from `{'` and `'.join(result.workflows)}`.",
        f"The workflow's origin is taken as the {side} side; if it is not, add --source-of-truth {other}.",
    ]
    if result.config.public.url != NO_REPOSITORY:
        lines += ["Add credentials, let Copybara catch up, and prove the file against the public branch:"]
        lines += [f"  pullwright mirror verify {shlex.quote(str(output))}"]
    else:
        lines += ["Add credentials, and compare Copybara's folder with the one that this writes:"]
        lines += [f"  pullwright mirror export {shlex.quote(str(output))} --to-folder DIR"]
    click.echo("\n".join(lines), err=as_json)
