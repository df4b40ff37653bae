"""Makes the README's picture from the demo's backlog: `python -m tests.support.screenshot`."""

import asyncio
import tempfile
from pathlib import Path

from bot.demo.scene import set_scene
from tests.support.browser import chromium

PICTURE = Path(__file__).parents[2] / "docs" / "dashboard.png"


async def take(folder):
    async with (
        set_scene(folder, crowded=True) as scene,
        chromium(viewport={"width": 1200, "height": 817}) as page,
    ):
        await page.goto(f"{scene.server_url}/signin/start?next=/queue")
        await page.get_by_role("button", name="operator").click()
        await page.wait_for_url(f"{scene.server_url}/queue")

        async def has_settled():
            await page.reload()
            text = await page.inner_text("main")
            return all(words in text for words in ("unit: Failed", "soak: Running", "Held by"))

        await scene.until("the demo's jobs", has_settled)
        await page.screenshot(path=PICTURE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(take(Path(scratch)))
