"""`pullwright check`."""

import json
from collections.abc import Callable
from pathlib import Path

import click

from bot.cli.output import extends_option, json_flag, print_json
from bot.model.problems import InvalidFile, Problem

_TELLING_KEYS = {"mirror": ("internal",), "server": ("agreements", "mirrors", "modes", "pools")}


def _loader(kind: str, extended: dict[str, Path]) -> Callable[[Path], object]:
    if kind == "server":
        from bot.config.server.schema import load_server

        return load_server
    if kind == "mirror":
        from bot.config.mirror.schema import load_mirror

        return load_mirror
    from bot.config.rules.inheritance import load_rules

    return lambda path: load_rules(path, extended)


def _likely_kind(invalid: InvalidFile) -> str | None:
    starts = {kind: tuple(f"unknown key `{key}`" for key in keys) for kind, keys in _TELLING_KEYS.items()}
    return next(
        (kind for kind in starts for one in invalid.problems if one.message.startswith(starts[kind])), None
    )


def _print_schema(ctx: click.Context, _param: click.Parameter, wanted: bool) -> None:
    if wanted:
        from bot.config.rules.reference import json_schema

        click.echo(json.dumps(json_schema(), indent=2))
        ctx.exit()


@click.command()
@click.option("--kind", type=click.Choice(["rules", "server", "mirror"]), default="rules", show_default=True)
@extends_option
@click.option("--schema", is_flag=True, is_eager=True, expose_value=False, callback=_print_schema,
              help="Print the rule file's JSON Schema, for editors, and exit.")  # fmt: skip
@json_flag
@click.argument("files", nargs=-1, type=click.Path(path_type=Path))
@click.pass_context
def command(
    ctx: click.Context, kind: str, extended: dict[str, Path], as_json: bool, files: tuple[Path, ...]
) -> None:
    """Validate rule, server or mirror files. Prints FILE:LINE:COLUMN: message for each error.

    With no FILES, it takes .github/pullwright.yaml.
    """
    if not files and kind != "rules":
        raise click.UsageError(f"name the {kind} file")
    from bot.config.rules.schema import RULE_FILE

    load, problems = _loader(kind, extended), list[Problem]()
    for path in files or [Path(RULE_FILE)]:
        try:
            load(path)
            click.echo(f"{path}: valid", err=as_json)
        except InvalidFile as invalid:
            click.echo(str(invalid), err=as_json)
            problems += invalid.problems
            if not files and not path.exists():
                click.echo(
                    "Run this at the top of a checkout. `pullwright init` writes a first file.", err=True
                )
            if kind == "rules" and (likely := _likely_kind(invalid)):
                click.echo(f"If {path} is a {likely} file, add --kind {likely}.", err=True)
    if as_json:
        print_json([{**vars(problem.place), "message": problem.message} for problem in problems])
    ctx.exit(2 if problems else 0)
