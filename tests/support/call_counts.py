"""Situations whose cost in calls to GitHub is pinned by tests and reported by the benchmark."""

from dataclasses import replace

from sqlalchemy import select

from bot.store import tables
from tests.support.stage import lines

COLUMNS = ["Assigned Reviewer", "Approved by Reviewer", "Merged", "Closed/Rejected"]
LABELS = ["size:S", "comp:core", "awaiting review", "ready to pull", "kokoro:force-run", "needs-ok-to-test"]


async def set_up_all_features(stage):
    board = stage.github.add_project("acme", "PR Queue", COLUMNS)
    stage.github.add_team("acme/partners", [stage.colleague])
    rules = f"""
        extends: tensorflow
        assign:
          onednn: {{when: {{title: '(?i)onednn'}}, users: [colleague]}}
        cla: {{agreement: acme}}
        review: {{code_owners: true}}
        trust: {{teams: [acme/partners], apps: {{"queue-keeper[bot]": [test]}}}}
        jobs:
          tpu-tests: {{accelerator: v6e-8, probe: false, run: "true"}}
        land: {{via: mirror}}
        board: {{project: {board.number}}}
    """
    files = {"core/dot.py": "pass\n", ".github/CODEOWNERS": "/core/ @maintainer\n"}
    await stage.set_up(rules, files, mirror={})
    await stage.admin.push(stage.repo, "main", {".github/CODEOWNERS": files[".github/CODEOWNERS"]})
    await stage.settle()


async def calls_during(stage, *acts):
    """The bot's calls from the first act until it has settled after the last."""
    since = len(stage.github.calls)
    for act in acts:
        await act
        await stage.settle()
    return stage.calls(since)


def is_snapshot(call):
    return call.path == "/graphql" and "timelineItems" in call.request["query"]


async def open_a_hundred_files(stage):
    return await stage.open({f"core/part{index}.py": "pass\n" for index in range(100)})


async def ordinary_event(stage, number):
    return await calls_during(stage, stage.colleague.comment(stage.repo, number, "Interesting."))


async def echoes(stage):
    """The webhooks for the bot's own labels, comments, checks and assignments come again, under new ids."""
    sent = [one for one in stage.github.deliveries if one.app is stage.app and "sender" in one.payload]
    own = [one for one in sent if one.payload["sender"]["id"] == stage.app.bot.id]
    # A landing does change what the bot must show.
    own = [one for one in own if one.event != "push" and one.action != "closed"]
    assert {"issue_comment", "check_run", "pull_request"} <= {one.event for one in own}
    since = len(stage.github.calls)
    for one in own:
        stage.github.redeliver(replace(one, guid=f"again-{one.guid}"))
    await stage.settle()
    return stage.calls(since)


async def burst(stage, number):
    stage.github.faults.hold_webhooks()
    await stage.triager.label(stage.repo, number, *(f"topic {index}" for index in range(10)))
    for index in range(10):
        await stage.colleague.comment(stage.repo, number, f"Thought {index}.")
    since = len(stage.github.calls)
    stage.github.faults.release_webhooks()
    await stage.settle()
    return stage.calls(since)


async def opened_to_merged(stage):
    """A partner's change: assigned, signed, force-run by another App, reviewed, imported and exported."""
    github, repo = stage.github, stage.repo
    partner, keeper = github.add_user("partner"), github.as_app(github.add_app("queue-keeper"), "acme")
    known = {label.name for label in repo.labels}
    for name in set(LABELS) - known:
        await stage.admin.request("POST", f"/repos/{repo.full_name}/labels", {"name": name})
    since = len(github.calls)
    number = await stage.open({"core/bfloat16.py": lines(20)}, partner, "[oneDNN] Add bfloat16")
    await calls_during(
        stage,
        partner.comment(repo, number, "/cla sign"),
        keeper.label(repo, number, "kokoro:force-run"),
        stage.colleague.request_review(repo, number, stage.maintainer),
        stage.maintainer.review(repo, number),
    )
    assert await stage.merged(number)
    return stage.calls(since)


async def sweep_of(stage, number, count):
    """The pull request is copied, on GitHub and in the store, until `count` are open."""
    await stage.wait()
    await stage.look_again("pull", number)
    copies = range(1000, 1000 + count - sum(pull.open for pull in stage.repo.pulls.values()))
    pull = stage.repo.pulls[number]
    stage.repo.pulls |= {copy: replace(pull, id=10**9 + copy, number=copy) for copy in copies}

    def copy_rows(connection):
        row = connection.execute(select(tables.pulls).where(tables.pulls.c.pull == number)).one()
        connection.execute(tables.pulls.insert(), [row._asdict() | {"pull": copy} for copy in copies])

    await stage.service.db.run(copy_rows)
    return await calls_during(stage, stage.look_again())
