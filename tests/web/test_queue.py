"""What the queue says as a pull request moves on, and who sees it as things change on GitHub."""

import hmac
import json

from bot.github import visibility
from bot.service.dashboard import access_cache
from tests.support.browser import fetch, start_with_sign_in, text_of, visiting
from tests.support.jobs import Latch, reaches, rules

REPO = "/repos/acme/library"


async def read(client, stage, path):
    return text_of((await fetch(client, stage.url + path)).page)


async def status(client, stage, path=REPO):
    return (await fetch(client, stage.url + path)).status


async def announce_privatized(client, stage):
    repository = {"id": stage.repo.id, "full_name": stage.repo.full_name}
    body = json.dumps(
        {"action": "privatized", "repository": repository, "installation": {"id": stage.installation.id}}
    )
    signature = hmac.new(stage.app.webhook_secret.encode(), body.encode(), "sha256").hexdigest()
    headers = {
        "X-GitHub-Event": "repository",
        "X-GitHub-Delivery": "1",
        "X-Hub-Signature-256": f"sha256={signature}",
    }
    headers["Content-Type"] = "application/json"
    assert (await fetch(client, f"{stage.url}/webhook", "POST", data=body, headers=headers)).status == 202


async def test_the_queue_follows_a_pull_request_from_draft_to_merged(stage):
    latch = Latch(stage)
    own = rules(
        {"unit": {"run": latch.script}},
        cla={"agreement": "acme"},
        review={"approvals": 1},
        land={"via": "merge"},
    )
    await stage.set_up(own)
    number = await stage.open(draft=True, title="Add a thing")
    path, repo = f"{REPO}/pulls/{number}", stage.repo
    async with visiting(stage) as client:

        async def stands(name, waits_for):
            page = await read(client, stage, path)
            assert f"{name} It has waited" in page
            assert f" for {waits_for}. Gates" in page

        await stands("Draft", "outsider")
        await stage.outsider.mark_ready(repo, number)
        await stage.settle()
        await stands("With the author", "outsider")
        await stage.say(stage.outsider, number, "/cla sign")
        await stands("In review", "any reviewer")
        await stage.wait(3 * 3600)
        await stage.admin.request_review(repo, number, stage.maintainer)
        await stage.settle()
        assert "Waits for Waiting In review · 1 Add a thing" in (
            mine := await read(client, stage, "/queue?waiting_for=@Maintainer")
        )
        assert "0 of 1 approvals maintainer 0 seconds" in mine
        assert "Nothing matches" in await read(client, stage, "/queue?waiting_for=colleague")
        await stage.maintainer.review(repo, number, "REQUEST_CHANGES")
        await stage.wait()
        await stands("With the author", "outsider")
        await stage.push(number, {"core/new.py": "better\n"})
        await stage.wait()
        await stands("In review", "maintainer")
        await stage.approve(number)
        await stands("With maintainers", "any maintainer")
        await stage.say(stage.colleague, number, "/hold one moment, a secret word")
        await stands("On hold", "colleague")
        await stage.say(stage.colleague, number, "/unhold")
        await stage.say(stage.maintainer, number, "/test\nwords that may be deleted", runs=False)
        await reaches(stage, number, "unit", "in_progress")
        await stage.settle(runs=False)
        await stands("Testing", "tests and checks")
        latch.open()
        await stage.settle()

        assert await stage.merged(number)
        assert "No pull request is open" in await read(client, stage, "/queue")
        assert "Recently merged or closed Pull request Outcome When Add a thing" in await read(
            client, stage, REPO
        )
        page = await read(client, stage, path)
        for words in (
            "Passed review 1 of 1 approvals ( maintainer ) Rule: .github/pullwright.yaml:",
            "changed line counted",
            "outsider opened it",
            "maintainer asked for changes",
            "The head moved to",
            "The hold by colleague was lifted",
            "maintainer commented /test",
            "unit passed",
            "landed",
        ):
            assert words in page
        assert "may be deleted" not in page
    link = f"{stage.url}{path}?repo_id={repo.id}"
    assert any(check["details_url"] == link for check in (await stage.checks(number)).values())


async def test_a_repository_that_turns_private_or_cannot_be_read_leaves_the_public_pages(stage):
    await start_with_sign_in(stage, server={"admins": [stage.colleague.id]})
    number = await stage.open(title="Once public")
    async with visiting(stage) as anyone, visiting(stage, stage.colleague) as admin:

        async def is_shown(client=anyone, refusal=404):
            listed = "Once public" in await read(client, stage, "/queue")
            assert await status(client, stage) == (200 if listed else refusal)
            return listed

        async def public_again():
            stage.repo.private = False
            stage.github.faults.clear()
            await stage.wait(31)
            assert await is_shown()

        assert await is_shown()
        stage.repo.private = True
        await stage.look_again("pull", number)
        assert not await is_shown(), "a pass saw it"

        await public_again()
        stage.repo.private = True
        await announce_privatized(anyone, stage)
        assert not await is_shown(), "a webhook said it"

        await public_again()
        stage.repo.private = True
        await stage.wait(31)
        assert not await is_shown(), "nothing said it"

        await public_again()
        stage.github.faults.fail("GET", "installation/repositories", times=None)
        await stage.wait(31)
        assert (await is_shown(refusal=503), await is_shown(admin)) == (False, True)


