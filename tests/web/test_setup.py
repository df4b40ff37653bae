"""The set-up pages, with a plain HTTP client."""

import asyncio
import errno
import html
import json
import os
import re
from contextlib import asynccontextmanager

import aiohttp
import pytest

from bot.cli.settings import server_config
from bot.config.server.schema import load_server
from bot.config.settings import env_file
from bot.config.settings.environment import read_settings
from bot.service.app.lifecycle import open_service
from bot.service.controls import mode_store
from bot.web.server import serving
from bot.web.setup.create_app import SetUp, offering
from tests.support.browser import fetch, visiting
from tests.support.stage import FILES

ANSWERS = {"mode": "shadow", "owner": "personal", "name": "trial", "feature": ["size", "landing"]}


def field(page, name):
    return html.unescape(re.search(f'name="{name}" value="([^"]*)"', page)[1])


class Operator:
    def __init__(self, stage, client, setup, environment):
        self.stage, self.client, self.setup, self.environment = stage, client, setup, environment
        self.link, self.keys = setup.link(stage.url), stage.folder / "data" / env_file.FILE_NAME

    async def get(self, url):
        return await fetch(self.client, url)

    async def review(self, **changes):
        form = await self.get(self.link)
        answers = ANSWERS | {"csrf": field(form.page, "csrf"), "public_url": self.stage.url} | changes
        return await fetch(self.client, f"{self.stage.url}/setup", "POST", data=answers)

    async def register(self, **changes):
        """Returns the address that GitHub sends the browser back to."""
        page = (await self.review(**changes)).page
        action, manifest = re.search('action="([^"]*)"', page)[1], field(page, "manifest")
        asked = await fetch(self.client, action, "POST", data={"manifest": manifest})
        confirm = self.stage.github.url + re.search('action="([^"]*)"', asked.page)[1]
        answer = {"name": json.loads(manifest)["name"], "owner": "admin"}
        return (await fetch(self.client, confirm, "POST", data=answer, allow_redirects=False)).headers[
            "Location"
        ]

    def conversions(self):
        return [call.status for call in self.stage.github.calls if "app-manifests" in call.path]


@asynccontextmanager
async def operating(stage, started=True, **variables):
    given = {"GITHUB_API_URL": stage.github.api_url, "DATA_DIR": str(stage.folder / "data")} | variables
    environment = {f"PULLWRIGHT_{name}": value for name, value in given.items()}
    settings = read_settings(environment)
    setup = SetUp(settings, load_server(settings.config), "MODE" in variables, stage.clock)
    setup.started.set_result(started)
    async with (
        offering(setup, "127.0.0.1", stage.port),
        aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as client,
    ):
        yield Operator(stage, client, setup, environment)


@pytest.mark.parametrize("stage", [{"enterprise": True}], indirect=True)
async def test_choosing_shadow_makes_an_app_that_can_only_read_and_a_bot_that_tries_no_write(stage):
    async with operating(stage) as operator:
        created = await operator.get(
            await operator.register(extra=["workflow jobs", "workflow changes", "teams"])
        )
    assert "running in shadow" in created.page
    app, settings = stage.github.apps[-1], read_settings(operator.environment)
    assert set(app.permissions.values()) == {"read"}
    assert "members" not in app.permissions
    assert settings.admins == (stage.admin.id,)
    assert settings.features == ("size", "commands", "cla", "review", "jobs", "landing")

    stage.repo = await stage.github.add_repo("admin/library", FILES, private=True)
    stage.github.set_role(stage.repo, stage.outsider, "read")
    async with open_service(settings, server_config(settings), stage.clock) as stage.service:
        async with serving(stage.service, "127.0.0.1", stage.port):
            stage.github.install(app, "admin")
            number = await stage.open()
            standing = await stage.service.db.run(mode_store.find, stage.repo.id)
            async with aiohttp.ClientSession() as stranger:
                done = await fetch(stranger, f"{stage.url}/setup/done?installation_id=1")
                guessed = await fetch(stranger, f"{stage.url}/setup/admin?key=guess")
        assert (standing.features("shadow"), standing.features("live")) == (settings.features, ())
    assert await stage.labels(number) == set()
    made = [call for call in stage.github.calls if call.caller == "trial[bot]"]
    assert any((call.request or {}).get("variables", {}).get("number") == number for call in made)
    assert [call.path for call in made if call.status >= 400] == []
    assert (done.status, guessed.status) == (200, 410)
    assert "in shadow" not in done.page
    assert str(stage.folder) not in done.page


