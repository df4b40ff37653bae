"""Finds what `.ci/install` puts in the tools folder, and skips a test whose program is missing."""

import os
import shutil
from pathlib import Path

import pytest

from tests.support import quick

TOOLS = Path(os.environ.get("PULLWRIGHT_TEST_TOOLS") or Path.home() / ".cache" / "pullwright-tools")
# Servers, browsers and the like, which `make test` leaves to `make test ALL=1`.
_SLOW_TO_START = (
    "chromium",
    "copybara",
    "gitea",
    "kubernetes",
    "minio",
    "newest-jax",
    "openssh",
    "postgresql",
)


def skip_if_slow_to_start(name):
    if name in _SLOW_TO_START and quick.CHOSEN:
        pytest.skip(f"starts {name}; `make test ALL=1` runs it")


def program(name, environment=None):
    """The path of a program on PATH or in the named conda environment of the tools folder."""
    skip_if_slow_to_start(environment or name)
    found = (environment and shutil.which(name, path=TOOLS / environment / "bin")) or shutil.which(name)
    return Path(found) if found else pytest.skip(f"needs {name}; .ci/install installs it")


def tool_file(relative):
    skip_if_slow_to_start(relative.partition("/")[0])
    path = TOOLS / relative
    return path if path.exists() else pytest.skip(f"needs {relative}; .ci/install fetches it")
