"""Lists the server's own files, which no local job may see even if they lie under /usr."""

import os
from contextlib import suppress
from pathlib import Path

from bot.config.mirror.schema import load_mirror
from bot.config.server.schema import ServerConfig
from bot.config.settings.environment import SECRETS
from bot.model.problems import InvalidFile

_OTHERS_KEYS = (
    "GOOGLE_APPLICATION_CREDENTIALS", "GOOGLE_SERVICE_ACCOUNT", "GOOGLE_SERVICE_ACCOUNT_PATH",
    "AWS_WEB_IDENTITY_TOKEN_FILE", "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE",
    "PGPASSFILE", "PGSERVICEFILE", "PGSSLKEY",
)  # fmt: skip


def private_paths(config: ServerConfig) -> list[Path]:
    ours = [f"PULLWRIGHT_{name}" for name in ("CONFIG", *(f"{secret}_FILE" for secret in SECRETS))]
    named = [os.environ.get(name) for name in (*ours, *_OTHERS_KEYS)]
    files = [secret.file for secret in config.secrets.values()]
    files += [endpoint.token.file for endpoint in config.endpoints.values() if endpoint.token]
    files += [pool.kubeconfig for pool in config.pools.values()]
    for path in config.mirrors.values():
        with suppress(InvalidFile):
            mirror = load_mirror(path)
            for side in (mirror.public, mirror.internal):
                files += [side.ssh_key, side.known_hosts, side.token.file if side.token else None]
            files += [mirror.hook_secret.file if mirror.hook_secret else None, Path(mirror.internal.url)]
    database = os.environ.get("PULLWRIGHT_DATABASE_URL", "").partition("sqlite:///")[2]
    others = [database + ending for ending in ("", "-wal") if database]
    others += os.environ.get("KUBECONFIG", "").split(os.pathsep)
    return [Path(path) for path in (*named, *files, *others, *config.mirrors.values()) if path]
