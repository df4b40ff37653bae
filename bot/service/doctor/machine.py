"""The checks that need no GitHub: files, git, the database, storage and pools."""

import asyncio
import os
import re
import shlex
import stat
import subprocess
from collections.abc import Iterator

from bot.config.rules.features import WITH_CHECKS
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.jobs.artifacts.objects import BadStorage, open_storage
from bot.jobs.request import Outage
from bot.model.modes import EffectiveModes
from bot.service.controls import mode_store, pauses
from bot.service.doctor import pools as doctor_pools
from bot.service.doctor.finding import Finding
from bot.service.notifications.senders import NotSent, webhook_url
from bot.service.runs.loop import UNSHARED
from bot.store import replicas, repos, revision
from bot.store.database import StoreError
from bot.text import shadow

OLDEST_GIT = (2, 39)


def files(settings: Settings) -> Iterator[Finding]:
    for file in settings.secret_files:
        try:
            mode = stat.S_IMODE(file.stat().st_mode)
        except OSError as error:
            yield Finding(
                "key-file", str(file), "unknown", str(error.strerror), "Run this as the server's user."
            )
            continue
        if mode & 0o077:
            # Kubernetes makes a mounted secret readable by the pod's group.
            yield Finding(
                "key-file",
                str(file),
                "problem" if mode & 0o007 else "warning",
                f"{'every user' if mode & 0o007 else 'its group'} has access to it (mode {mode:o})",
                f"Run `chmod 600 {shlex.quote(str(file))}`. If others may have read it, replace the secret.",
            )
        else:
            yield Finding("key-file", str(file), "ok", "only its owner can read it")
    folder = settings.data_dir
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK):
        yield Finding(
            "data-folder", str(folder), "ok", "it can be written" if nearest == folder else "it can be made"
        )
    else:
        remedy = "Give it to the server's user, or set PULLWRIGHT_DATA_DIR."
        yield Finding("data-folder", str(folder), "problem", f"{nearest} is not a writable folder", remedy)


def git() -> Finding:
    remedy = "Install git {}.{} or newer.".format(*OLDEST_GIT)
    try:
        said = subprocess.run(["git", "--version"], capture_output=True, timeout=30, check=False).stdout
    except (OSError, subprocess.TimeoutExpired) as error:
        return Finding("git", "", "problem", f"it does not run: {error}", remedy)
    if not (version := re.search(rb"(\d+)\.(\d+)[.\d]*", said)):
        return Finding("git", "", "unknown", "it does not give its version", remedy)
    if (int(version[1]), int(version[2])) < OLDEST_GIT:
        return Finding("git", "", "problem", f"version {version[0].decode()} is too old", remedy)
    return Finding("git", "", "ok", f"version {version[0].decode()}")


def database(settings: Settings) -> Finding:
    kind = "SQLite" if settings.database_url.startswith("sqlite") else "PostgreSQL"
    try:
        age, found = revision.age(settings.database_url)
    except StoreError as error:
        remedy = "Check PULLWRIGHT_DATABASE_URL, and that the database is up and lets this user in."
        return Finding("database", "", "problem", str(error), remedy)
    if age == "newer":
        said = f"a newer Pullwright wrote it (revision {found})"
        return Finding("database", kind, "problem", said, "Upgrade Pullwright, or restore an older backup.")
    if age == "older":
        said = f"it has the tables of an earlier release (revision {found})"
        return Finding("database", kind, "warning", said, "Take a backup. The next start updates them.")
    said = (
        f"it is at revision {found}, the current one" if found else "it has no tables yet; `serve` makes them"
    )
    return Finding("database", kind, "ok", said)


