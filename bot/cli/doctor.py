"""`pullwright doctor`."""

import asyncio
import sys
from collections import Counter

import click

from bot.cli.output import BadInput, json_flag, print_json
from bot.cli.settings import operator_settings, server_config
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.service.doctor import Finding, examine, printable
from bot.service.runtime.logs import configure_logs, hide_secrets

_COLOURS = {"problem": "red", "unknown": "magenta", "warning": "yellow", "ok": "green"}


def _settings() -> tuple[Settings | None, list[Finding]]:
    """Read the settings. If the key is bad, read them without it, so that the rest is still checked."""
    found: list[Finding] = []
    for with_key in (True, False):
        try:
            return operator_settings(with_key=with_key), found
        except BadInput as error:
            remedy = (
                "Mend that setting; docs/reference/server.md lists them. What depends on it was not checked."
            )
            found = found or [Finding("settings", "", "problem", error.message, remedy, bad_input=True)]
    return None, found


def _server_file(settings: Settings) -> tuple[ServerConfig | None, Finding]:
    name = str(settings.config or "")
    try:
        config = server_config(settings)
    except BadInput as error:
        remedy = "Mend that, and run this again. Permissions, rules, pools and mirrors were not checked."
        return None, Finding("server-file", name, "problem", error.message, remedy, bad_input=True)
    return config, Finding("server-file", name, "ok", "it is valid" if name else "there is none")


def _show(findings: list[Finding]) -> None:
    for one in findings:
        status = click.style(f"{one.status:8}", fg=_COLOURS[one.status], bold=one.status != "ok")
        click.echo(f"{status} {one.check:12} {one.subject + ': ' if one.subject else ''}{one.message}")
        if one.remedy:
            click.echo(f"{'':21} -> {one.remedy}")
    counts = Counter(str(one.status) for one in findings)
    click.echo("\n" + ", ".join(f"{status}: {counts[status]}" for status in _COLOURS if counts[status]))


@click.command()
@click.option(
    "--repo", "repos", multiple=True, metavar="OWNER/NAME", help="Leave out all other repositories."
)
@click.option(
    "--try-storage", is_flag=True, help="Also write one small object to the storage, and delete it."
)
@json_flag
def command(repos: tuple[str, ...], try_storage: bool, as_json: bool) -> None:
    """Check the credentials, the App's permissions, the database, pools and mirrors. It changes nothing.

    Exit status: 0 all is well, or there are only warnings; 1 a problem, or something could not be found out;
    2 a setting or one of your files is missing or bad.
    """
    if wrong := [name for name in repos if name.count("/") != 1]:
        raise click.BadParameter(f"write {wrong[0]!r} as OWNER/NAME", param_hint="--repo")
    configure_logs()
    settings, found = _settings()
    if settings:
        config, server_file = _server_file(settings)
        hide_secrets(settings, config or ServerConfig(version=1))
        about_settings, *rest = asyncio.run(examine(settings, config, repos, try_storage))
        found = [*(found or [about_settings]), server_file, *rest]
    found = [printable(one) for one in found]
    well = all(one.status in ("ok", "warning") for one in found)
    if as_json:
        keys = ("check", "subject", "status", "message", "remedy")
        print_json({"ok": well, "findings": [{key: getattr(one, key) for key in keys} for one in found]})
    else:
        _show(found)
    sys.exit(0 if well else 2 if any(one.bad_input for one in found) else 1)
