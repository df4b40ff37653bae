"""Histories of real pull requests, replayed with made-up accounts."""

from tests.support import schemas
from tests.support.stage import FOLDER, lines
from tests.support.waiting import until

COLUMNS = ["Assigned Reviewer", "Approved by Reviewer", "Merged", "Closed/Rejected"]


async def test_a_partners_change_goes_from_opened_to_merged(stage):
    github = stage.github
    partner, maintainer = github.add_user("partner"), stage.maintainer
    board = github.add_project("acme", "PR Queue", COLUMNS)
    rules = f"""
        extends: tensorflow
        assign:
          onednn: {{when: {{title: '(?i)onednn'}}, users: [colleague]}}
        cla: {{agreement: acme}}
        trust: {{apps: {{"queue-keeper[bot]": [test]}}}}
        jobs:
          tpu-tests: {{accelerator: v6e-8, probe: false, run: test -f core/bfloat16.py}}
        land: {{via: mirror}}
        board: {{project: {board.number}}}
    """
    await stage.set_up(rules, mirror={})
    other_app = github.as_app(github.add_app("queue-keeper"), "acme")

    number = await stage.open({"core/bfloat16.py": lines(20)}, partner, "[oneDNN] Add bfloat16")
    head = await stage.head(number)
    assert await stage.labels(number) == {"size:S", "comp:core"}
    assert [user["login"] for user in (await stage.pull(number))["assignees"]] == ["colleague"]
    assert await stage.states(number) == {"cla/pullwright": "failure", "tpu-tests": "queued"}
    assert board.column(stage.repo, number) == "Assigned Reviewer"

    await stage.say(partner, number, "/cla sign")
    await other_app.label(stage.repo, number, "kokoro:force-run")
    await stage.wait(3 * 86400)
    assert await stage.labels(number) == {"size:S", "comp:core"}
    assert await stage.states(number) == {"cla/pullwright": "success", "tpu-tests": "success"}
    assert "no TPU" in (await stage.checks(number))["tpu-tests"]["output"]["title"]

    await stage.colleague.request_review(stage.repo, number, maintainer)
    await stage.settle()
    assert "awaiting review" in await stage.labels(number)
    assert not await stage.merged(number)

    await stage.approve(number)
    assert await stage.merged(number)
    assert await stage.labels(number) == {"size:S", "comp:core", "ready to pull"}
    assert board.column(stage.repo, number) == "Merged"
    assert "### Merged" in await stage.status(number)
    assert (await stage.states(number))["import/pullwright"] == "success"
    assert stage.git(stage.repo.path, "rev-parse", "main^2").strip() == head
    assert stage.git(stage.internal, "show", f"main:{FOLDER}/core/bfloat16.py") == lines(20)
    assert stage.git(stage.internal, "log", "-1", "--format=%ae").strip() == partner.email
    assert len(await stage.runs(number)) == 1
    assert await stage.replies(number) == []
    schemas.assert_conforms(github)


async def test_a_draft_that_is_force_pushed_costs_nothing_unless_asked(stage):
    gate = stage.folder / "let-jobs-end"
    await stage.set_up(f"""
        review: {{approvals: 1}}
        jobs:
          tpu-tests: {{accelerator: v6e-8, probe: false, run: 'until test -e {gate}; do sleep 0.05; done'}}
        land: {{via: merge}}
    """)
    author, asked = stage.colleague, []
    number = await stage.open(author=author, draft=True)
    for round in range(4):
        head = await stage.push(number, {"core/new.py": lines(12 + round)}, start="upstream/main", force=True)
        await (stage.maintainer, stage.outsider, stage.triager)[round % 3].comment(
            stage.repo, number, "A thought."
        )
        if round in (1, 2):
            await stage.say(stage.maintainer, number, f"/test {head}", runs=False)

            async def running():
                return (await stage.states(number))["tpu-tests"] == "in_progress"

            await until(running)
            asked.append(head)
            assert [run.request.commit for run in await stage.runs(number) if run.state == "running"] == [
                head
            ]
    await stage.wait()
    assert [(run.request.commit, run.result.conclusion) for run in await stage.runs(number)] == [
        (commit, "cancelled") for commit in asked
    ]
    for commit in asked:
        assert await stage.states(number, commit) == {"tpu-tests": "cancelled"}

    gate.touch()
    await stage.approve(number)
    assert not await stage.merged(number)
    assert len(await stage.runs(number)) == 2
    assert "This is a draft" in await stage.status(number)

    await author.mark_ready(stage.repo, number)
    await stage.settle()
    assert await stage.merged(number)
    assert [run.request.commit for run in await stage.runs(number)] == [*asked, head]
    assert await stage.replies(number) == []
