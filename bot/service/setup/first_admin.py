"""Making an App's creator an admin. Set-up hands them a key, which they redeem once they are signed in."""

import hashlib
import hmac
import time
from collections.abc import Callable
from pathlib import Path

from bot.config.settings import env_file
from bot.config.settings.environment import PREFIX, Settings
from bot.model.controls import AuditEntry
from bot.model.people import Account
from bot.service.runtime.context import Clock
from bot.store import audit
from bot.store.database import Database

KEY_SECONDS = 24 * 3600


def _file(data_dir: Path, key: str) -> Path:
    return data_dir / f"first-admin-{hashlib.sha256(key.encode(errors='replace')).hexdigest()}"


def key_for(session: str) -> str:
    """Derive the key from the set-up session's secret, so that its browser can be given the link again."""
    return hmac.new(session.encode(errors="replace"), b"first admin", "sha256").hexdigest()


def invite(data_dir: Path, install_url: str, session: str) -> str:
    """Make the key that lets its bearer become an admin.

    It is kept on disk, so that it survives a restart if the public address does not work yet.
    """
    key = key_for(session)
    _file(data_dir, key).touch(0o600)
    _file(data_dir, key).write_text(install_url)
    return key


def is_open(data_dir: Path, key: str) -> bool:
    """Whether this key exists, is unused and has not expired."""
    try:
        return time.time() < _file(data_dir, key).stat().st_mtime + KEY_SECONDS
    except OSError:
        return False


async def redeem(
    db: Database,
    settings: Settings,
    clock: Clock,
    key: str,
    account: Account,
    add_admin: Callable[[int], None],
) -> str:
    """Make this account an admin, and use up the key. `add_admin` tells the running server.

    Returns the URL at which the App is installed. Raises OSError if the keys' file cannot be written.
    """
    file, admins = _file(settings.data_dir, key), tuple(dict.fromkeys((*settings.admins, account.id)))
    install_url = file.read_text()
    env_file.write(settings.data_dir, {f"{PREFIX}ADMINS": ",".join(map(str, admins))})
    file.unlink()
    add_admin(account.id)
    entry = AuditEntry(clock(), "admin", account.login, detail="by set-up's link", actor_id=account.id)
    await db.run(audit.add, entry)
    return install_url
