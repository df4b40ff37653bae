import asyncio

import aiohttp
import pytest

from bot.demo.github import LocalGitHub
from bot.git import GitError, Remote, Repository
from bot.github import tokens
from bot.github.errors import Refused, Unavailable
from tests.github.test_client import LABELS, Connected


@pytest.fixture
async def it(tmp_path, monkeypatch):
    monkeypatch.setattr(tokens, "PAUSES", (0.01,) * 3)
    async with LocalGitHub(tmp_path) as github, aiohttp.ClientSession() as session:
        yield await Connected().open(github, session, writes_a_minute=10_000)


def spread_after_a_refusal(it, monkeypatch):
    """Refuse new tokens until the bot has paused once."""
    faults, sleep = it.github.faults, asyncio.sleep
    faults.token_lag = 3600

    async def pause(seconds):
        if seconds in tokens.PAUSES:
            faults.token_lag = 0
        await sleep(seconds)

    monkeypatch.setattr(asyncio, "sleep", pause)


async def push(it, folder, files_at="main"):
    """Fetch the branch and push it under a new name, as the App."""
    clone = Repository.create(folder / "clone.git")

    def work(token):
        remote = Remote(it.repo.clone_url, token)
        clone.run("fetch", remote.url, f"+{files_at}:refs/heads/copy", remote=remote)
        clone.run("push", remote.url, "copy", remote=remote)

    await it.app.run_git(it.installation.id, lambda token: asyncio.to_thread(work, token), str)


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("use", ["rest", "graphql", "git"])
async def test_a_new_token_that_is_refused_is_kept_and_tried_again(it, status, use, tmp_path, monkeypatch):
    it.github.faults.token_lag_status = status
    spread_after_a_refusal(it, monkeypatch)
    calls = {
        "rest": lambda: it.client.post(LABELS, data={"name": "a"}),
        "graphql": it.reader.repo,
        "git": lambda: push(it, tmp_path),
    }
    await calls[use]()
    assert status in [call.status for call in (*it.github.calls, *it.github.git_calls)]
    assert it.mints() == 1


@pytest.mark.parametrize("status", [401, 403])
async def test_a_token_that_is_slow_to_spread_is_an_outage_and_no_refusal(it, status):
    it.github.faults.token_lag, it.github.faults.token_lag_status = 3600, status
    for _ in range(3):
        with pytest.raises(Unavailable, match="still answers"):
            await it.client.post(LABELS, data={"name": "a"})
    it.github.faults.token_lag = 0
    await it.client.post(LABELS, data={"name": "a"})
    assert it.mints() == 1


@pytest.mark.parametrize(("new_for", "times"), [(3600, 3), (0, 1)], ids=["new", "old"])
async def test_a_403_that_the_permissions_do_not_explain_is_not_believed_at_once(
    it, new_for, times, monkeypatch
):
    monkeypatch.setattr(tokens, "NEW_SECONDS", new_for)
    await it.reader.repo()
    it.github.faults.fail("POST", "/labels", 403, times, message="Resource not accessible by integration")
    await it.client.post(LABELS, data={"name": "a"})
    assert it.mints() == 1


@pytest.mark.parametrize("use", ["rest", "graphql", "git"])
async def test_a_refusal_is_final_until_new_permissions_are_accepted_with_or_without_a_webhook(
    it, use, tmp_path, monkeypatch
):
    monkeypatch.setattr(tokens, "NEW_SECONDS", 0)
    it.repo.private = True
    calls = {
        "rest": ({"issues": "write"}, lambda: it.client.post(LABELS, data={"name": "a"})),
        "graphql": ({"contents": "read"}, lambda: it.reader.blobs(["main:a"])),
        "git": ({"contents": "write"}, lambda: push(it, tmp_path)),
    }
    permissions, call = calls[use]
    del it.installation.permissions[next(iter(permissions))]
    await it.reader.label_names()
    for _ in range(2):
        with pytest.raises((Refused, GitError)):
            await call()
    assert it.mints() == 1
    it.github.accept_permissions(it.installation, permissions)
    await call()
    assert it.mints() == 2
