"""Completes the commands that a refusal suggests. The engine that words them does not know its own file."""

import re
import shlex
from pathlib import Path

from bot.config.mirror.schema import MirrorConfig

_SHORT_COMMAND = re.compile(r"`mirror ([a-z]+)([^`]*)`")


def runnable(message: str, file: Path, config: MirrorConfig, branch: str) -> str:
    """Spell out each `mirror VERB` so that it runs as printed."""
    where = shlex.join([str(file), *(["--branch", branch] if branch != config.public.branch else [])])
    return _SHORT_COMMAND.sub(lambda short: f"`pullwright mirror {short[1]} {where}{short[2]}`", message)
