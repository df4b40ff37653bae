"""The part of `pullwright plan` that reads from GitHub. It is slow to import, so it is kept apart."""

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
from bot.service.shadow.live_case import read_case


async def _case(settings: Settings, config: ServerConfig, name: str, number: int) -> Case:
    async with open_service(settings, config) as service:
        return await read_case(
            service.db, service.app, service.contexts, service.sources, service.now, name, number
        )


def live_case(name: str, number: int) -> Case:
    """Read a pull request as the App. Without a database, it has no grants, runs or signatures."""
    settings, config = app_settings(for_webhooks=False)
    with tempfile.TemporaryDirectory() as scratch, reporting_store_errors():
        if not database_exists(settings):
            settings = replace(settings, data_dir=Path(scratch), database_url=f"sqlite:///{scratch}/empty.db")
        try:
            return asyncio.run(_case(settings, config, name, number))
        except GitHubError as error:
            raise CommandFailed(str(error)) from None
