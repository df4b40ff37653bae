"""A look at a live pull request from the terminal."""

import asyncio
import tempfile
from dataclasses import replace
from pathlib import Path

from bot.cli.output import Refused
from bot.cli.settings import app_settings, database_exists, reporting_store_errors
from bot.config.environment import Settings
from bot.config.server import ServerConfig
from bot.github.errors import GitHubError
from bot.service import shadow
from bot.service.look import look
from bot.service.loops import open_service
from bot.service.offline import Case
from bot.store import observations, repos
from bot.store.repos import KnownRepo


async def _case(settings: Settings, config: ServerConfig, name: str, number: int) -> Case:
    async with open_service(settings, config) as service:
        installation = await service.app.installation_of(name)
        repo = await (await service.visit(KnownRepo(0, name, installation, service.now()))).reader.repo()
        known = await service.db.run(repos.find, repo.id) or KnownRepo(
            repo.id, repo.name, installation, service.now()
        )
        visit = await service.visit(known, copy_timelines=False)
        seen = await look(visit, number)
        if (since := seen.standing.shadow_since) and seen.snapshot.pull.state == "open":
            last, memory = await service.db.run(observations.find, known.id, number)
            cast = await shadow.cast(visit, seen, since, memory if last else None)
            return Case(cast.snapshot, cast.book.files_in_force)
        return Case(seen.snapshot, seen.book.files_in_force)


def live_case(name: str, number: int) -> Case:
    """With no database at hand there are no grants, runs or signatures, as on a new installation."""
    settings, config = app_settings(for_webhooks=False)
    with tempfile.TemporaryDirectory() as scratch, reporting_store_errors():
        if not database_exists(settings):
            settings = replace(settings, data_dir=Path(scratch), database_url=f"sqlite:///{scratch}/empty.db")
        try:
            return asyncio.run(_case(settings, config, name, number))
        except GitHubError as error:
            raise Refused(str(error)) from None
