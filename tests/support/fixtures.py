"""Fixtures for every folder of tests."""

import pytest

from bot.service.webhooks import bursts
from tests.support import schemas
from tests.support.direct_pushes import DirectGitHub
from tests.support.stage import Clock, Stage


@pytest.fixture
async def stage(request, tmp_path, monkeypatch):
    """Afterwards, all that passed between the bot and GitHub is held to GitHub's schemas."""
    # Tests act faster than people, and each act would be taken for part of a burst.
    monkeypatch.setattr(bursts, "QUIET_SECONDS", 0)
    monkeypatch.setattr("bot.service.runs.loop.CALM_SECONDS", 0)
    clock = Clock(running=False)
    async with DirectGitHub(tmp_path / "github", clock, **getattr(request, "param", {})) as github:
        stage = Stage(github, clock, tmp_path)
        try:
            yield stage
        finally:
            await stage.stop()
        if schemas.available():
            schemas.assert_conforms(github)
