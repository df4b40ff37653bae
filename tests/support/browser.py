"""Visitors to the bot's pages: a plain HTTP client with cookies, and real Chromium."""

import re
from contextlib import asynccontextmanager
from html import unescape

import aiohttp

from tests.support.programs import program

_QUIET = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]


async def start_with_sign_in(stage, *args, **options):
    """`Stage.set_up`, with the App's OAuth settings."""
    await stage.set_up(*args, **options, start=False)
    stage.app.callback_url = f"{stage.url}/signin/callback"
    stage.environment["PULLWRIGHT_CLIENT_ID"] = stage.app.client_id
    stage.environment["PULLWRIGHT_CLIENT_SECRET"] = stage.app.client_secret
    await stage.start()


async def fetch(client, url, method="GET", **options):
    """The reply, with its body as `data` and `page`."""
    async with client.request(method, url, **options) as reply:
        reply.data = await reply.read()
        reply.page = reply.data.decode(errors="replace")
        return reply


@asynccontextmanager
async def visiting(stage, person=None):
    """An HTTP client that has signed in as `person`, if one is given."""
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as client:
        if person:
            asked = await fetch(client, f"{stage.url}/signin/start")
            landed = await fetch(client, asked.url, "POST", data={"login": person.login})
            assert f"signed in as {person.login}" in landed.page
        yield client


@asynccontextmanager
async def chromium(**context):
    """A Playwright page. Anything that the content security policy blocks fails the test."""
    from playwright.async_api import async_playwright

    path, complaints = program("chromium"), []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=_QUIET)
        page = await browser.new_page(**context)
        page.on("console", lambda message: complaints.append(message.text))
        try:
            yield page
        finally:
            await browser.close()
    assert not [text for text in complaints if "Content Security Policy" in text]


def text_of(page):
    """The words in a page's `main`, on one line."""
    return " ".join(unescape(re.sub(r"<[^>]*>", " ", page.partition("<main")[2].partition(">")[2])).split())
