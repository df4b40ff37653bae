"""What pages say while they cannot know: in an outage of GitHub or of the internal host, and in a pause."""

from datetime import UTC, datetime

from bot.model.mirror_status import Fault, Flow, MirrorStatus
from bot.service.sync import store as sync_store
from bot.store import repos
from tests.support.browser import fetch, start_with_sign_in, text_of, visiting
from tests.support.controls import operate
from tests.support.dashboard import charge

NOW = datetime.now(UTC)


async def read(stage, client, path):
    reply = await fetch(client, stage.url + path)
    return reply.status, text_of(reply.page)


async def test_an_outage_is_named_and_shows_nothing_of_what_exists(stage):
    await stage.github.add_repo("acme/vault", {"a": "a"}, True)
    await start_with_sign_in(stage, server={"admins": [stage.admin.id]})
    await stage.open(title="Mend the README")
    async with visiting(stage) as anyone, visiting(stage, stage.admin) as admin:
        assert (await read(stage, admin, "/"))[1].count("Private") == 1
        stage.github.faults.fail("GET", "/installation/repositories", 502, times=None)
        await stage.wait(31)
        paths = ("/", "/queue", "/pools", "/mirrors", "/repos/acme/library/pulls/1", "/runs/none")
        paths += ("/repos/acme/vault", "/repos/acme/none", "/repos/a/b?repo_id=1")
        [(status, said)] = {await read(stage, anyone, path) for path in paths}
        assert (status, "GitHub cannot be reached" in said) == (503, True)
        for path in ("/", "/repos/acme/library"):
            status, said = await read(stage, admin, path)
            assert (status, "GitHub cannot be reached" in said, "Private" in said) == (200, True, False)

        stage.github.faults.clear()
        await stage.wait(3)
        assert "Mend the README" in (await read(stage, anyone, "/queue"))[1]
        assert (await read(stage, anyone, "/repos/acme/vault"))[0] == 404

        assert "Frozen" not in (await read(stage, anyone, "/queue"))[1]
        operate(stage, "pause", "repo", "acme/library", "--reason", "a release")
        for path in ("/", "/queue", "/repos/acme/library", "/repos/acme/library/pulls/1"):
            assert "frozen" in (await read(stage, anyone, path))[1].lower(), path

        await stage.service.db.run(repos.remember, 77, "acme/deleted", 1, NOW.replace(year=2000))
        await stage.service.db.run(charge, 77, "here", 42)
        await stage.service.db.run(repos.retire_others, [stage.repo.id], NOW)
        assert "acme/deleted (removed) 42 chip-hours" in (await read(stage, admin, "/pools"))[1]
        assert "deleted" not in (await read(stage, anyone, "/pools"))[1]


def failing(kind):
    return Flow(ok_at=NOW, fault=Fault(kind, "It failed.", "", NOW))


async def test_an_import_is_in_step_only_if_both_sides_were_read(stage, monkeypatch):
    await stage.set_up()
    id = stage.repo.id
    well = MirrorStatus(id, "main", NOW)
    async with visiting(stage) as anyone:
        for statuses, known in [
            ([well], True),
            ([MirrorStatus(id, "main", NOW, failing("leak"))], True),
            ([MirrorStatus(id, "main", NOW, failing("unreachable"))], False),
            ([well, MirrorStatus(id, "", NOW, failing("settings"))], False),
        ]:
            monkeypatch.setattr(sync_store, "all_statuses", lambda _, statuses=statuses: statuses)
            _, said = await read(stage, anyone, "/mirrors")
            assert ("In step" in said, "Lag Not known" in said) == (known, not known)
