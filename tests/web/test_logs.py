"""A run's page, log and artifacts, and who may read them."""

import pytest
from yarl import URL

from tests.support.browser import chromium, fetch, start_with_sign_in, visiting
from tests.support.jobs import FAILING_TESTS, Latch, reaches, rules
from tests.support.waiting import until

MARKUP = "<script>document.title = 1</script>"
JOB = {"run": f"echo '{MARKUP}' | tee page.html; {FAILING_TESTS}", "artifacts": "page.html"}
PARTS = ("", "/log", "/artifacts/page.html")


async def finished_run(stage, job=JOB, **options):
    await start_with_sign_in(stage, rules({"tpu-tests": job}), **options)
    number = await stage.open(author=stage.colleague)
    return (await stage.checks(number))["tpu-tests"]["details_url"]


async def statuses(client, page):
    return {(await fetch(client, page + part)).status for part in PARTS}


async def test_a_log_is_followed_from_an_offset_while_the_job_runs(stage):
    latch = Latch(stage)
    await stage.set_up(rules({"test": {"run": f"{latch.script}; echo down"}}))
    number = await stage.open(author=stage.colleague, settle=False)
    await reaches(stage, number, "test", "in_progress")
    page = (await stage.checks(number))["test"]["details_url"]
    async with visiting(stage) as client:

        async def first_words():
            reply = await fetch(client, f"{page}/log")
            return reply if "up\n" in reply.page else None

        first = await until(first_words)
        assert first.headers["Pullwright-Run-State"] == "running"
        assert 'http-equiv="refresh"' in (await fetch(client, page)).page
        latch.open()
        await stage.settle()
        rest = await fetch(client, f"{page}/log?offset={first.headers['Pullwright-Next-Offset']}")
        assert (rest.page, rest.headers["Pullwright-Run-State"]) == ("down\n", "done")
        assert "refresh" not in (await fetch(client, page)).page
        assert (await fetch(client, f"{page}/log?offset=99999")).data == b""
        for offset in ("-1", "x", "", "9" * 40, "٣"):
            assert (await fetch(client, f"{page}/log", params={"offset": offset})).status == 400


async def test_a_long_binary_log_is_served_whole_and_shown_by_its_end(stage):
    page = await finished_run(
        stage, {"run": r"head -c 3000000 /dev/zero; printf '\377\n\033[31mred\033[0m\n'"}
    )
    async with visiting(stage) as client:
        whole, shown = await fetch(client, f"{page}/log"), await fetch(client, page)
    assert whole.data.endswith(bytes(3_000_000) + b"\xff\n\x1b[31mred\x1b[0m\n")
    assert "Only its end is shown" in shown.page
    assert '\n<span class="t-red">red</span>\n</pre>' in shown.page


async def test_artifacts_are_fetched_by_their_exact_names_and_nothing_else_is(stage):
    script = "mkdir out; echo plain > out/a; echo packed > out/a.gz; echo odd > 'out/é #?%41\"{b}'"
    page = await finished_run(stage, {"run": script, "artifacts": "out/*"})
    odd = "out/%C3%A9%20%23%3F%2541%22%7Bb%7D"
    async with visiting(stage) as client:

        async def get(name):
            return await fetch(client, URL(f"{page}/artifacts/{name}", encoded=True))

        assert odd in (await fetch(client, page)).page
        assert [(await get(name)).page for name in ("out/a", odd)] == ["plain\n", "odd\n"]
        for name in ("../log", "..%2Flog", "out", f"{stage.folder}/server.yaml", "%00"):
            assert (await get(name)).status == 404


async def test_a_browser_signs_in_to_a_members_log_and_renders_nothing_that_the_job_wrote(stage):
    address = await finished_run(stage, JOB | {"logs": "members"})
    async with chromium(viewport={"width": 360, "height": 700}) as page:
        await page.goto(address)
        await page.get_by_role("link", name="Sign in to see").click()
        await page.get_by_role("button", name="triager").click()
        await page.wait_for_url(address)
        assert MARKUP in await page.locator("pre").last.inner_text()
        assert "6 is not 7" in await page.inner_text(".failures")
        assert "6 is not 7" not in repr([call.request for call in stage.writes()])
        assert await page.evaluate("document.documentElement.scrollWidth") == 360

        async with page.expect_download() as download:
            await page.get_by_role("link", name="page.html").click()
        assert (await download.value).suggested_filename == "page.html"
        await page.get_by_role("link", name="The whole log").click()
        assert MARKUP in await page.inner_text("body")


