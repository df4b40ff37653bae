"""Every page and every route, on one server with something everywhere."""

import asyncio
import itertools
import re
import threading
from contextlib import asynccontextmanager
from unittest import mock
from urllib.parse import quote

import aiohttp
import pytest
import pytest_asyncio

from bot.model.controls import AuditEntry
from bot.model.mirror_status import Flow, MirrorStatus
from bot.model.modes import FEATURES, EffectiveModes
from bot.service.controls import mode_store, pauses
from bot.service.dashboard import queries as page_queries
from bot.service.sync import store as sync_store
from bot.store import audit, repos, work_queue
from bot.store.database import StoreError
from bot.web import query_queues
from tests.policy.cases import START
from tests.support.browser import chromium, fetch, text_of, visiting
from tests.support.dashboard import CANARIES, HOSTILE, filled_dashboard, park

pytestmark = [pytest.mark.asyncio(loop_scope="module"), pytest.mark.xdist_group("dashboard")]
PRIVATE, MISSING = "canary-vault", "no-such-name"


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def scene(tmp_path_factory):
    async with filled_dashboard(tmp_path_factory.mktemp("dashboard")) as scene:
        yield scene


def csrf_of(page):
    found = re.search(r'name="csrf" value="([^"]*)"', page)
    return found[1] if found else ""


@asynccontextmanager
async def asking(scene, person):
    """Asks as this person, and stays signed in whatever is posted."""
    async with visiting(scene.stage, person) as client:
        csrf = csrf_of((await fetch(client, f"{scene.stage.url}/signin")).page)
        cookie = "; ".join(f"{one.key}={one.value}" for one in client.cookie_jar)
    async with aiohttp.ClientSession(
        cookie_jar=aiohttp.DummyCookieJar(), headers={"Cookie": cookie}
    ) as client:

        async def ask(path, method="GET", **form):
            data = None if method in ("GET", "HEAD") else {"csrf": csrf} | form
            return await fetch(client, scene.stage.url + path, method, data=data, allow_redirects=False)

        yield ask


def every_request(scene):
    """For each route of the running app, with all that its placeholders could name."""
    values = {
        "owner": ["acme"],
        "repo": ["library", PRIVATE, "trial"],
        "number": sorted({1, scene.hostile}),
        "run": list(scene.runs.values()),
        "name": ["found.txt"],
        "id": ["acme"],
        "key": ["acme"],
        "company": ["partner"],
        "button": ["retry"],
        "worker": [0],
        "attempt": [0],
        "part": [0],
        "address": ["no/such/page"],
    }
    for route in scene.router.routes():
        pattern = route.resource.canonical
        names = re.findall(r"\{(\w+)\}", pattern)
        assert set(names) <= set(values), f"give this test values for {pattern}"
        for chosen in itertools.product(*(values[name] for name in names)):
            yield route.method.replace("*", "GET"), pattern.format(**dict(zip(names, chosen, strict=True)))
    for query in ("/?name=vault", "/queue?author=canary-author", "/queue?stage=review&page=2"):
        yield "GET", query


async def found_by(scene, person, methods=None):
    """Each canary that this person is told of, less those that they typed themselves."""
    found = {}
    async with asking(scene, person) as ask:
        for method, path in every_request(scene):
            if methods is None or method in methods:
                reply = await ask(path, method)
                assert reply.status < 500, (method, path)
                told = f"{reply.page} {list(reply.headers.items())}"
                found |= {what: path for what, word in CANARIES.items() if word in told and word not in path}
    return found


@pytest.mark.parametrize("signed_in", [False, True])
async def test_no_route_tells_a_stranger_anything_private(scene, signed_in):
    assert {"/metrics", "/admin/retry", "/webhook"} <= {path for _, path in every_request(scene)}
    assert await found_by(scene, scene.stage.outsider if signed_in else None) == {}


