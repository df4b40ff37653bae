"""Who is at the terminal, for the audit trail."""

import getpass
import os


def actor() -> str:
    """The prefix keeps a local account's name from passing for a GitHub login."""
    try:
        return f"terminal:{os.environ.get('SUDO_USER') or getpass.getuser()}"
    except (KeyError, OSError):
        return f"terminal:{os.getuid()}"
