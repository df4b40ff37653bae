"""The file in which set-up keeps the App's keys. Its lines are `NAME=value`, as in any env file."""

from collections.abc import Mapping
from pathlib import Path

from bot.files import atomic_write, sync_folder
from bot.model.spelling import nearest

FILE_NAME = "app.env"
PREFIX = "PULLWRIGHT_"
# Each of these may be given as NAME_FILE instead.
SECRETS = ("PRIVATE_KEY", "WEBHOOK_SECRET", "CLIENT_SECRET", "DATABASE_URL", "STORAGE_URL")
_PLAIN = ("APP_ID", "CLIENT_ID", "GITHUB_API_URL", "PUBLIC_URL", "CONFIG", "MODE", "FEATURES", "ADMINS")
_NAMES = [PREFIX + name for name in (*_PLAIN, *SECRETS, *(f"{name}_FILE" for name in SECRETS))]
# Several times the size of the keys.
_ROOM = 16 * 1024


def _lines(data_dir: Path) -> list[str]:
    try:
        return (data_dir / FILE_NAME).read_text("utf-8-sig", "replace").rstrip().split("\n")
    except (FileNotFoundError, NotADirectoryError):
        return []


def _unknown(name: str) -> str:
    """Describe an unknown setting without quoting its line, which may be part of a key."""
    meant = nearest(PREFIX + name.upper().removeprefix(PREFIX), _NAMES)
    hint = f"did you mean {meant}?" if meant else "other variables belong in the environment"
    return f"names no setting that this file can hold; {hint}"


def read(data_dir: Path) -> dict[str, str]:
    """Read the stored settings, if any. Raises OSError, or a ValueError that names the bad line."""
    values = {}
    for number, line in enumerate(map(str.strip, _lines(data_dir)), 1):
        if not line or line.startswith("#"):
            continue
        name, equals, value = (part.strip() for part in line.partition("="))
        if not (equals and name.isidentifier()) or "\0" in value:
            raise ValueError(f"line {number} is not NAME=value")
        # A misspelt MODE must not leave the bot live.
        if name not in _NAMES:
            raise ValueError(f"line {number} {_unknown(name)}")
        quoted = len(value) > 1 and value[0] == value[-1] and value[0] in "\"'"
        values[name] = value[1:-1] if quoted else value
    return values


def _store(path: Path, content: bytes) -> None:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with atomic_write(path, private=True) as file:
        file.write(content)


def rehearse(data_dir: Path) -> None:
    """Raise the OSError that `write` would, since GitHub hands over the keys only once."""
    probe = data_dir / f".{FILE_NAME}.probe"
    _store(probe, bytes(_ROOM))
    probe.unlink(missing_ok=True)


def write(data_dir: Path, values: Mapping[str, str]) -> None:
    """Set these values atomically, and keep the file's other lines."""
    lines = [line for line in _lines(data_dir) if line.partition("=")[0].strip() not in values]
    for name, value in values.items():
        lines.append(name + "=" + value.strip().replace("\r", "").replace("\n", "\\n"))
    _store(data_dir / FILE_NAME, "\n".join([*lines, ""]).encode())
    sync_folder(data_dir)
