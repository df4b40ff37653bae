"""A look at a live pull request from the terminal."""

import asyncio
import tempfile
from dataclasses import replace
from pathlib import Path

from bot.cli.output import CommandFailed
from bot.cli.settings import app_settings, database_exists, reporting_store_errors
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import Settings
from bot.github.errors import GitHubError
from bot.service.app.lifecycle import open_service
from bot.service.pulls.offline import Case
from bot.service.pulls.snapshot import evaluate
from bot.service.shadow import observe as shadow
from bot.service.shadow import store as shadow_store
from bot.store import repos
from bot.store.repos import KnownRepo


async def _case(settings: Settings, config: ServerConfig, name: str, number: int) -> Case:
    async with open_service(settings, config) as service:
        installation = await service.app.installation_of(name)
        repo = await (await service.visit(KnownRepo(0, name, installation, service.now()))).reader.repo()
        known = await service.db.run(repos.find, repo.id) or KnownRepo(
            repo.id, repo.name, installation, service.now()
        )
        visit = await service.visit(known, copy_timelines=False)
        seen = await evaluate(visit, number)
        if (since := seen.standing.shadow_since) and seen.snapshot.pull.state == "open":
            last, memory = await service.db.run(shadow_store.find, known.id, number)
            cast = await shadow.simulate(visit, seen, since, memory if last else None)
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
            raise CommandFailed(str(error)) from None
