"""Finds what `.ci/install` puts in the tools folder, and skips a test whose program is missing."""

import os
import shutil
from pathlib import Path

import pytest

TOOLS = Path(os.environ.get("PULLWRIGHT_TEST_TOOLS") or Path.home() / ".cache" / "pullwright-tools")


def program(name, environment=None):
    """The path of a program on PATH or in the named conda environment of the tools folder."""
    found = (environment and shutil.which(name, path=TOOLS / environment / "bin")) or shutil.which(name)
    return Path(found) if found else pytest.skip(f"needs {name}; .ci/install installs it")


def tool_file(relative):
    path = TOOLS / relative
    return path if path.exists() else pytest.skip(f"needs {relative}; .ci/install fetches it")
