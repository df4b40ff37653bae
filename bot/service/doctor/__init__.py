"""`pullwright doctor`: everything that would keep the bot from working, and how to mend it. It only reads."""

import asyncio
import shlex
import tempfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from bot.config.mirror.schema import MirrorConfig, load_mirror
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.github import inspection
from bot.github.errors import GitHubError
from bot.model.apps import AppProfile
from bot.model.problems import InvalidFile
from bot.service.app.lifecycle import open_service
from bot.service.doctor import app, machine, mirrors, outsiders
from bot.service.doctor.finding import Finding
from bot.service.doctor.repositories import Survey
from bot.service.runtime.logs import redact
from bot.text.escape import one_line

__all__ = ["Finding", "examine", "printable"]


def printable(finding: Finding) -> Finding:
    """Make a finding safe to print, since it may quote other programs' errors and repositories' files."""
    subject, message, remedy = (
        one_line(redact(text), 1000) for text in (finding.subject, finding.message, finding.remedy)
    )
    return replace(finding, subject=subject, message=message, remedy=remedy)


def _settings(settings: Settings) -> Finding:
    if not (missing := settings.missing(for_webhooks=True)):
        return Finding("settings", "", "ok", f"complete, and the default mode is {settings.mode}")
    remedy = (
        "The values are on the App's settings page. If there is no App yet, `pullwright serve` creates one."
    )
    return Finding("settings", "", "problem", f"{', '.join(missing)} must be set", remedy, bad_input=True)


def _admins(settings: Settings, config: ServerConfig) -> list[Finding]:
    if settings.admins or config.admins or not settings.offers_sign_in:
        return []
    remedy = "Put your account's numeric id in PULLWRIGHT_ADMINS; `gh api user --jq .id` prints it."
    return [Finding("sign-in", "", "warning", "nobody is an admin of the dashboard", remedy)]


def _mirror_files(
    config: ServerConfig, only: Collection[str]
) -> tuple[dict[str, MirrorConfig], list[Finding]]:
    loaded, found = {}, []
    for name, path in config.mirrors.items():
        try:
            if not only or name.lower() in only:
                loaded[name.lower()] = load_mirror(path)
        except InvalidFile as invalid:
            remedy = (
                f"Mend it; `pullwright check --kind mirror {shlex.quote(str(path))}` lists every mistake."
            )
            found.append(Finding("mirror", name, "problem", str(invalid), remedy, bad_input=True))
    return loaded, found


async def _installations(survey: Survey, profile: AppProfile) -> list[Finding]:
    try:
        installations = await inspection.installations(survey.service.app.as_app)
        serves = survey.service.app.served.serves_account
        served = [one for one in installations if await serves(one.allowance.account_id)]
    except GitHubError as error:
        return [Finding("installation", "", "unknown", str(error), app.TRY_AGAIN)]
    remedy = f"Install it at {profile.install_url}."
    if not installations:
        return [Finding("installation", "", "problem", "the App is not installed anywhere", remedy)]
    found = [finding for one in served for finding in await survey.installation(one)]
    named = survey.only or {*survey.mirror_files, *survey.notified}
    others = {one.allowance.account.lower(): one for one in installations if one not in served}
    expected = {name.partition("/")[0] for name in survey.only or survey.service.config.named_repos()}
    shown = [one for account, one in others.items() if account in expected or not survey.only]
    found += outsiders.unserved(shown, expected)
    if not served:
        found.append(Finding("installation", "", "problem", "none of its installations is served", remedy))
    found += await outsiders.signing(
        survey.service.config, survey.service.settings, survey.service.agreements, profile, survey.agreements
    )
    absent = {name for name in named if name not in survey.seen and name.partition("/")[0] not in others}
    for name in sorted(absent) if survey.complete else ():
        said = "the App is not installed on it, or it is archived or has another name now"
        found.append(Finding("installation", name, "problem", said, remedy))
    return found


async def _github(
    settings: Settings,
    config: ServerConfig | None,
    mirror_files: dict[str, MirrorConfig],
    only: Collection[str],
) -> tuple[list[Finding], dict[str, bool]]:
    """Run the checks that need GitHub. Also returns `Survey.mirrors_seen`."""
    profile, found = await app.identity(settings) if settings.app_id and settings.private_key else (None, [])
    if not profile:
        said = "without access to GitHub, the webhook, permissions, events and rule files were not checked"
        return [*found, Finding("permission", "", "unknown", said, "Mend what else is found.")], {}
    # The bot's own readers want a service. This one has a database of its own, which nobody else sees.
    with tempfile.TemporaryDirectory(prefix="pullwright-doctor-") as scratch:
        apart = replace(
            settings, data_dir=Path(scratch), database_url=f"sqlite:///{scratch}/empty.db", storage_url=None
        )
        async with open_service(apart, config or ServerConfig(version=1)) as service:
            found += await app.webhook(service.app.as_app, profile, settings)
            if config is None:
                said = "what the App needs is not known without the server file"
                return [*found, Finding("permission", "", "unknown", said, "Mend that file.")], {}
            survey = Survey(service, profile, mirror_files, only)
            return [*found, *await _installations(survey, profile)], survey.mirrors_seen


async def examine(
    settings: Settings, config: ServerConfig | None, repos: Collection[str] = (), try_storage: bool = False
) -> list[Finding]:
    """Run every check, on all repositories or only on `repos`.

    `config` is None if the server file is broken.
    """
    only = {name.lower() for name in repos}
    mirror_files, broken = _mirror_files(config, only) if config else ({}, [])
    found = [_settings(settings), *machine.files(settings), machine.git()]
    found += [
        await asyncio.to_thread(machine.database, settings),
        await machine.storage(settings, try_storage),
    ]
    found += await asyncio.to_thread(list, machine.in_operation(settings))
    found += await asyncio.to_thread(list, machine.going_back(settings, config)) if config else []
    on_github, tried = await _github(settings, config, mirror_files, only)
    found += [*on_github, *broken]
    if config is None:
        return found
    found += _admins(settings, config)
    for name, mirror in mirror_files.items():
        if (mode := config.mode(name, "mirror")) == "off":
            remedy = "To use it, add `mirror` to PULLWRIGHT_FEATURES, or to the server file's `modes`."
            found.append(Finding("mirror", name, "warning", "it has a mirror file, but is off", remedy))
            continue
        file, has_lfs = config.mirror_file(name), tried.get(name, False)
        found.append(
            await asyncio.to_thread(
                mirrors.side, name, file, mirror, "internal", mode == "live", has_lfs=has_lfs
            )
        )
        if name not in tried:
            said = "it was not tried, as the App cannot see the repository"
            found.append(
                Finding("mirror", f"{name}, public side", "unknown", said, "Mend what else is found.")
            )
    return [*found, *machine.chat_webhooks(config), *await machine.pools(settings, config)]
