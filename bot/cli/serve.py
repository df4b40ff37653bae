"""`pullwright serve`."""

import asyncio
import errno
import gc
import os
import signal
from collections.abc import Coroutine
from contextlib import AsyncExitStack

import click
import structlog

from bot.cli.output import BadInput, CommandFailed, reporting_bad_files
from bot.cli.settings import (
    app_settings,
    operator_settings,
    reporting_store_errors,
    require_app,
    server_config,
)
from bot.config.mirror.schema import load_mirror
from bot.config.server.schema import ServerConfig, load_server
from bot.config.settings import env_file
from bot.config.settings.environment import Settings
from bot.git import processes
from bot.jobs.artifacts.objects import BadStorage, open_storage
from bot.service.app.lifecycle import open_service
from bot.service.runtime.logs import configure_logs, hide_secrets
from bot.store.database import Database
from bot.web.server import serving
from bot.web.setup.create_app import SetUp, offering

# The variables by which a host shows that its disk does not outlive the process.
_THROWAWAY_DISKS = {
    "GAE_INSTANCE": "App Engine throws its disks away.",
    "K_SERVICE": "Cloud Run and Knative throw their disks away.",
    "PULLWRIGHT_THROWAWAY_DISK": "This host throws its disk away.",
}
_ON_THIS_MACHINE = {"": "127.0.0.1", "0.0.0.0": "127.0.0.1", "::": "::1"}
_INVITATION = """Pullwright has no GitHub App yet: there are no keys in {folder}.
To create one, open this link. It works once, for an hour.

    {link}

For an App that exists, set PULLWRIGHT_APP_ID, PULLWRIGHT_PRIVATE_KEY_FILE and PULLWRIGHT_WEBHOOK_SECRET."""


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


async def _first_of(*steps: Coroutine[None, None, object]) -> None:
    tasks = [asyncio.create_task(step) for step in steps]
    await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    for task in tasks:
        task.cancel()


async def _serve(settings: Settings, config: ServerConfig, host: str, port: int) -> None:
    stop, setup = asyncio.Event(), None
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with AsyncExitStack() as setting_up:
        if not settings.has_credentials:
            # A database that will not open is better found now than once the App exists.
            (await asyncio.to_thread(Database.open, settings.database_url)).close()
            mode_is_set = bool(os.environ.get("PULLWRIGHT_MODE", "").strip())
            setup = SetUp(settings, load_server(settings.config), mode_is_set)
            site, port = await setting_up.enter_async_context(offering(setup, host, port))
            link = setup.link(_url(_ON_THIS_MACHINE.get(host, host), port))
            click.echo(_INVITATION.format(folder=settings.data_dir, link=link))
            await _first_of(setup.stored.wait(), stop.wait())
            if stop.is_set():
                return
            settings, config = app_settings(for_webhooks=True)
            hide_secrets(settings, config)
        async with open_service(settings, config) as service:
            if setup:
                await site.stop()
            async with serving(service, host, port) as bound:
                structlog.get_logger().info(
                    "listening", url=_url(host, bound), github=settings.api_url, mode=settings.mode
                )
                # Start-up's objects stay for good, so garbage collection need not visit them.
                gc.freeze()
                if setup:
                    setup.started.set_result(True)
                    await setting_up.aclose()
                await stop.wait()
                # A second signal cuts the drain short.
                stop.clear()
                await _first_of(service.replica.drain(), stop.wait())


def _run(serve: Coroutine[None, None, None]) -> None:
    """Run the server, and end its child programs before the event loop closes and waits for their threads."""
    with processes.supervised() as end_programs, asyncio.Runner() as runner:
        try:
            runner.run(serve)
        finally:
            end_programs()


def _refuse_throwaway_disk(settings: Settings) -> None:
    if not (host := next((said for name, said in _THROWAWAY_DISKS.items() if os.environ.get(name)), None)):
        return
    if not settings.has_credentials:
        missing = ", ".join(settings.missing(for_webhooks=True))
        raise BadInput(
            f"{host} Set-up would lose the App's keys, so it is not offered here. Run it on another machine, "
            f"and copy its {env_file.FILE_NAME} into your secrets. Set {missing}."
        )
    if settings.database_url.startswith("sqlite"):
        raise BadInput(f"{host} Set PULLWRIGHT_DATABASE_URL to a PostgreSQL database.")


def _check_files(settings: Settings, config: ServerConfig) -> None:
    with reporting_bad_files():
        for path in config.mirrors.values():
            load_mirror(path)
    try:
        if settings.storage_url:
            open_storage(settings.storage_url)
    except BadStorage as error:
        raise BadInput(str(error)) from None


def _prepare_folder(settings: Settings) -> None:
    if not settings.data_dir.is_dir():
        settings.data_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        # By default it lies in the working folder, which may well be a checkout.
        (settings.data_dir / ".gitignore").write_text("*\n")
    if not settings.has_credentials:
        env_file.rehearse(settings.data_dir)


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=8080, envvar="PORT", show_default=True, show_envvar=True
)
def command(host: str, port: int) -> None:
    """Run the bot.

    With no credentials, it prints a link to a page that creates the GitHub App. For an App that exists, set
    PULLWRIGHT_APP_ID, PULLWRIGHT_PRIVATE_KEY_FILE and PULLWRIGHT_WEBHOOK_SECRET.
    """
    settings = operator_settings(with_key=True)
    if settings.has_credentials:
        require_app(settings, for_webhooks=True)
    _refuse_throwaway_disk(settings)
    config = server_config(settings)
    _check_files(settings, config)
    configure_logs()
    hide_secrets(settings, config)
    try:
        _prepare_folder(settings)
        with reporting_store_errors():
            _run(_serve(settings, config, host, port))
    except OSError as error:
        hint = ". Choose another with --port." if error.errno == errno.EADDRINUSE else ""
        raise CommandFailed(f"cannot start: {error}{hint}") from None