async def test_with_the_cla_the_app_is_public_so_that_an_outsider_can_sign_on_the_page(stage):
    (stage.folder / "cla.md").write_text("You grant us a licence.")
    terms = "{version: '1', text: cla.md, fields: {name: {label: Name}}}"
    (stage.folder / "server.yaml").write_text(f"version: 1\nagreements: {{acme: {terms}}}")
    async with operating(stage, CONFIG=str(stage.folder / "server.yaml")) as operator:
        await operator.get(await operator.register(mode="live", feature=["cla"]))
    settings = read_settings(operator.environment)
    async with (
        open_service(settings, server_config(settings), stage.clock) as service,
        serving(service, "127.0.0.1", stage.port),
        visiting(stage, stage.outsider) as outsider,
    ):
        page = (await fetch(outsider, url := f"{stage.url}/cla/acme")).page
        form = {name: field(page, name) for name in ("csrf", "version", "sha256")}
        signed = await fetch(outsider, url, "POST", data=form | {"field-name": "A Name", "agree": "on"})
    assert "You have signed." in signed.page


async def test_the_link_admits_one_browser_and_only_for_an_hour(stage):
    async with operating(stage) as operator, aiohttp.ClientSession() as other:
        for path in ("/setup", "/setup?token=", "/setup?token=%C3%A9", "/setup/created?code=a&state=b"):
            assert (await fetch(other, stage.url + path)).status == 403
        assert (await fetch(other, operator.link, "HEAD")).status == 503
        stage.clock.ahead = 3601
        assert (await operator.get(operator.link)).status == 403
        stage.clock.ahead = 0
        assert (await operator.get(operator.link)).status == 200
        assert (await fetch(other, operator.link)).status == 403
        assert (await operator.review(csrf="other")).status == 403
        back = await operator.register()
        assert (await fetch(other, back)).status == 403
        assert (await operator.get(back.replace("state=", "state=x"))).status == 400
        stage.clock.ahead = 7201
        assert (await operator.get(back)).status == 403
    assert operator.conversions() == []
    assert not operator.setup.stored.is_set()


async def test_the_code_is_spent_only_once_the_keys_can_be_kept_and_keys_once_had_are_not_lost(
    stage, monkeypatch
):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    async with operating(stage, started=False) as operator:
        back = await operator.register()
        with monkeypatch.context() as patch:
            patch.setattr(os, "fsync", full_disk)
            assert "No space left" in (await operator.get(back)).page
        assert operator.conversions() == []
        stage.github.faults.fail("POST", "conversions")
        assert (await operator.get(back)).status == 503
        with monkeypatch.context() as patch:
            patch.setattr(env_file, "write", full_disk)
            assert (await operator.get(back)).status == 507
        assert list(operator.keys.parent.iterdir()) == []
        pages = await asyncio.gather(operator.get(back), operator.get(back))
    assert operator.conversions() == [502, 201]
    assert "could not start" in pages[0].page
    assert pages[1].page == pages[0].page
    assert (
        read_settings(operator.environment).private_key.strip() == stage.github.apps[-1].private_key.strip()
    )


async def test_a_code_that_github_refuses_leads_back_to_the_form_and_other_keys_are_never_replaced(stage):
    async with operating(stage) as operator:
        back = await operator.register()
        assert "Back to your choices" in (await operator.get(back.replace("code=", "code=0"))).page
        assert field((await operator.get(f"{stage.url}/setup")).page, "name") == "trial"
        operator.keys.write_text("PULLWRIGHT_APP_ID=7\n")
        assert "another App" in (await operator.get(back)).page
    assert operator.keys.read_text() == "PULLWRIGHT_APP_ID=7\n"


async def test_what_the_environment_and_the_server_file_settle_is_not_overruled(stage):
    (stage.folder / "server.yaml").write_text("version: 1\nmodes: {acme/library: live}\n")
    variables = {"PUBLIC_URL": stage.url, "FEATURES": "stale", "CONFIG": str(stage.folder / "server.yaml")}
    async with operating(stage, **variables) as operator:
        assert "sets acme/library to live" in (await operator.review()).page
    async with operating(stage, **variables, MODE="live") as operator:
        reviewed = await operator.review(public_url="http://127.0.0.1:1")
    manifest = json.loads(field(reviewed.page, "manifest"))
    assert manifest["hook_attributes"]["url"] == f"{stage.url}/webhook"
    assert [name for name, level in manifest["default_permissions"].items() if level == "write"] == [
        "issues",
        "pull_requests",
    ]
    assert f"form-action {stage.github.url};" in reviewed.headers["Content-Security-Policy"]
