"""The tests' stage, for use outside pytest."""

import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from bot.demo.github import LocalGitHub
from tests.support.stage import Clock, Stage


@asynccontextmanager
async def staged():
    clock = Clock()
    with tempfile.TemporaryDirectory() as folder:
        async with LocalGitHub(Path(folder, "github"), clock) as github:
            stage = Stage(github, clock, Path(folder))
            try:
                yield stage
            finally:
                await stage.stop()