def in_operation(settings: Settings) -> Iterator[Finding]:
    """Report what the database shows about the running bot."""
    try:
        if revision.age(settings.database_url)[0] != "current":
            return
        stops = revision.peek(settings.database_url, pauses.read)
        stored = revision.peek(settings.database_url, mode_store.every) or {}
        names = revision.peek(settings.database_url, repos.names) or {}
        live = len(revision.peek(settings.database_url, replicas.live) or ())
    except StoreError:
        return  # The database's own finding says so.
    if live > 1 and not settings.storage_url:
        yield Finding(
            "storage", "", "problem", UNSHARED, "Set PULLWRIGHT_STORAGE_URL; see docs/operating/replicas.md."
        )
    for pause in stops.all if stops else ():
        said = f"`{pause.target.part}` is paused since {pause.since:%F %T}Z by {pause.actor}: {pause.reason}"
        name = pause.target.pool or names.get(pause.target.repo_id, "")
        command = shlex.join(["pullwright", "resume", pause.target.part, name or "--all"])
        yield Finding("pause", name, "warning", said, f"`{command}` ends it.")
    if waiting := [names[id] for id, effective in stored.items() if effective.pending and id in names]:
        said = f"on {len(waiting)} of the repositories, features that are set to live are still in shadow"
        which = '"*"' if waiting[1:] else waiting[0]
        remedy = f"Run `pullwright shadow preview {which}`, then `pullwright shadow go-live {which}`."
        yield Finding("mode", "", "warning", said, remedy)


def going_back(settings: Settings, config: ServerConfig) -> Iterator[Finding]:
    """Warn of the features that would stop being live at the next start."""
    try:
        if revision.age(settings.database_url)[0] != "current":
            return
        known = revision.peek(settings.database_url, repos.active) or ()
        stored = revision.peek(settings.database_url, mode_store.every) or {}
    except StoreError:
        return
    for repo in (one for one in known if one.swept_rules is not None):
        before = stored.get(repo.id, EffectiveModes()).features("live")
        after = [one for one in before if config.mode(repo.name, one) == "live"]
        if warnings := shadow.going_back(before, after, WITH_CHECKS):
            leaving = shadow.named([one for one in before if one not in after])
            said = f"no longer live from the next start: {leaving}"
            yield Finding("mode", repo.name, "warning", said, " ".join(warnings))


def chat_webhooks(config: ServerConfig) -> Iterator[Finding]:
    for name, destination in config.notifications.items():
        if not destination.webhook:
            continue
        try:
            webhook_url(destination)
        except NotSent as error:
            yield Finding("notification", name, "problem", str(error), "Put the chat webhook's URL there.")
        else:
            yield Finding("notification", name, "ok", "its URL is set; `pullwright notify test` tries it")


def _from_obstacle(check: str, subject: str, obstacle: doctor_pools.Obstacle | None, fine: str) -> Finding:
    if obstacle:
        return Finding(check, subject, "problem", obstacle.what, obstacle.remedy)
    return Finding(check, subject, "ok", fine)


def _read_storage(url: str) -> None:
    """Try both a lookup and a listing: only one shows a missing folder, only the other a missing bucket."""
    store = open_storage(url)
    store.find("checks/none")
    list(store.under("checks"))


async def storage(settings: Settings, try_writing: bool) -> Finding:
    if not (url := settings.storage_url):
        return Finding("storage", "", "ok", "logs and artifacts stay in the data folder")
    if try_writing:
        return _from_obstacle(
            "storage", "", await doctor_pools.check_storage(url), "it can be written and read"
        )
    try:
        await asyncio.to_thread(_read_storage, url)
    except (BadStorage, Outage) as error:
        remedy = "Check PULLWRIGHT_STORAGE_URL, that the bucket or folder exists, and the bot's right to it."
        return Finding("storage", "", "problem", str(error), remedy)
    return Finding("storage", "", "ok", "it can be listed; --try-storage also tries a write")


async def pools(settings: Settings, config: ServerConfig) -> list[Finding]:
    found = await doctor_pools.check_pools(config, settings.public_url)
    return [_from_obstacle("pool", name, obstacle, "it can be reached") for name, obstacle in found.items()]
