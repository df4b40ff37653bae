"""The bot's own client against a GitHub emulator that others wrote."""

from datetime import UTC, datetime

import aiohttp

from bot.github.app import App
from bot.github.writer import Writer
from bot.model.plan import Check, Label
from bot.model.pulls import Pull, Repo
from bot.model.writes import AddLabels, DeleteComment, PutCheck, PutComment, RemoveLabel
from tests.support.emulator import emulator


async def test_authentication_and_writes_work_on_the_emulator():
    async with emulator() as other, aiohttp.ClientSession() as session:
        app = App(session, other.url, str(other.app_id), other.private_key, 70)
        assert await app.identify() == (other.app_id, f"{other.slug}[bot]")
        assert await app.installations() == [await app.installation_of(other.repo)] == [other.installation_id]
        client, now = app.client(other.installation_id), datetime.now(UTC)
        writer = Writer(
            client, Repo(1, other.repo), Pull(other.number, None, "main", "", other.head, now, now)
        )
        issue = f"repos/{other.repo}/issues/{other.number}"

        label = Label("size:S", True, "", color="77bb00", description="Small")
        await writer.create_label(label)
        await writer.write(AddLabels((label, Label("ready to pull", True, ""))))
        for _ in range(2):
            await writer.write(RemoveLabel("ready to pull"))
        assert [(one["name"], one["color"]) for one in await client.getitem(f"{issue}/labels")] == [
            ("size:S", "77bb00")
        ]

        for body in ("first", "second"):
            await writer.write(PutComment(body))
        first, second = (comment["id"] for comment in await client.getitem(f"{issue}/comments"))
        await writer.write(PutComment("edited", first))
        await writer.write(DeleteComment(second))
        assert [comment["body"] for comment in await client.getitem(f"{issue}/comments")] == ["edited"]

        checks = f"repos/{other.repo}/commits/{other.head}/check-runs"
        await writer.write(PutCheck(Check("tests", "queued", None, "Queued", "."), other.head, "1:a", None))
        [run] = (await client.getitem(checks))["check_runs"]
        await writer.write(
            PutCheck(Check("tests", "completed", "success", "Passed", "."), other.head, "1:b", run["id"])
        )
        [run] = (await client.getitem(checks))["check_runs"]
        assert (run["conclusion"], run["external_id"], run["output"]["title"]) == ("success", "1:b", "Passed")
