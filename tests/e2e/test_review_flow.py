from tests.support.stage import FILES

DAY = 86400


async def reviewers(stage, number):
    return sorted(user["login"] for user in (await stage.pull(number))["requested_reviewers"])


async def test_reviewers_are_chosen_once_by_load_and_never_the_author(stage):
    await stage.set_up("reviewers: {all: {users: [admin, maintainer, colleague]}}")
    first, second = [await stage.open(author=stage.colleague) for _ in range(2)]
    assert sorted(await reviewers(stage, first) + await reviewers(stage, second)) == ["admin", "maintainer"]
    [asked] = await reviewers(stage, first)
    await stage.say(stage.admin, first, f"/uncc {asked}")
    assert await reviewers(stage, first) == []


async def test_owners_are_asked_when_a_draft_is_ready_and_a_teams_member_can_approve(stage):
    stage.github.add_team("acme/core", [stage.colleague])
    owners = {".github/CODEOWNERS": "* @admin\n/core/ @acme/core\n", "CODEOWNERS": "* @maintainer\n"}
    await stage.set_up(
        "review: {code_owners: true, request_owners: true}\nland: {via: merge}", FILES | owners
    )
    number = await stage.open({"core/a.py": "a\n", "b.py": "b\n"}, draft=True)
    assert await reviewers(stage, number) == []
    await stage.outsider.mark_ready(stage.repo, number)
    await stage.settle()
    assert await reviewers(stage, number) == ["admin"]
    assert [team["slug"] for team in (await stage.pull(number))["requested_teams"]] == ["core"]
    for approver in (stage.maintainer, stage.admin):
        await stage.approve(number, approver)
        assert not await stage.merged(number)
    await stage.approve(number, stage.colleague)
    assert await stage.merged(number)


async def test_a_dismissed_approval_no_longer_counts(stage):
    await stage.set_up("extends: tensorflow")
    number = await stage.open()
    review = await stage.approve(number)
    assert "ready to pull" in await stage.labels(number)
    await stage.admin.dismiss(stage.repo, number, review)
    await stage.settle()
    assert "ready to pull" not in await stage.labels(number)


async def test_taking_the_ready_label_off_withdraws_what_adding_it_granted(stage):
    await stage.set_up("extends: jax\nland: {via: merge, checks: [outside]}")
    number = await stage.open()
    await stage.maintainer.label(stage.repo, number, "pull ready")
    await stage.wait()
    await stage.colleague.unlabel(stage.repo, number, "pull ready")
    await stage.admin.set_status(stage.repo, await stage.head(number), "outside")
    await stage.settle()
    assert not await stage.merged(number)
    assert await stage.labels(number) == set()


async def test_an_outside_check_counts_only_from_its_own_app(stage):
    await stage.set_up("land: {via: merge, checks: [{name: build, app: builder}]}")
    builder, impostor = (
        stage.github.as_app(stage.github.add_app(slug), "acme") for slug in ("builder", "other")
    )
    number = await stage.open()
    head = await stage.head(number)
    await stage.admin.set_status(stage.repo, head, "build")
    await impostor.set_check(stage.repo, head, "build")
    await stage.approve(number)
    assert "Has not reported" in await stage.status(number)
    await builder.set_check(stage.repo, head, "build", "failure")
    await stage.settle()
    assert "Blocked by 1 gate" in await stage.status(number)
    await builder.set_check(stage.repo, head, "build")
    await stage.settle()
    assert await stage.merged(number)


async def test_a_silent_pull_request_is_reminded_then_closed_and_a_reply_stops_the_clock(stage):
    board = stage.github.add_project("acme", "PR Queue", ["Assigned Reviewer", "Closed/Rejected"])
    await stage.set_up(f"extends: tensorflow\nboard: {{project: {board.number}}}")
    number = await stage.open()
    await stage.maintainer.label(stage.repo, number, "stat:awaiting response")
    await stage.settle()

    async def after(days):
        await stage.wait(days * DAY)
        await stage.look_again("pull", number)
        return "stale" in await stage.labels(number), (await stage.pull(number))["state"]

    assert await after(13) == (False, "open")
    assert await after(2) == (True, "open")
    await stage.say(stage.outsider, number, "Still on it.")
    assert await after(30) == (False, "open")
    await stage.maintainer.label(stage.repo, number, "stat:awaiting response")
    await stage.settle()
    assert await after(30) == (True, "open")
    assert await after(13) == (True, "open")
    assert board.column(stage.repo, number) == "Assigned Reviewer"
    # Someone removes the card, so the id that the bot has kept is no use.
    board.items.clear()
    assert await after(2) == (True, "closed")
    assert ["It will be closed in 14 days" in reply for reply in await stage.replies(number)] == [
        True,
        True,
        False,
    ]
    assert board.column(stage.repo, number) == "Closed/Rejected"


async def test_the_bots_checks_answer_the_merge_queue(stage):
    await stage.set_up("""
        cla: {agreement: acme}
        jobs: {docs: {run: "true", when: {paths: [docs/]}}}
        land: {check: pullwright/ready}
    """)
    number = await stage.open()
    queued = await stage.github.enqueue(stage.repo, number)
    await stage.settle()
    assert await stage.states(number, queued) == {
        "cla/pullwright": "failure",
        "docs": "skipped",
        "pullwright/ready": "queued",
    }
    await stage.say(stage.outsider, number, "/cla sign")
    await stage.approve(number)
    assert await stage.states(number, queued) == {
        "cla/pullwright": "success",
        "docs": "skipped",
        "pullwright/ready": "success",
    }


async def test_from_before_the_rules_an_objection_and_a_hold_label_stand_and_an_approval_does_not(stage):
    await stage.set_up(None)
    number = await stage.open()
    await stage.colleague.review(stage.repo, number, "REQUEST_CHANGES")
    await stage.triager.label(stage.repo, number, "do-not-merge/hold")
    await stage.approve(number)
    await stage.approve(only_approved := await stage.open())
    await stage.set_rules("extends: prow\nland: {via: merge}")
    assert "`@maintainer` approved before these rules applied" in await stage.status(only_approved)
    status = await stage.status(number)
    assert "changes requested by `@colleague`" in status
    assert "Held by `@triager`" in status
    await stage.approve(number, stage.colleague)
    assert not await stage.merged(number)
    await stage.triager.unlabel(stage.repo, number, "do-not-merge/hold")
    await stage.settle()
    assert await stage.merged(number)


async def test_talk_cannot_spend_the_writes_and_no_cap_keeps_a_pass_that_no_longer_holds(stage, monkeypatch):
    await stage.set_up("land: {check: all gates}")
    number = await stage.open()
    await stage.approve(number)
    calls = len(stage.github.calls)
    for _ in range(25):
        await stage.outsider.comment(stage.repo, number, "/help")
    await stage.settle()
    assert len(stage.writes(calls)) == 40
    assert await stage.states(number) == {"all gates": "success"}
    monkeypatch.setattr("bot.service.reconcile.pull.MAX_WRITES_AN_HOUR", 1)
    await stage.say(stage.maintainer, number, "/hold")
    assert await stage.states(number) == {"all gates": "queued"}