async def test_the_same_walk_shows_an_admin_everything_and_a_member_only_their_own(scene):
    assert set(await found_by(scene, scene.operator, ["GET"])) == set(CANARIES)
    own = {what for what in CANARIES if "private" in what or "shadow" in what}
    assert set(await found_by(scene, scene.member, ["GET"])) == own
    assert set(await found_by(scene, scene.stage.admin, ["GET"])) == {"a members-only log"}


@pytest.mark.parametrize("signed_in", [False, True])
async def test_a_private_repository_answers_like_one_that_does_not_exist(scene, signed_in):
    requests = [(method, path) for method, path in every_request(scene) if PRIVATE in path]
    assert len(requests) > 8
    async with asking(scene, scene.stage.outsider if signed_in else None) as ask:
        for method, path in requests:
            real, none = await ask(path, method), await ask(path.replace(PRIVATE, MISSING), method)
            assert real.status >= 400
            assert (real.status, real.page.replace(PRIVATE, MISSING)) == (none.status, none.page)
            assert {**real.headers, "Date": ""} == {**none.headers, "Date": ""}


async def test_totals_and_charts_count_only_what_the_visitor_may_see(scene):
    async with asking(scene, None) as anyone, asking(scene, scene.operator) as admin:
        assert "Open 3 " in text_of((await anyone("/")).page)
        assert "Open 5 " in text_of((await admin("/")).page)
        assert "Open 0 " in text_of((await anyone("/queue?author=canary-author")).page)
        public, whole = (await anyone("/pools")).page, (await admin("/pools")).page
    assert "14 days 236 " in text_of(public)
    assert "14 days 314 " in text_of(whole)
    for words in ("77.7", "Position"):
        assert (words in public, words in whole) == (False, True)


async def test_odd_addresses_get_a_page_and_no_error(scene):
    odd = quote("\0'\"<b>%é" + "9" * 500)
    names = ("stage", "waiting_for", "author", "page", "name", "before", "show", "done")
    async with asking(scene, scene.operator) as ask:
        for path in ("/", "/queue", "/repos/acme/library", "/admin", "/admin/audit"):
            for value in (odd, "9" * 18, "0", "-1", "%FF"):
                reply = await ask(path + "?" + "&".join(f"{name}={value}" for name in names))
                assert (reply.status, '"<b>' in reply.page) == (200, False)
        for path in (f"/repos/acme/{odd}", "/repos/acme/%FF", "/repos/acme/library/pulls/999999999"):
            assert (await ask(path)).status == 404
        assert [(await ask(path)).status for path in ("/no%0Apage", "/webhook")] == [404, 405]


async def test_a_crowd_has_one_query_under_way_and_holds_up_no_admin(scene, monkeypatch):
    begun, go_on = [], threading.Event()

    def slowly(_connection, name):
        begun.append(name)
        go_on.wait(60)

    monkeypatch.setattr(repos, "named", slowly)
    monkeypatch.setattr(query_queues, "LONGEST_WAIT_SECONDS", 0.05)
    async with asking(scene, None) as anyone, asking(scene, scene.operator) as admin:
        crowd = asyncio.as_completed([anyone("/repos/acme/crowd") for _ in range(20)])
        try:
            turned_away = [(await next(crowd)).status for _ in range(19)]
            admins = asyncio.create_task(admin("/repos/acme/admin"))
            assert (await anyone("/queue")).status == 503
        finally:
            go_on.set()
        assert (turned_away, (await next(crowd)).status, (await admins).status) == ([503] * 19, 404, 404)
    assert begun == ["acme/crowd", "acme/admin"]


async def test_the_runs_of_a_repository_with_no_live_feature_are_for_its_members(scene, monkeypatch):
    async with asking(scene, None) as anyone, asking(scene, scene.stage.maintainer) as member:
        path = f"/runs/{scene.runs['open']}"
        assert (await anyone(path)).status == 200
        monkeypatch.setattr(mode_store, "find", lambda *_: EffectiveModes(dict.fromkeys(FEATURES, "shadow")))
        assert ((await anyone(path)).status, (await member(path)).status) == (404, 200)


