"""What the operator's commands share: who is running them, and the error for an unknown name."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager

from bot.cli.output import BadInput
from bot.service.controls.targets import UnknownName


def actor() -> str:
    """Name the local user for the audit trail, with a prefix that no GitHub login can have."""
    try:
        return f"terminal:{os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):
        return f"terminal:{os.getuid()}"


@contextmanager
def reporting_unknown_names() -> Iterator[None]:
    try:
        yield
    except UnknownName as error:
        raise BadInput(str(error)) from None
