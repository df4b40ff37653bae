"""The operator's settings and database, with their mistakes turned into messages."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from bot.cli.output import BadInput, CommandFailed, reporting_bad_files
from bot.config.server.schema import ServerConfig, load_server
from bot.config.settings import secret_manager
from bot.config.settings.environment import BadSetting, Settings, read_settings
from bot.store.database import Database, StoreError


def operator_settings(*, with_key: bool) -> Settings:
    try:
        # Into the environment, where the `env` secrets of the server and mirror files are read too.
        os.environ.update(secret_manager.fetched(os.environ))
        return read_settings(os.environ, with_key=with_key)
    except BadSetting as error:
        raise BadInput(str(error)) from None


def server_config(settings: Settings) -> ServerConfig:
    """Load the server file, and apply the settings' mode to the repositories that it does not name."""
    with reporting_bad_files():
        config = load_server(settings.config)
    if settings.mode == "live" and settings.features is None:
        return config
    config = config.with_default_mode(settings.mode, settings.features)
    # The features bring their other needs with them, and the file's own entries were checked as it loaded.
    for repo in config.mirrors:
        if config.mode(repo, "landing") == "live" and config.mode(repo, "mirror") != "live":
            raise BadInput(
                f"PULLWRIGHT_FEATURES has `landing` but not `mirror`, and {repo} has a mirror file. "
                "Add `mirror`, or give that repository an entry in the server file's `modes`."
            )
    return config


def require_app(settings: Settings, *, for_webhooks: bool) -> None:
    if missing := settings.missing(for_webhooks=for_webhooks):
        said = f"Set {', '.join(missing)}. The values come from the GitHub App's settings page."
        raise BadInput(said if settings.has_credentials else f"{said} `pullwright serve` can create an App.")


def app_settings(*, for_webhooks: bool) -> tuple[Settings, ServerConfig]:
    settings = operator_settings(with_key=True)
    require_app(settings, for_webhooks=for_webhooks)
    return settings, server_config(settings)


def database_exists(settings: Settings) -> bool:
    path = settings.database_url.removeprefix("sqlite:///")
    return path == settings.database_url or Path(path).exists()


@contextmanager
def reporting_store_errors() -> Iterator[None]:
    try:
        yield
    except StoreError as error:
        raise CommandFailed(str(error)) from None


@contextmanager
def existing_database() -> Iterator[Database]:
    """Open the database. If there is none, open an empty one in memory, so that reading creates nothing."""
    settings = operator_settings(with_key=False)
    url = settings.database_url if database_exists(settings) else "sqlite:///:memory:"
    with reporting_store_errors(), closing(Database.open(url)) as database:
        yield database
