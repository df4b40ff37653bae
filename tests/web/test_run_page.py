"""The run page in a real browser: a log that follows, failed tests and the benchmark plot."""

import os
from dataclasses import replace

from sqlalchemy import update

from bot.model.runs import Benchmark, FailedTest
from bot.store import tables
from tests.support.browser import chromium, fetch, visiting
from tests.support.jobs import FAILING_TESTS, reaches, rules

MARKUP = "<img src=x onerror='document.title = 1'>"
TIMED = (
    Benchmark("attention:flash", "faster", 0.0121, 0.0104, -0.14, -0.162, -0.119, 15),
    Benchmark("dot:large", "slower", 0.0031, 0.0034, 0.097, 0.071, 0.128, 15, regressed=True),
    Benchmark("dot:small", "unchanged", 0.00021, 0.00021, 0.004, -0.021, 0.026, 15),
    Benchmark("scan:fused", "new", head_seconds=0.048, rounds=15),
    Benchmark("sort:odd", "broken", error=f"ValueError: {MARKUP}"),
)


async def look(page, name):
    """In light and dark, wide and on a phone. PULLWRIGHT_TEST_SCREENSHOTS names a folder for pictures."""
    for width, scheme in ((1200, "light"), (360, "dark")):
        await page.set_viewport_size({"width": width, "height": 800})
        await page.emulate_media(color_scheme=scheme)
        assert await page.evaluate("document.documentElement.scrollWidth") == width
        if folder := os.environ.get("PULLWRIGHT_TEST_SCREENSHOTS"):
            await page.screenshot(path=f"{folder}/run-{name}-{scheme}.png", full_page=True)


async def test_a_browser_follows_the_log_and_then_shows_failures_and_benchmarks(stage):
    def then(step):
        return f"until test -e {stage.folder}/{step}; do sleep 0.05; done"

    script = f"""
        seq 80; {then("one")}
        printf '%s\\n\\033[3' "{MARKUP}"; {then("two")}
        printf '1mred\\033[0m é\\n'; {then("three")}
        touch trace.json; {FAILING_TESTS}
    """
    await stage.set_up(rules({"tpu-tests": {"run": script, "artifacts": "trace.json"}}), start=False)
    (store := stage.folder / "store").mkdir()
    stage.environment["PULLWRIGHT_STORAGE_URL"] = store.as_uri()
    await stage.start()
    number = await stage.open(author=stage.colleague, settle=False)
    await reaches(stage, number, "tpu-tests", "in_progress")
    address = (await stage.checks(number))["tpu-tests"]["details_url"]

    async with chromium() as page:
        await page.goto(address)
        await page.get_by_text("Live", exact=True).wait_for()
        await page.evaluate("window.neverReloaded = true")
        for step, words in (("one", "onerror"), ("two", "red é")):
            (stage.folder / step).touch()
            await page.locator("#log", has_text=words).wait_for()
        log = page.locator("#log")
        assert (await log.text_content()).endswith(f"\n80\n{MARKUP}\nred é\n")
        assert await log.evaluate("box => box.scrollTop > 0 && window.neverReloaded")
        assert (
            await log.locator("*").all_inner_texts()
            == await log.locator(".t-red").all_inner_texts()
            == ["red"]
        )
        await look(page, "live")

        (stage.folder / "three").touch()
        await page.get_by_role("heading", name="Failed tests").wait_for()
        assert "/core/dot.py#L" in await page.get_by_role("link", name="core/dot.py").get_attribute("href")

        await stage.settle()
        [run] = await stage.runs(number)
        timing = '"benchmarks":{"functions":["dot.py:large"],"max_slowdown":"5%"},'
        failed = (*run.result.failed_tests, FailedTest("test_" + "long_" * 30, MARKUP))
        timed = update(tables.runs).values(
            result=replace(run.result, benchmarks=TIMED, failed_tests=failed, failures=2),
            request=replace(run.request, definition="{" + timing + run.request.definition[1:]),
        )
        await stage.service.db.run(lambda connection: connection.execute(timed) and None)
        await page.reload()
        await look(page, "ended")
        assert await page.locator("img").count() == 0

        async def middle(name, part):
            box = await page.get_by_role("img", name=name).locator(part).bounding_box()
            return box["x"] + box["width"] / 2

        marks = [
            ("flash", "circle"),
            ("small", ".zero"),
            ("small", "circle"),
            ("large", ".limit"),
            ("large", "circle"),
        ]
        places = [await middle(*mark) for mark in marks]
        assert places == sorted(set(places))

    store.rename(stage.folder / "away")
    async with visiting(stage) as client:
        parts = ("", "/log", "/artifacts/trace.json")
        replies = [await fetch(client, address + part) for part in parts]
        assert {reply.status for reply in replies} == {503}
        assert "Failed tests" in replies[0].page and str(store) not in "".join(each.page for each in replies)
        (stage.folder / "away").rename(store)
        assert {(await fetch(client, address + part)).status for part in parts} == {200}
