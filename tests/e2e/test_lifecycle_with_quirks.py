import pytest

from tests.support.quirks import HIDDEN_APP, switch_on_quirks
from tests.support.stage import FILES, lines
from tests.support.waiting import until

RULES = """
    cla: {{agreement: acme}}
    review: {{approvals: 1, code_owners: true}}
    trust: {{test_on_approval: true}}
    jobs:
      unit: {{run: "true", when: {{paths: ["core/**"]}}}}
    land: {{via: {via}, check: all-gates, checks: [title]}}
"""
OWNERS = {".github/CODEOWNERS": "/core/ @maintainer\n"}


@pytest.mark.parametrize(("via", "seed"), [("squash", 1), ("mirror", 2)])
async def test_a_pull_request_goes_from_its_webhook_to_merged_with_every_quirk_on(stage, via, seed):
    github = stage.github
    await stage.set_up(RULES.format(via=via), FILES, mirror={} if via == "mirror" else None)
    repo, outside = stage.repo, github.as_app(github.add_app(HIDDEN_APP), "acme")
    await stage.admin.push(repo, "main", OWNERS)
    github.protect(repo, "main", required_checks=["deploy"] if via == "squash" else [], bypass=[stage.admin])
    await stage.settle()
    switch_on_quirks(github, seed)

    async def status_says(words):
        async def says():
            return words in await stage.status(number)

        await until(says, f"the status to say {words}")

    async def passes(check):
        async def passed():
            return (await stage.states(number)).get(check) == "success"

        await until(passed, f"{check} to pass")

    number = await stage.open({"core/bfloat16.py": lines(80)}, settle=False)
    head = await stage.head(number)
    await outside.set_check(repo, head, "scan", "success")
    await status_says("/cla sign")
    await stage.wait()
    assert "size:M" in await stage.labels(number)
    await stage.outsider.comment(repo, number, "/cla sign")
    await passes("cla/pullwright")

    # An approval by someone who owns none of the files runs the job, and lands nothing.
    for conclusion in ("failure", "success"):
        workflow = await github.start_workflow(repo, head, "title.yml")
        await workflow.set_check(repo, head, "title", conclusion)
    await stage.colleague.review(repo, number)
    await passes("unit")
    await stage.colleague.comment(repo, number, "Not yet:\n- one thing is left\n/hold")
    await stage.maintainer.review(repo, number)
    await status_says("/unhold")
    await stage.wait()
    assert not await stage.merged(number)
    assert (await stage.states(number))["all-gates"] != "success"

    await stage.colleague.comment(repo, number, "/unhold")
    if via == "squash":
        await status_says("deploy")
        await outside.set_check(repo, head, "deploy", "success")
    await until(lambda: stage.merged(number), "the merge")
    await status_says("Landed")
    assert len(await stage.runs(number)) == 1
    assert await stage.replies(number) == []
