"""`pullwright serve`."""

import asyncio
import os
import signal

import click
import structlog

from bot.cli.output import BadInput, Refused, reporting_bad_files
from bot.cli.settings import app_settings, reporting_store_errors
from bot.config.environment import Settings
from bot.config.mirror import load_mirror
from bot.config.server import ServerConfig
from bot.service.logs import configure_logs
from bot.service.loops import open_service
from bot.web.server import serving


async def _serve(settings: Settings, config: ServerConfig, host: str, port: int) -> None:
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with open_service(settings, config) as service, serving(service, host, port) as bound:
        structlog.get_logger().info("listening", url=f"http://{host}:{bound}", github=settings.api_url)
        await stop.wait()


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, envvar="PORT", show_default=True, show_envvar=True
)
def command(host: str, port: int) -> None:
    """Run the bot.

    Needs PULLWRIGHT_APP_ID, PULLWRIGHT_PRIVATE_KEY_FILE and PULLWRIGHT_WEBHOOK_SECRET.
    """
    settings, config = app_settings(for_webhooks=True)
    if os.environ.get("GAE_INSTANCE") and settings.database_url.startswith("sqlite"):
        raise BadInput(
            "App Engine throws its disks away. Set PULLWRIGHT_DATABASE_URL to a PostgreSQL database."
        )
    with reporting_bad_files():
        for path in config.mirrors.values():
            load_mirror(path)
    configure_logs()
    try:
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        with reporting_store_errors():
            asyncio.run(_serve(settings, config, host, port))
    except OSError as error:
        raise Refused(f"cannot start: {error}") from None
