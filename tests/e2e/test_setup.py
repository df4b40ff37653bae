"""From a bare `pullwright serve` to a labelled pull request, in a real browser."""

import asyncio
import contextlib
import os
import re
import stat

import aiohttp

from bot.service.setup.manifest import USUAL_FEATURES, AppChoices
from tests.support.browser import chromium
from tests.support.command import COMMAND, run_json
from tests.support.stage import FILES, lines
from tests.support.waiting import until


@contextlib.asynccontextmanager
async def bare_server(stage):
    """Only GitHub's address is given. Yields the link that it prints."""
    with (stage.folder / "server.log").open("ab") as log:
        process = await asyncio.create_subprocess_exec(
            *COMMAND, "serve", "--port", "0",
            cwd=stage.folder, env=os.environ | {"PULLWRIGHT_GITHUB_API_URL": stage.github.api_url},
            stdout=asyncio.subprocess.PIPE, stderr=log,
        )  # fmt: skip
    try:
        printed = await asyncio.wait_for(process.stdout.readuntil(b"For an App"), 60)
        yield re.search(r"http://\S+", printed.decode())[0]
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.terminate()
        await process.wait()
    assert process.returncode == 0


async def status(url, method="GET"):
    async with aiohttp.request(method, url) as reply:
        return reply.status


async def fits_a_phone(page):
    return await page.evaluate("document.documentElement.scrollWidth <= window.innerWidth")


async def test_a_browser_goes_from_a_bare_server_to_a_labelled_pull_request(stage):
    github, operator = stage.github, stage.admin
    repo = await github.add_repo("acme/library", FILES)
    await github.add_repo("acme/left-out", FILES)
    github.add_team("acme/owners", [operator])
    async with bare_server(stage) as link, chromium(viewport={"width": 360, "height": 740}) as page:
        url = link.partition("/setup")[0]
        assert [await status(f"{url}/healthz"), await status(f"{url}/readyz")] == [200, 503]
        assert await status(f"{url}/webhook", "POST") == 503

        await page.goto(link)
        assert await status(link) == 403
        await page.get_by_role("radio", name="Live It acts").check()
        await page.get_by_label("Organisation login").fill("acme")
        await page.get_by_label("App name").fill('Acme <b>"bot"')
        for box in await page.locator("[name=feature]:not([value=size])").all():
            await box.uncheck()
        await page.get_by_role("button", name="Review the permissions").click()
        assert "Give an address" in await page.inner_text("main")
        assert await fits_a_phone(page)
        await page.get_by_label("Public URL").fill(url + "/")
        await page.get_by_role("button", name="Review the permissions").click()
        assert await page.inner_text("h1") == 'Create Acme <b>"bot"'
        assert await fits_a_phone(page)

        await page.get_by_role("button", name="Create the App on GitHub").click()
        await page.get_by_role("button", name="Create GitHub App for acme").click()
        assert await page.inner_text("h1") == "Install acme-b-bot"
        assert await fits_a_phone(page)
        app = github.apps[-1]
        assert not app.public
        assert app.permissions == {"pull_requests": "write", "issues": "write"} | dict.fromkeys(
            ("actions", "checks", "contents", "members", "metadata", "statuses"), "read"
        )
        assert [await status(f"{url}/readyz"), await status(f"{url}/webhook", "POST")] == [200, 401]
        assert await status(link) == 410

        await page.reload()
        invitation = await page.get_by_role("link", name="Sign in and install").get_attribute("href")
        await page.get_by_role("link", name="Sign in and install").click()
        await page.get_by_role("button", name=operator.login, exact=True).click()
        await page.get_by_label("acme/library").check()
        await page.get_by_role("button", name="Install on acme").click()
        assert await page.inner_text("h1") == "What next"
        assert "The bot is live" in await page.inner_text("main")
        assert await fits_a_phone(page)
        assert (await page.goto(f"{url}/admin")).status == 200
        assert await status(invitation) == 410
        await page.goto(f"{url}/admin/audit")
        assert "by set-up's link" in await page.inner_text("main")

        fork = await stage.outsider.fork(repo)
        await stage.outsider.push(fork, "change", {"core/new.py": lines(12)})
        number = await stage.outsider.open_pull(repo, fork, "change", "Change things")
        assert await until(lambda: operator.labels(repo, number)) == {"size:S"}

        # Another command finds the keys with no setting at all, and finds nothing amiss.
        await github.drain()
        report = await run_json("doctor", cwd=stage.folder)
        assert {one["status"] for one in report["findings"]} == {"ok"}

    keys = stage.folder / "pullwright-data/app.env"
    assert [stat.S_IMODE(path.stat().st_mode) for path in (keys, keys.parent)] == [0o600, 0o700]
    assert (keys.parent / ".gitignore").read_text() == "*\n"
    assert f"PULLWRIGHT_ADMINS={operator.id}\n" in keys.read_text()
    assert [call.path for call in github.calls if call.status == 403] == []
    log = (stage.folder / "server.log").read_text()
    secrets = (
        app.webhook_secret,
        app.client_secret,
        "PRIVATE KEY",
        link[-20:],
        invitation[-20:],
        "Traceback",
    )
    assert [secret for secret in secrets if secret in log] == []


async def test_what_the_manifest_asks_for_is_enough_to_sign_approve_and_land(stage):
    wanted = AppChoices("", "", "acme", "live", USUAL_FEATURES, ()).wanted
    stage.app.permissions, stage.app.events = wanted.levels, list(wanted.events)
    await stage.set_up("cla: {agreement: acme}\nreview: {approvals: 1}\nland: {via: squash}", private=True)
    stage.github.set_role(stage.repo, stage.outsider, "read")
    number = await stage.open()
    await stage.say(stage.outsider, number, "/cla sign")
    await stage.approve(number)
    assert await stage.merged(number)
    assert [call.path for call in stage.calls() if call.status == 403] == []