async def test_a_mirrored_branch_is_named_in_public_only_once_it_has_been_exported(scene, monkeypatch):
    id, now = scene.stage.repo.id, scene.stage.service.now()
    branches = [MirrorStatus(id, "released", now, Flow(ok_at=now)), MirrorStatus(id, "unannounced", now)]
    monkeypatch.setattr(sync_store, "all_statuses", lambda _: branches)
    async with asking(scene, None) as anyone, asking(scene, scene.operator) as admin:
        public, whole = (await anyone("/mirrors")).page, (await admin("/mirrors")).page
    assert ("released" in public, "unannounced" in public, "unannounced" in whole) == (True, False, True)


async def test_a_form_from_a_session_that_has_ended_leads_somewhere(scene):
    async with asking(scene, None) as anyone:
        assert "The form has expired" in (await anyone("/cla/acme/companies/partner", "POST")).page
        assert "next=%2Fadmin%2Fpause" in (await anyone("/admin/pause", "POST")).page
        assert (await anyone("/admin/pause")).headers["Location"] == f"{scene.stage.url}/admin"


async def test_buttons_need_an_admin_their_token_and_a_form_that_makes_sense(scene):
    stage = scene.stage
    pause = {"what": "landing", "repo": str(stage.repo.id), "reason": "a release"}
    async with asking(scene, scene.operator) as admin, asking(scene, stage.admin) as repo_admin:
        assert (await repo_admin("/admin/pause", "POST", **pause)).status == 404
        assert (await admin("/admin/pause", "POST", **pause, csrf="another")).status == 403
        for change, said in (
            ({"reason": " "}, "give a reason"),
            ({"what": "all"}, "choose what"),
            ({"repo": "1e9"}, "must be a number"),
            ({"repo": "424242"}, "no such repository"),
            ({"what": "pool:none", "repo": ""}, "no such pool"),
        ):
            reply = await admin("/admin/pause", "POST", **pause | change)
            assert (reply.status, said in reply.page) == (400, True)
        assert (await admin("/admin/retry", "POST", kind="none")).status == 400
        override = AuditEntry(START, "override", "admin", stage.repo.id, subject="override lint")
        await stage.service.db.run(audit.add, override)
        trail = text_of((await repo_admin("/repos/acme/library/audit")).page)
        assert "Override lint" in trail
        assert ("Grant approve" in trail, "Import" in trail) == (True, False)
        assert "Import main" in text_of((await admin("/repos/acme/library/audit?show=syncs")).page)
    async with asking(scene, stage.maintainer) as maintainer:
        assert (await maintainer("/repos/acme/library/audit")).status == 404
    assert (await stage.service.db.run(pauses.read)).all == ()


MEASURE = """() => ({
    width: document.documentElement.scrollWidth,
    headings: document.querySelectorAll("h1").length,
    injected: document.querySelectorAll("main img, main script, main a[href$='/x']").length,
    unnamed: [...document.querySelectorAll("input:not([type=hidden]), select, svg[role=img]")]
        .filter(one => !one.labels?.length && !one.ariaLabel).length,
    background: getComputedStyle(document.body).backgroundColor,
    text: document.querySelector("main").innerText,
})"""


def every_page(scene):
    """Each with what an admin must find on it."""
    pulls = "/repos/acme/library/pulls"
    return {
        "/": "acme/canary-vault",
        "/queue": HOSTILE,
        "/queue?waiting_for=nobody": "Nothing matches",
        "/repos/acme/library": "Mend the README",
        "/repos/acme/library/audit": "maintainer",
        f"{pulls}/{scene.hostile}": f"put it on hold: {HOSTILE}",
        f"{pulls}/{scene.merged}": "merged it",
        "/repos/acme/trial/pulls/1": "would have decided",
        "/pools": "Position 1",
        "/mirrors": "canary-leak",
        "/admin": HOSTILE,
        "/admin/audit": "Import",
        "/shadow": "acme/trial",
        "/shadow/acme/trial": "acme/trial",
        f"/runs/{scene.runs['open']}": "6 is not 7",
        f"/runs/{scene.runs['slow']}": "Running",
        "/cla/acme": "You grant us a licence",
        "/cla/acme/companies/partner": "Nobody yet",
        "/setup/done": "pullwright",
        "/signin": "signed in as operator",
    }