@pytest.mark.parametrize(("logs", "private"), [("members", False), ("public", True)])
async def test_to_others_a_closed_run_looks_like_no_run(stage, logs, private):
    page = await finished_run(stage, JOB | {"logs": logs}, private=private)
    id, made_up = page.rpartition("/")[2], "0" * 24
    for person in (None, stage.outsider):
        async with visiting(stage, person) as client:
            for part in (*PARTS, "/log?offset=x", "/artifacts/missing"):
                real = await fetch(client, page + part)
                none = await fetch(client, page.replace(id, made_up) + part)
                assert (real.status, real.page.replace(id, made_up)) == (404, none.page)
    async with visiting(stage, stage.triager) as client:
        assert await statuses(client, page) == {200}
        stage.github.set_role(stage.repo, stage.triager, None)
        assert await statuses(client, page) == {404}


async def test_read_access_admits_to_a_private_repository_and_membership_to_a_public_one(stage):
    page = await finished_run(stage, JOB | {"logs": "members"}, private=True)
    stage.github.set_role(stage.repo, stage.outsider, "read")
    async with visiting(stage, stage.outsider) as client:
        assert await statuses(client, page) == {200}
        stage.repo.private = False
        assert await statuses(client, page) == {404}
        stage.github.add_team("acme/everyone", [stage.outsider])
        await stage.wait(31)
        assert await statuses(client, page) == {200}


async def test_a_login_that_has_passed_to_a_member_admits_nobody_else(stage):
    page = await finished_run(stage, JOB | {"logs": "members"})
    stage.github.add_team("acme/everyone", [stage.admin])
    async with visiting(stage, stage.outsider) as client:
        stage.github.rename_user(stage.outsider, "former")
        stage.github.rename_user(stage.admin, "outsider")
        assert await statuses(client, page) == {404}


async def test_nothing_is_served_while_access_cannot_be_read(stage):
    page = await finished_run(stage, JOB | {"logs": "members"})
    async with visiting(stage, stage.admin) as client:
        stage.github.faults.fail("GET", "permission", times=None)
        assert await statuses(client, page) == {503}
        stage.github.faults.clear()
        stage.github.uninstall(stage.installation)
        assert await statuses(client, page) == {404}


async def test_strangers_cost_github_little_and_lose_a_log_when_its_repository_turns_private(stage):
    page = await finished_run(stage)
    async with visiting(stage) as anyone, visiting(stage, stage.outsider) as outsider:
        since = len(stage.github.calls)
        assert await statuses(anyone, page) | await statuses(outsider, page) == {200}
        assert len(stage.calls(since)) == 1
        stage.repo.private = True
        await stage.wait(31)
        assert await statuses(anyone, page) | await statuses(outsider, page) == {404}
        assert len(stage.calls(since)) == 4


async def test_a_nightly_job_runs_for_no_pull_request_and_shows_its_log_to_members(stage):
    nightly = JOB | {"accelerator": "v6e-4", "probe": False, "schedule": "17 3 * * *", "logs": "members"}
    await start_with_sign_in(stage, rules({"unit": {"run": "true"}, "nightly": nightly}))
    number = await stage.open(author=stage.colleague)
    assert await stage.states(number) == {"unit": "success"}

    await stage.wait(86400)
    await stage.look_again()
    check = (await stage.checks(None, stage.repo.tip("main")))["nightly / scheduled"]
    assert (check["conclusion"], "the last words" in str(check)) == ("failure", False)
    async with visiting(stage, stage.outsider) as outsider, visiting(stage, stage.maintainer) as member:
        assert await statuses(outsider, check["details_url"]) == {404}
        assert "the last words" in (await fetch(member, check["details_url"])).page
