"""The operator's settings and database, with their mistakes turned into messages."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bot.cli.output import BadInput, Refused, reporting_bad_files
from bot.config.environment import BadSetting, Settings, read_settings
from bot.config.server import ServerConfig, load_server
from bot.store.database import Database, StoreError


def operator_settings(*, with_key: bool) -> Settings:
    try:
        return read_settings(os.environ, with_key=with_key)
    except BadSetting as error:
        raise BadInput(str(error)) from None


def app_settings(*, for_webhooks: bool) -> tuple[Settings, ServerConfig]:
    settings = operator_settings(with_key=True)
    if missing := settings.missing(for_webhooks=for_webhooks):
        raise BadInput(f"Set {', '.join(missing)}. The values come from the GitHub App's settings page.")
    with reporting_bad_files():
        return settings, load_server(settings.config)


def database_exists(settings: Settings) -> bool:
    path = settings.database_url.removeprefix("sqlite:///")
    return path == settings.database_url or Path(path).exists()


@contextmanager
def reporting_store_errors() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise Refused(str(error)) from None


@contextmanager
def existing_database() -> Iterator[Database]:
    """Where there is no database yet, an empty one in memory stands in, so that reading creates nothing."""
    settings = operator_settings(with_key=False)
    url = settings.database_url if database_exists(settings) else "sqlite:///:memory:"
    with reporting_store_errors(), closing(Database.open(url)) as database:
        yield database