def every_error(scene):
    return {
        "/no/such/page": (404, "There is no such page"),
        "/repos/acme/library/pulls/99": (404, "There is no such page"),
        "/runs/none": (404, "There is no such run"),
        f"/runs/{scene.runs['open']}/artifacts/none": (404, "No such artifact"),
        "/cla/none": (404, "no such agreement"),
        "/cla/acme/companies/none": (404, "You manage no such company"),
        "/signin/callback": (400, "You were not signed in"),
        "/setup": (410, "Set-up is over"),
    }


async def look_at(page, address, status, expected):
    reply = await page.goto(address)
    assert (reply.status, "default-src 'none'" in reply.headers["content-security-policy"]) == (status, True)
    seen = await page.evaluate(MEASURE)
    assert expected in seen["text"], address
    assert [seen[key] for key in ("width", "headings", "injected", "unnamed")] == [340, 1, 0, 0], address
    return seen


async def test_a_browser_signs_in_shows_every_page_works_the_buttons_and_signs_out(scene):
    stage, complaints = scene.stage, []
    async with chromium(viewport={"width": 340, "height": 700}) as page:
        await page.goto(f"{stage.url}/admin")
        await page.get_by_role("link", name="Sign in to see").click()
        await page.get_by_role("button", name="operator").click()
        await page.wait_for_url(f"{stage.url}/admin")
        for path, (status, expected) in every_error(scene).items():
            await look_at(page, stage.url + path, status, expected)
        with mock.patch.object(page_queries, "known_repos", side_effect=StoreError("canary-error")):
            assert "canary" not in (await look_at(page, stage.url, 503, "Not available"))["text"]
        page.on("console", lambda message: complaints.append(message.text))
        page.on("pageerror", complaints.append)
        for path, expected in every_page(scene).items():
            seen = await look_at(page, stage.url + path, 200, expected)
        await page.emulate_media(color_scheme="dark")
        assert (await page.evaluate(MEASURE))["background"] != seen["background"]

        await page.get_by_role("link", name="Admin").click()
        form = page.get_by_role("form", name="Pause a repository")
        await form.get_by_label("What").select_option("Landing")
        await form.get_by_label("Where").select_option("acme/library")
        await form.get_by_label("Reason").fill(HOSTILE)
        await form.get_by_role("button").click()
        await page.wait_for_url("**done=pause")
        async with asking(scene, None) as anyone:
            told = text_of((await anyone(f"/repos/acme/library/pulls/{scene.queued}")).page)
            assert f"Landing is paused by the operator: {HOSTILE}" in told
        await page.get_by_role("button", name="Resume: Landing in acme/library").click()
        await page.wait_for_url("**done=resume")
        await page.get_by_role("button", name="Retry: Pull request").click()
        await page.wait_for_url("**done=retry")

        [cookie] = await page.context.cookies()
        assert (cookie["name"], cookie["httpOnly"], cookie["sameSite"]) == ("pullwright-session", True, "Lax")
        await page.get_by_role("button", name="Sign out").click()
        await page.get_by_text("You are signed out").wait_for()
        assert await page.context.cookies() == []
    assert complaints == []
    assert not [one for one in await stage.service.db.run(work_queue.failing) if one.key.kind == "pull"]
    entries = await stage.service.db.run(lambda c: audit.page(c, actions=("pause", "resume", "retry")))
    assert [(one.action, one.actor_id) for one in entries] == [
        (action, scene.operator.id) for action in ("retry", "resume", "pause")
    ]
    await stage.settle(runs=False, failing=True)
    await stage.service.db.run(park, stage.repo.id, scene.merged)