async def test_strangers_cannot_spend_the_budget_or_tell_a_failure_from_no_repository(stage, monkeypatch):
    monkeypatch.setattr(access_cache, "REFUSALS_FOR_A_STRANGER", 4)
    await start_with_sign_in(stage, private=True)
    async with visiting(stage, stage.outsider) as stranger, visiting(stage, stage.triager) as member:
        assert await status(member, stage) == 200
        stage.github.faults.fail("GET", "permission", times=None)
        stage.clock.ahead += 31
        assert (await status(stranger, stage), await status(member, stage)) == (404, 503)
        stage.github.faults.clear()
        since = len(stage.github.calls)
        for _ in range(8):
            stage.clock.ahead += 31
            assert [await status(stranger, stage, path) for path in (REPO, "/", REPO)] == [404, 200, 404]
        assert len([call for call in stage.calls(since) if "permission" in call.path]) == 3
        assert await status(member, stage) == 200


async def test_an_admin_who_leaves_the_team_loses_the_pages_and_a_session_outlives_its_server(stage):
    stage.github.add_team("acme/operators", [stage.colleague])
    await start_with_sign_in(stage, server={"admins": "@Acme/Operators"})
    async with visiting(stage, stage.colleague) as client:
        await stage.stop()
        await stage.start()
        assert await status(client, stage, "/admin") == 200
        stage.github.add_team("acme/operators", [])
        assert (await fetch(client, f"{stage.url}/admin/retry", "POST")).status == 404
        assert await status(client, stage, "/admin") == 404


async def test_waiting_for_me_takes_in_my_teams_and_nobody_learns_of_anothers(stage):
    stage.github.add_team("acme/core", [stage.maintainer])
    await start_with_sign_in(stage, "review: {approvals: 1}")
    number = await stage.open(title="For the team", settle=False)
    await stage.admin.request_review(stage.repo, number, "acme/core")
    await stage.settle()
    async with visiting(stage, stage.maintainer) as own, visiting(stage, stage.outsider) as other:
        assert "Waiting for you 1 " in await read(own, stage, "/")
        for path in ("/queue", REPO):
            assert "For the team" in await read(own, stage, f"{path}?waiting_for=maintainer")
            assert "Nothing matches" in await read(other, stage, f"{path}?waiting_for=maintainer")
        since = len(stage.github.calls)
        assert "Waiting for you 0 " in await read(other, stage, "/")
        assert [call.path for call in stage.calls(since)] == ["/orgs/acme/memberships/outsider"]


async def test_waiting_for_me_takes_in_what_any_maintainer_could_move(stage):
    await start_with_sign_in(stage, "review: {approvals: 1}\nland: {via: merge, auto: false}")
    await stage.open(title="Unclaimed")
    await stage.open(title="Their own", author=stage.maintainer)
    await stage.approve(await stage.open(title="Needs a go-ahead"))
    await stage.admin.request_review(stage.repo, await stage.open(title="Claimed"), "colleague")
    await stage.settle()
    async with visiting(stage, stage.maintainer) as own, visiting(stage, stage.triager) as other:
        assert "Waiting for you 2 " in await read(own, stage, "/")
        mine = await read(own, stage, "/queue?waiting_for=maintainer")
        assert "Unclaimed" in mine and "Needs a go-ahead" in mine
        assert "Waiting for you 0 " in await read(other, stage, "/")


async def test_a_long_list_that_cannot_be_read_is_asked_for_no_more_often_than_one_that_can(
    stage, monkeypatch
):
    await stage.set_up()
    monkeypatch.setattr(visibility, "PER_CALL", 1)
    stage.github.faults.fail("GET", "installation/repositories", times=None)
    async with visiting(stage) as client:
        asked = []
        for _ in range(3):
            since = len(stage.github.calls)
            assert await status(client, stage) == 503
            asked.append(any("installation/repositories" in call.path for call in stage.calls(since)))
            stage.clock.ahead += 31
    assert asked == [True, False, True]


async def test_a_name_that_passes_to_a_private_repository_is_closed_to_strangers(stage):
    await stage.set_up()
    await stage.open(title="Still public")
    async with visiting(stage) as anyone:
        assert await status(anyone, stage) == 200
        stage.github.move_repo(stage.repo, "acme/moved")
        await stage.github.add_repo("acme/library", {"README.md": "Secret.\n"}, private=True)
        await stage.wait(31)
        assert (await status(anyone, stage), await status(anyone, stage, f"{REPO}/pulls/1")) == (404, 404)
        assert "Still public" in await read(anyone, stage, "/repos/acme/moved/pulls/1")
        assert "acme/library" not in await read(anyone, stage, "/")


async def test_a_link_outlives_a_rename_and_opens_nothing_that_is_private(stage):
    await stage.set_up(rules({}, cla={"agreement": "acme"}))
    number = await stage.open(title="From before")
    link = (await stage.checks(number))["cla/pullwright"]["details_url"].removeprefix(stage.url)
    stage.github.move_repo(stage.repo, "acme/moved")
    await stage.github.add_repo("acme/library", {"README.md": "Another.\n"})
    await stage.wait(31)
    async with visiting(stage) as anyone:
        page = await read(anyone, stage, link)
        assert "From before" in page
        assert "acme/moved" in page
        await announce_privatized(anyone, stage)
        hidden, absent = [await fetch(anyone, stage.url + path) for path in (link, f"{link}0")]
        assert (hidden.status, text_of(hidden.page)) == (404, text_of(absent.page))
