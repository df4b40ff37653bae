"""Sign-in with GitHub, through the real server and the local GitHub's OAuth pages."""

import re

import pytest
from yarl import URL

from bot.config.settings.environment import read_settings
from tests.support.browser import fetch, start_with_sign_in, visiting

SESSION = "pullwright-session"


async def callback_for(stage, client, person, back="/signin"):
    """The address to which GitHub sends the browser, not yet visited."""
    asked = await fetch(client, f"{stage.url}/signin/start", params={"next": back})
    answered = await fetch(client, asked.url, "POST", data={"login": person.login}, allow_redirects=False)
    return URL(answered.headers["Location"])


async def is_signed_in(stage, client, **options):
    return "You are signed in" in (await fetch(client, f"{stage.url}/signin", **options)).page


@pytest.mark.parametrize("stage", [{}, {"enterprise": True}], indirect=True)
async def test_a_sign_in_outlives_a_restart_but_not_the_hour(stage):
    await start_with_sign_in(stage)
    async with visiting(stage, stage.outsider) as client:
        await stage.stop()
        await stage.start()
        assert await is_signed_in(stage, client)
        await stage.wait(3601)
        assert not await is_signed_in(stage, client)


async def test_sign_in_leads_back_to_our_own_pages_only(stage):
    await start_with_sign_in(stage)
    elsewhere = stage.github.url.removeprefix("http://")
    strays = [f"http://{elsewhere}", f"//{elsewhere}", f"/\\{elsewhere}", f"@{elsewhere}", "/a\r\nX: y", "/é"]
    for back, expected in [("/runs/a%20b?x=1", "/runs/a%20b?x=1"), *((one, "/signin") for one in strays)]:
        async with visiting(stage) as client:
            callback = await callback_for(stage, client, stage.outsider, back)
            reply = await fetch(client, callback, allow_redirects=False)
            assert reply.headers["Location"] == stage.url + expected


async def test_a_code_signs_in_only_the_browser_that_asked_for_it(stage):
    await start_with_sign_in(stage)
    async with visiting(stage) as first, visiting(stage) as second:
        callback = await callback_for(stage, first, stage.maintainer)
        assert (await fetch(second, callback)).status == 400
        own = await callback_for(stage, second, stage.outsider)
        assert (await fetch(second, callback)).status == 400
        assert (await fetch(second, own.update_query(state="é"))).status == 400
        assert (await fetch(second, own.update_query(code=callback.query["code"]))).status == 403
        assert not await is_signed_in(stage, second)


async def test_cancelling_or_dawdling_on_github_signs_nobody_in(stage):
    await start_with_sign_in(stage)
    async with visiting(stage) as client:
        asked = await fetch(client, f"{stage.url}/signin/start")
        assert "cancelled on GitHub" in (await fetch(client, asked.url, "POST", data={"cancel": "1"})).page
        callback = await callback_for(stage, client, stage.outsider)
        await stage.wait(601)
        assert (await fetch(client, callback)).status == 400
        assert not await is_signed_in(stage, client)


async def test_trouble_at_github_is_named(stage):
    await start_with_sign_in(stage)
    async with visiting(stage) as client:
        stage.github.faults.fail("GET", "^/user$")
        assert (await fetch(client, await callback_for(stage, client, stage.outsider))).status == 503
        stage.app.client_secret = "rotated"
        refused = await fetch(client, await callback_for(stage, client, stage.outsider))
        assert (refused.status, "incorrect_client_credentials" in refused.page) == (403, True)


async def test_only_an_unaltered_session_cookie_counts(stage):
    await start_with_sign_in(stage)
    async with visiting(stage, stage.outsider) as outsider, visiting(stage, stage.admin) as admin:
        await fetch(admin, f"{stage.url}/signin/start")
        theirs, admins = ({one.key: one.value for one in client.cookie_jar} for client in (outsider, admin))
    header, _, signature = theirs[SESSION].split(".")
    spliced = f"{header}.{admins[SESSION].split('.')[1]}.{signature}"
    async with visiting(stage) as client:
        assert await is_signed_in(stage, client, headers={"Cookie": f"{SESSION}={theirs[SESSION]}"})
        for value in (spliced, admins["pullwright-signin"], "a.b.c", "é"):
            reply = await fetch(client, f"{stage.url}/signin", headers={"Cookie": f"{SESSION}={value}"})
            assert "You are signed out" in reply.page


async def test_a_form_needs_the_token_of_its_own_session(stage):
    await start_with_sign_in(stage)
    async with visiting(stage, stage.outsider) as client, visiting(stage, stage.outsider) as other:
        own, others = [
            re.search('name="csrf" value="(.+?)"', (await fetch(one, f"{stage.url}/signin")).page)[1]
            for one in (client, other)
        ]
        for form in ({}, {"csrf": ""}, {"csrf": others}, {"csrf": "é"}):
            assert (await fetch(client, f"{stage.url}/signout", "POST", data=form)).status == 403
        assert await is_signed_in(stage, client)
        await fetch(client, f"{stage.url}/signout", "POST", data={"csrf": own})
        assert not await is_signed_in(stage, client)


async def test_under_https_cookies_are_secure_and_links_keep_the_public_path(stage):
    await start_with_sign_in(stage)
    await stage.stop()
    stage.environment["PULLWRIGHT_PUBLIC_URL"] = "https://bot.example/ci"
    await stage.start()
    async with visiting(stage) as client:
        started = await fetch(client, f"{stage.url}/signin/start", allow_redirects=False)
        page = (await fetch(client, f"{stage.url}/signin")).page
    assert started.cookies["__Host-pullwright-signin"]["secure"]
    assert URL(started.headers["Location"]).query["redirect_uri"] == "https://bot.example/ci/signin/callback"
    assert 'href="/ci/static/style.css"' in page


async def test_a_server_without_the_settings_says_so(stage):
    await stage.set_up()
    async with visiting(stage) as client:
        reply = await fetch(client, f"{stage.url}/signin/start")
    assert (reply.status, "PULLWRIGHT_CLIENT_ID" in reply.page) == (404, True)


def test_half_the_settings_keep_the_server_from_starting():
    missing = read_settings({"PULLWRIGHT_CLIENT_ID": "Iv23"}).missing(for_webhooks=True)
    assert missing[-2:] == ["PULLWRIGHT_CLIENT_SECRET (for sign-in)", "PULLWRIGHT_PUBLIC_URL (for sign-in)"]


@pytest.mark.parametrize(
    ("api", "pages"),
    [
        ("", "https://github.com"),
        ("https://api.corp.example/api/v3/", "https://api.corp.example"),
        ("https://api.acme.ghe.com", "https://acme.ghe.com"),
    ],
)
def test_githubs_pages_are_found_from_its_api(api, pages):
    assert read_settings({"PULLWRIGHT_GITHUB_API_URL": api}).web_url == pages
