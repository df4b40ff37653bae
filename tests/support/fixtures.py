"""Fixtures for every folder of tests."""

import pytest

from bot.demo.github import LocalGitHub
from tests.support import schemas
from tests.support.stage import Clock, Stage


@pytest.fixture
async def stage(request, tmp_path):
    """Afterwards, all that passed between the bot and GitHub is held to GitHub's schemas."""
    clock = Clock()
    async with LocalGitHub(tmp_path / "github", clock, **getattr(request, "param", {})) as github:
        stage = Stage(github, clock, tmp_path)
        try:
            yield stage
        finally:
            await stage.stop()
        if schemas.available():
            schemas.assert_conforms(github)
